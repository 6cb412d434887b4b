//! Dockerfiles as people write them. `bench/builds.py --record` makes the listings.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{DEBIAN, Project, Ran, TaskFolder, User};

const SECRET: &str = "a-secret-for-builds";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/builds").join(name)
}

/// A line after which no step is in the cache that all tests share.
fn fresh(project: &Project) -> String {
    format!("ENV FRESH={}", project.path("").display())
}

fn steps_run(ran: &Ran) -> Vec<&str> {
    ran.stderr.lines().filter_map(|it| Some(it.split_once(": RUN ")?.1)).collect()
}

fn output(project: &Project, trial: &str) -> String {
    project.json(&format!("show {trial}"), 0)["agent_output"].as_str().unwrap().into()
}

fn builds_what_docker_builds(project: Project, wanted: impl Fn(&str) -> bool) {
    let Some(project) = project.env("TOKEN", SECRET).with_debian() else { return };
    let files = fs::read_dir(fixture("dockerfiles"))
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> =
        files.filter_map(|it| Some(it.strip_suffix(".dockerfile")?.to_owned())).collect();
    names.retain(|it| wanted(it));
    names.sort();
    assert!(!names.is_empty());
    let read = |name: String| fs::read_to_string(fixture(&name)).unwrap();
    for name in &names {
        project
            .task(name)
            .file("task.toml", "environment.network_mode = 'no-network'")
            .file("environment/Dockerfile", read(format!("dockerfiles/{name}.dockerfile")))
            .file("solution/solve.sh", read("listing.sh".into()));
        let context = project.path(format!("tasks/{name}/environment"));
        let made = Command::new("bash").arg(fixture("context.sh")).current_dir(context).status();
        assert!(made.unwrap().success());
    }
    let ran = project.run("run tasks -a oracle --name r --allow-env TOKEN").expect(0);
    assert!(!ran.to_string().contains(SECRET));
    for (name, number) in names.iter().zip(1..) {
        let dockers = read(format!("dockerfiles/{name}.listing"));
        assert_eq!(output(&project, &format!("r/{number}")), dockers, "{name}");
    }
}

#[test]
fn files_owners_and_modes_are_dockers() {
    builds_what_docker_builds(Project::new(), |_| true);
}

#[test]
fn stages_and_mounts_work_for_an_ordinary_user() {
    let Some(user) = User::ordinary() else { return };
    builds_what_docker_builds(Project::of(user), |it| {
        it.ends_with("mounts") || it == "multi-stage"
    });
}

#[test]
fn only_the_steps_after_a_change_run_again() {
    let Some(project) = Project::new().with_debian() else { return };
    let write = |last: &str| {
        let steps =
            format!("{}\nRUN : first\nCOPY read .\nRUN : second\nRUN : {last}", fresh(&project));
        project.task("one").dockerfile(&steps)
    };
    let build = || steps_run(&project.run("image build tasks").expect(0)).join(" ");
    write("third").file("environment/read", "1");
    assert_eq!(build(), ": first : second : third");
    write("other").file("environment/unread", "1");
    assert_eq!(build(), ": other");
    write("other").file("environment/read", "2");
    assert_eq!(build(), ": second : other");
    let path = project.path("tasks/one/environment/Dockerfile");
    let from_windows =
        format!("\u{feff}{}", fs::read_to_string(&path).unwrap().replace('\n', "\r\n"));
    fs::write(path, from_windows).unwrap();
    assert_eq!(build(), "");
}

