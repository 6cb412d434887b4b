use std::fs;

use serde_json::{Value, json};
use tar::EntryType::{Link, Regular, Symlink};

use super::{ON_HOST, Unpacked, column, noise, portable_task, tar_of};
use crate::support::{DEBIAN, Project};

fn pass_on(from: &Project, file: &str) -> Project {
    let to = Project::new();
    fs::copy(from.path(file), to.path(file)).unwrap();
    to
}

#[track_caller]
fn refused(command: &str, archive: Vec<u8>, why: &str) {
    let project = Project::new();
    project.write("a", archive).run(&format!("{command} a")).expect(2).says(why);
    let left: Vec<_> =
        fs::read_dir(project.path("")).unwrap().map(|it| it.unwrap().file_name()).collect();
    assert_eq!(left, ["a"]);
}

#[test]
fn a_datasets_archive_is_the_same_from_anywhere_and_holds_no_path() {
    let made = [(); 2].map(|()| {
        let project = Project::new();
        portable_task(&project, "a")
            .dockerfile("COPY data /app/")
            .file("environment/data", noise(0));
        let tasks = project.path("tasks");
        project.run(&format!("dataset create d@1 {} --license MIT", tasks.display())).expect(0);
        project.run("dataset export d@1 -o a").expect(0);
        assert!(!Unpacked::read(&project, "a").holds(tasks.to_str().unwrap()));
        project
    });
    let third = pass_on(&made[0], "a");
    third.run("dataset import a").expect(0);
    third.run("dataset export d@1 -o a").expect(0);
    let bytes = |project: &Project| fs::read(project.path("a")).unwrap();
    assert!(bytes(&made[0]) == bytes(&made[1]) && bytes(&made[0]) == bytes(&third));
}

#[test]
fn an_imported_dataset_runs_and_regrades() {
    let author = Project::new();
    portable_task(&author, "a").set("task.name = 'org/a'");
    author.run("dataset create d@1 tasks").expect(0);
    author.run("dataset export d@1").expect(0);
    let user = pass_on(&author, "d@1.tar.zst");
    user.run("import d@1.tar.zst").expect(2).says("use `trialrun dataset import`");
    assert_eq!(user.json("dataset import d@1.tar.zst", 0)["new"], true);
    assert_eq!(user.json("dataset import d@1.tar.zst", 0)["new"], false);
    user.run("dataset verify d@1").expect(0);
    for line in [&format!("run d@1 -a oracle --name r {ON_HOST}"), "regrade r"] {
        assert_eq!(user.json(line, 0)["summary"][0]["mean"], 1.0);
    }

    let other = pass_on(&author, "d@1.tar.zst");
    other.task("b");
    other.run("dataset create d@1 tasks").expect(0);
    other.run("dataset import d@1.tar.zst").expect(2).says("already a dataset d@1");
    assert_eq!(other.json("gc --dry-run", 0)["freed"]["blobs"], 0);
    other.run("dataset export d@1 -o a").expect(2).says("runs on the `host` image");
    assert!(!other.path("a").exists());
}

#[test]
fn images_travel_on_request_and_replace_none() {
    let own_cache = || {
        let project = Project::new();
        let cache = project.path("cache");
        project.env("TRIALRUN_CACHE", cache.display())
    };
    let (author, user) = (own_cache(), own_cache());
    portable_task(&author, "a");
    author.run("dataset create d@1 tasks").expect(0);
    author.run("dataset export d@1 --images -o a").expect(2).says(DEBIAN);
    author.write("root.tar", tar_of(&[(Regular, "usr/marker", b"of the image")]));
    author.run(&format!("image import root.tar {DEBIAN}")).expect(0);
    for line in ["--images -o a", "--images -o again", "-o without"] {
        author.run(&format!("dataset export d@1 {line}")).expect(0);
    }
    let [with, again] = ["a", "again"].map(|it| fs::read(author.path(it)).unwrap());
    assert!(with == again && Unpacked::read(&author, "a").holds("oci-layout"));
    assert!(!Unpacked::read(&author, "without").holds("oci-layout"));
    user.write("a", with);
    assert_eq!(user.json("dataset import a", 0)["images"], json!([DEBIAN]));
    assert_eq!(column(&user.json("image list", 0)["images"], "name"), [DEBIAN]);
    user.run("dataset import a").expect(0).says("there is already an image");
    for project in [author, user] {
        project.run(&format!("image remove {DEBIAN}")).expect(0);
    }
}

