use std::fs;

use super::{blob_files, column, noise};
use crate::support::Project;

#[test]
fn a_dataset_is_made_by_filter_and_says_where_it_came_from() {
    let project = Project::new();
    project.task("a").set("metadata = { tags = ['x'], domain = 'shell', difficulty = 'easy' }");
    project.task("b").set("metadata = { tags = ['x'], domain = 'shell', difficulty = 'hard' }");
    project.task("c").set("metadata = { tags = ['y'], domain = 'cad', difficulty = 'easy' }");
    for (version, (filter, expected)) in [
        ("--tag x", &["a", "b"][..]),
        ("--domain cad", &["c"]),
        ("--difficulty easy --exclude c", &["a"]),
        ("--include [bc]", &["b", "c"]),
    ]
    .into_iter()
    .enumerate()
    {
        let line =
            format!("dataset create d@{version} tasks {filter} --license MIT --provenance ours");
        project.run(&line).expect(0);
        let shown = project.json(&format!("dataset show d@{version}"), 0);
        assert_eq!(column(&shown["tasks"], "name"), expected);
        assert_eq!([&shown["license"], &shown["provenance"]], ["MIT", "ours"]);
    }
    project.run("dataset create e@1 d@0 --difficulty hard").expect(0);
    let shown = project.json("dataset show e@1", 0);
    assert_eq!([&shown["derived_from"][0], &shown["filter"][0]], ["d@0", "--difficulty hard"]);
    project.run("dataset create f@1 tasks --tag z").expect(2).says("no task has the tag `z`");
    project.run("dataset create f tasks").expect(2).says("NAME@VERSION");
    let listed = project.json("dataset list", 0);
    assert_eq!(column(&listed["datasets"], "dataset"), ["d@0", "d@1", "d@2", "d@3", "e@1"]);
}

#[test]
fn a_dataset_never_changes_and_runs_without_its_sources() {
    let project = Project::new();
    project.task("a");
    project.run("dataset create d@1 tasks").expect(0);
    assert_eq!(project.json("dataset create d@1 tasks", 0)["new"], false);
    project.task("a").solve("echo 41 >/app/out.txt");
    project
        .run("dataset create d@1 tasks")
        .expect(2)
        .says("already a dataset d@1, with other tasks");
    fs::remove_dir_all(project.path("tasks")).unwrap();

    insta::assert_snapshot!(project.run("dataset config d@1").stdout, @r#"
    tasks = ["d@1"]
    agents = ["oracle"]
    attempts = 1
    "#);
    project.run("dataset config d@1 -o d.toml").expect(0);
    project.run("dataset config d@1 -o d.toml").expect(2).says("exists");
    for line in ["run d.toml --name r", "regrade r", "resume r -k 2", "run d@1/a -a oracle"] {
        assert_eq!(project.json(line, 0)["summary"][0]["mean"], 1.0, "{line}");
    }
    assert_eq!(project.json("list tasks d@1", 0)["tasks"][0]["source"], "d@1/a");
    project.run("show d@1/a").expect(0).says("Write the answer");
    project.run("run d@2 -a nop").expect(2).says("this store has d@1");
    project.run("run d@1/b -a nop").expect(2).says("dataset d@1 has no task `b`");
}

#[test]
fn a_folder_may_have_a_name_like_a_datasets() {
    let project = Project::new();
    project.task("a");
    fs::rename(project.path("tasks"), project.path("t@1")).unwrap();
    assert_eq!(project.json("list tasks t@1/a", 0)["tasks"][0]["source"], "[PROJECT]/t@1/a");
    project.run("dataset create t@1 t@1").expect(0);
    project.run("list tasks t@1").expect(0).says("is the dataset, not the folder");
}

#[test]
fn diff_and_verify_name_what_changed() {
    let project = Project::new();
    for name in ["broken", "gone", "judged", "same", "worded"] {
        project.task(name);
    }
    project.run("dataset create d@1 tasks").expect(0);
    let settings = fs::read_to_string(project.path("tasks/same/task.toml")).unwrap();
    project.write("tasks/same/task.toml", format!("# A remark.\n{settings}"));
    project.run("dataset verify d@1").expect(0).says("5 tasks, whole in the store");
    project.task("judged").test("exit 1");
    project.task("worded").file("instruction.md", "Other words.").set("metadata.tags = ['x']");
    project.task("new");
    fs::remove_dir_all(project.path("tasks/gone")).unwrap();
    project.run("dataset create d@2 tasks").expect(0);
    project.write("tasks/broken/instruction.md", "");
    insta::assert_snapshot!(project.run("dataset diff d@1 d@2").expect(0).stdout, @r"
    added    new
    removed  gone
    changed  judged  judge
    changed  worded  instruction, metadata

    1 added, 1 removed, 2 changed, 2 the same
    ");
    insta::assert_snapshot!(project.run("dataset verify d@1").expect(1).stdout, @r"
    task    drift       detail
    broken  unreadable  [PROJECT]/tasks/broken/instruction.md: the instruction is empty
    gone    gone        [PROJECT]/tasks/gone
    judged  changed     judge in [PROJECT]/tasks/judged
    worded  changed     instruction, metadata in [PROJECT]/tasks/worded

    d@1: 4 of 5 tasks drifted
    ");
}

#[test]
fn a_damaged_blob_is_found_and_creating_the_dataset_again_mends_it() {
    let project = Project::new();
    project.task("small");
    super::portable_task(&project, "large").file("tests/data", noise(0));
    project.run("dataset create d@1 tasks").expect(0);
    let [file] = &blob_files(&project)[..] else { panic!() };
    for spoiled in [zstd::encode_all(&b"other"[..], 1).unwrap(), b"junk".to_vec()] {
        fs::write(file, spoiled).unwrap();
        let drift = &project.json("dataset verify d@1", 1)["drift"];
        assert_eq!([column(drift, "task"), column(drift, "kind")], [["large"], ["damaged"]]);
    }
    project.run("dataset create d@1 tasks").expect(0);
    project.run("dataset verify d@1").expect(0);
}