#[test]
fn runs_that_start_together_build_once() {
    let Some(project) = Project::new().with_debian() else { return };
    for name in ["one", "two"] {
        project.task(name).dockerfile(&format!("{}\nRUN sleep 0.5\nRUN : {name}", fresh(&project)));
    }
    let start = |store| {
        let mut run = project.command(&format!("run tasks -a nop -k 2 --store {store}"));
        run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let all = ["a", "b", "c"]
        .map(start)
        .map(|it| project.finish(it.wait_with_output().unwrap()).expect(0));
    let mut steps: Vec<_> = all.iter().flat_map(steps_run).collect();
    steps.sort();
    assert_eq!(steps, [": one", ": two", "sleep 0.5"]);
}

#[test]
fn a_mount_leaves_no_trace_and_a_step_can_be_offline() {
    let Some(project) = Project::new().env("TOKEN", SECRET).with_debian() else { return };
    let steps = "RUN install -d -m 750 -o 7 /own
RUN --mount=type=cache,target=/own/a/b --mount=type=secret,id=TOKEN --mount=target=/own/src \\
    --mount=type=tmpfs,target=/own/src/scratch --mount=type=secret,id=other,env=TOKEN \\
    touch /own/src/scratch/x && [ \"$(cat /run/secrets/TOKEN)\" = \"${TOKEN:?}\" ]
RUN --network=none [ -z \"$https_proxy$TOKEN\" ]";
    project
        .task("one")
        .dockerfile(steps)
        .solve("find /own /run/secrets -printf '%p %m %U\\n' 2>/dev/null");
    project.run("run tasks -a oracle --name r --allow-env TOKEN").expect(0);
    assert_eq!(output(&project, "r/1"), "/own 750 7\n");
}

#[test]
fn a_secret_needs_leave_and_reaches_no_log_or_layer() {
    let Some(project) = Project::new().env("TOKEN", SECRET).with_debian() else { return };
    let run = "RUN --mount=type=secret,id=TOKEN,required";
    project.task("prints").dockerfile(&format!("{run} cat /run/secrets/TOKEN; false"));
    project.task("writes").dockerfile(&format!("{run} cp /run/secrets/TOKEN kept"));
    project.run("image build tasks").expect(3).says("give --allow-env TOKEN");
    let ran = project.run("image build tasks --allow-env TOKEN").expect(3);
    let ran = ran.says("[secret]").says("leaves the secret `TOKEN` in the image");
    assert!(!ran.to_string().contains(SECRET));
}

/// Answers every request with `hello`.
fn greeter() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut lines =
                BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok);
            if lines.next().is_some_and(|it| it.starts_with("CONNECT")) {
                lines.find(String::is_empty);
                let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            }
            lines.find(String::is_empty);
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello");
        }
    });
    port
}

#[test]
fn add_fetches_a_url_through_this_machines_proxy() {
    let proxy = format!("http://127.0.0.1:{}", greeter());
    let names = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
    let project = names.iter().fold(Project::new(), |it, name| it.env(name, &proxy));
    let Some(project) = project.with_debian() else { return };
    let sum = "sha256:2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824";
    let url = "http://files.example/v1/a%20b.txt?x=1";
    let steps =
        format!("{}\nADD --checksum={sum} {url} .\nADD --chmod=755 {url} named", fresh(&project));
    project.task("good").dockerfile(&steps).solve("stat -c '%a %n' *; cat named");
    project.task("other").dockerfile(&format!("ADD --checksum=sha256:00 {url} ."));
    project.run("run tasks -a oracle --name r").expect(3).says(&format!("has the checksum {sum}"));
    assert_eq!(output(&project, "r/1"), "600 a b.txt\n755 named\nhello");
}

fn prebuilt(project: &Project) -> TaskFolder<'_> {
    let dockerfile = "FROM ubuntu:24.04\nCOPY --from=mirror.example/library/tools:1@sha256:12 /etc/debian_version /built";
    let task = project.task("one").file("environment/Dockerfile", dockerfile);
    task.set("environment.docker_image = 'someone/one:1'").solve("ls /built")
}

#[test]
fn a_docker_image_that_cannot_be_had_is_built() {
    let Some(project) = Project::new().with_debian() else { return };
    prebuilt(&project);
    let base = format!("--image-alias ubuntu:24.04={DEBIAN}");
    project
        .run(&format!("run tasks -a oracle --dry-run {base}"))
        .says("no image `mirror.example/library/tools");
    let own = format!("{base} --image-alias tools:1={DEBIAN}");
    for (name, aliases) in [("own", own), ("any", format!("--image-alias *={DEBIAN}"))] {
        let ran = project.run(&format!("run tasks -a oracle --name {name} {aliases}")).expect(0);
        assert_eq!(ran.stderr.matches("in place of the docker_image of one").count(), 1, "{ran}");
        assert_eq!(output(&project, &format!("{name}/1")), "/built\n");
    }
    let line = format!("run tasks -a oracle --name here --image-alias someone/one:1={DEBIAN}");
    assert!(!project.run(&line).expect(0).stderr.contains("in place of"));
    assert!(output(&project, "here/1").contains("No such file"));
}