#[test]
fn a_spoiled_dataset_is_refused_and_leaves_nothing() {
    let author = Project::new();
    portable_task(&author, "a");
    author.run("dataset create d@1 tasks").expect(0);
    author.run("dataset export d@1 -o a").expect(0);
    let (sound, bytes) = (Unpacked::read(&author, "a"), fs::read(author.path("a")).unwrap());
    let spoil = |why: &str, change: &dyn Fn(&mut Unpacked)| {
        let mut archive = sound.clone();
        change(&mut archive);
        refused("dataset import", archive.bytes(), why);
    };
    spoil("does not match its digest", &|it| it.entries[0].1.push(0));
    spoil("is missing from the archive", &|it| drop(it.entries.pop()));
    spoil("has no place here", &|it| it.entries.push(("../out".into(), Vec::new())));
    spoil("upgrade trialrun", &|it| it.document.1["format"] = 2.into());
    spoil("NAME@VERSION", &|it| it.document.1["dataset"]["id"] = "../d@1".into());
    spoil("does not match its digests", &|it| {
        it.document.1["dataset"]["tasks"][0]["judge"] = "0".repeat(64).into()
    });
    for cut in [0, 3, bytes.len() / 2, bytes.len() - 1] {
        refused("dataset import", bytes[..cut].to_vec(), "the archive is damaged");
    }
    let link = tar_of(&[(Symlink, &sound.entries[0].0, b"../out")]);
    refused("dataset import", zstd::encode_all(&link[..], 1).unwrap(), "has no place here");

    for (folder, why) in [
        (&[(Regular, "../out", &b""[..])][..], "leads out of its folder"),
        (&[(Regular, "/out", b"")], "leads out of its folder"),
        (&[(Symlink, "a/b", b"../../out")], "is a link that leads out"),
        (&[(Symlink, "a", b"/out")], "is a link that leads out"),
        (&[(Symlink, "a", b"."), (Symlink, "b", b"a/..")], "is a link that leads out"),
        (&[(Symlink, "a", b"."), (Symlink, "a/b", b"../out")], "through a link"),
        (&[(Link, "a", b"../out")], "is not a plain file"),
    ] {
        spoil(why, &|it| {
            let name = format!(
                "blobs/{}",
                it.document.1["dataset"]["tasks"][0]["record"].as_str().unwrap()
            );
            let record = &it.entries.iter().find(|it| it.0 == name).unwrap().1;
            let mut task: Value = serde_json::from_slice(record).unwrap();
            task["solution"]["files"] = it.add(tar_of(folder));
            it.document.1["dataset"]["tasks"][0]["record"] = it.add(task.to_string().into());
        });
    }
}