#[test]
fn only_a_dockerfile_that_stands_in_or_cannot_is_spoken_of() {
    let Some(project) = Project::new().with_debian() else { return };
    project.task("twin-1").dockerfile("");
    project.task("twin-2").dockerfile("");
    prebuilt(&project).file("environment/Dockerfile", "FROM scratch\nCOPY missing /");
    let ran = project.run("run tasks -a oracle").expect(3);
    assert!(!ran.stderr.contains("in place of"), "{ran}");
    ran.says("the Dockerfile cannot stand in for it: tasks/one/environment/Dockerfile:2");
}

#[test]
fn cache_mounts_are_pruned_and_an_engines_images_are_left_to_it() {
    let project = Project::new();
    let cache = project.path("cache");
    let project = project.env("TRIALRUN_CACHE", cache.display());
    let build = |check: &str| {
        let step = format!("FROM host\nRUN --mount=type=cache,target=/c {check} && touch /c/kept");
        project.task("one").dockerfile("").file("environment/Dockerfile", step);
        project.run("image build tasks").expect(0);
    };
    build("true");
    build("test -f /c/kept");
    assert_eq!(project.json("image prune", 0)["pruned"], 1);
    build("test ! -f /c/kept");
    project.env("TRIALRUN_SANDBOX", "docker").run("image list").expect(2).says("`docker image`");
}

#[test]
fn a_built_image_is_named_and_keeps_its_settings_through_an_archive() {
    let project = Project::new();
    let cache = project.path("cache");
    let project = project.env("TRIALRUN_CACHE", cache.display());
    let dockerfile = "FROM scratch\nCOPY tool /\nSHELL [\"/tool\"]\nENTRYPOINT [\"/tool\"]\nCMD serve\nHEALTHCHECK --retries=7 CMD [\"/tool\", \"ready\"]";
    prebuilt(&project).file("environment/Dockerfile", dockerfile).file("environment/tool", "");
    project.run("image build tasks --force-build --name tiny").expect(0);
    project.run("image export tiny -o tiny.tar").expect(0);
    let archive =
        String::from_utf8_lossy(&fs::read(project.path("tiny.tar")).unwrap()).into_owned();
    let mut rest =
        serde_json::Deserializer::from_str(&archive[archive.find("{\"Env\"").unwrap()..])
            .into_iter();
    let config: serde_json::Value = rest.next().unwrap().unwrap();
    assert_eq!(
        json!([
            config["Entrypoint"],
            config["Cmd"],
            config["Healthcheck"]["Test"],
            config["Healthcheck"]["Retries"]
        ]),
        json!([["/tool"], ["/tool", "serve"], ["CMD", "/tool", "ready"], 7])
    );
}

#[test]
fn syntax_for_an_engine_is_refused_by_name() {
    let project = Project::new();
    project.task("one").dockerfile("RUN --mount=type=ssh git clone git@example.com:a");
    assert_snapshot!(project.run("image build tasks --sandbox native"), @r"
    exit 3
    --- stdout
    task  service  image
    one   main     failed
    --- stderr
    error: tasks/one/environment/Dockerfile:3: only a container engine can build RUN --mount=type=ssh
      hint: run with --sandbox docker, or rewrite the Dockerfile without it
    ");
}

#[test]
fn a_mounted_folder_hides_the_images_and_outlasts_gc() {
    let Some(project) = Project::new().with_debian() else { return };
    let compose = "services:\n  main:\n    build: {context: app, target: chosen, args: {WHO: given}}\n    volumes: ['./data:/etc/apt', './data/a.log:/etc/issue:ro']\n";
    project
        .task("one")
        .dockerfile("")
        .file("environment/docker-compose.yaml", compose)
        .file("environment/.dockerignore", "data")
        .file("environment/data/a.log", "mounted\n")
        .file("environment/app/.dockerignore", "Dockerfile\n.*")
        .file("environment/app/file", "")
        .file(
            "environment/app/Dockerfile",
            format!("FROM {DEBIAN} AS chosen\nARG WHO=default\nCOPY . /in/$WHO\nFROM nowhere"),
        )
        .solve("find /etc/apt /in; cat /etc/issue");
    project.run("dataset create set@1 tasks").expect(0);
    project.run("gc").expect(0);
    project.run("dataset export set@1 -o set.tar").expect(0);
    project.run("dataset import set.tar --store other").expect(0);
    project.run("run set@1 -a oracle --name r --store other").expect(0);
    let expected = "/etc/apt\n/etc/apt/a.log\n/in\n/in/given\n/in/given/file\nmounted\n";
    assert_eq!(output(&project, "r/1 --store other"), expected);
}