#[test]
fn a_run_travels_as_one_file_and_arrives_once() {
    let author = Project::new();
    author.task("a");
    author.agent("mine", "echo said; echo 42 >/app/out.txt");
    let ran = author.json("run tasks -a ./mine -a nop --name r", 0);
    author.run("export r -o r.tar.zst").expect(0).says("Wrote 2 trials of run r");
    assert!(!Unpacked::read(&author, "r.tar.zst").holds(author.path("").to_str().unwrap()));
    author.run("import r.tar.zst").expect(0).says("already has this run, as r");

    let user = pass_on(&author, "r.tar.zst");
    assert_eq!(user.json("import r.tar.zst", 0)["new"], true);
    assert_eq!(
        user.json("import r.tar.zst --name other", 0),
        json!({"run": "r", "trials": 2, "new": false})
    );
    user.run("gc").expect(0);
    assert_eq!(user.json("show r", 0)["trials"], ran["trials"]);
    assert_eq!(user.json("show r/1", 0), author.json("show r/1", 0));
    assert_eq!(column(&user.json("regrade r", 0)["trials"], "score"), [1.0, 0.0]);

    user.run("export r -o later").expect(0);
    let archive = user.path("later").display().to_string();
    author.run(&format!("import {archive}")).expect(2).says("has records that it lacks");
    let third = pass_on(&user, "later");
    third.run("run builtin:smoke/sort-names -a nop --image-alias *=host --name r").expect(0);
    third.run("import later").expect(2).says("there is already a run `r`");
    third.run("import later --name theirs").expect(0);
    assert_eq!(column(&third.json("list runs", 0)["runs"], "run"), ["r", "theirs"]);
}

#[test]
fn an_imported_run_gets_nothing_of_this_machine() {
    let author = Project::new().env("MINE", "the author's value");
    author.task("a").set("verifier.env.MINE = '${MINE}'");
    author.write("mine/agent.toml", "command = 'true'\nenv.COPY = '${OTHER:-none}'\n");
    author.run("run tasks -a ./mine --allow-env MINE --name r").expect(0);
    author.run("export r -o a").expect(0);
    let user = pass_on(&author, "a").env("MINE", "the user's value").env("OTHER", "theirs too");
    user.run("import a").expect(0).says("--allow-env does not carry over");
    user.run("regrade r").expect(2).says("give --allow-env MINE");
    for line in ["resume r -k 2 --allow-env MINE", "show r/1 --shell"] {
        user.run(line).expect(2).says("give --allow-env OTHER");
    }
    user.run("resume r -k 2 --allow-env MINE --allow-env OTHER").expect(0);
}

#[test]
fn a_spoiled_run_is_refused_and_leaves_nothing() {
    let author = Project::new();
    author.task("a");
    author.run("run tasks -a oracle --name r").expect(0);
    author.run("export r -o a").expect(0);
    let sound = Unpacked::read(&author, "a");
    for (pointer, value, why) in [
        ("/run/id", json!("../r"), "a run cannot be named"),
        ("/run/waves/0/tasks", json!(2), "does not fit its tasks"),
        ("/run/waves/0/attempts", json!(u32::MAX), "too large"),
        ("/run/tasks/0/name", json!("b"), "has another name"),
        ("/run/tasks/0/digest", json!("0".repeat(64)), "does not match its digests"),
        ("/trials", json!({"2": {"tries": [], "verdicts": []}}), "has no such trial"),
        ("/trials/1/verdicts/0/score", json!(7), "a score is out of range"),
        ("/trials/1/verdicts/0/status", json!("fault"), "does not fit its status"),
        ("/trials/1/tries/0/usage/input_tokens", json!(u64::MAX), "usage is out of range"),
        ("/trials/1/tries/0/diff/blob", json!("0".repeat(64)), "is missing from the archive"),
    ] {
        let mut archive = sound.clone();
        *archive.document.1.pointer_mut(pointer).unwrap() = value;
        refused("import", archive.bytes(), why);
    }
    let (name, document) = &sound.document;
    let twice = r#""trials":{"1":{"tries":[],"verdicts":[]},"#;
    let twice = document.to_string().replace(r#""trials":{"#, twice);
    let mut entries = vec![(Regular, &**name, twice.as_bytes())];
    entries.extend(sound.entries.iter().map(|it| (Regular, &*it.0, &it.1[..])));
    refused(
        "import",
        zstd::encode_all(&tar_of(&entries)[..], 0).unwrap(),
        "trial 1 is one too many",
    );
}
