//! Tasks from git repositories and registries.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::Project;
use crate::support::server::{Stopped, free_port, wait_until};

fn git(project: &Project, line: &str) -> String {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.org"]).args(line.split(' '));
    let output = git.current_dir(project.path("tasks")).output().unwrap();
    project.finish(output).expect(0).stdout.trim().into()
}

/// `tasks` becomes a repository, with `set/one` at the tag `v1` and `set/two` after it.
fn repository() -> (Project, String) {
    let project = Project::new().env("TRIALRUN_OFFLINE", "0");
    let cache = project.path("cache");
    let project = project.env("TRIALRUN_CACHE", cache.display());
    project.task("set/one");
    for line in ["init -q", "add .", "commit -qm one", "tag -am v1 v1"] {
        git(&project, line);
    }
    let first = git(&project, "rev-parse HEAD");
    project.task("set/two").file("instruction.md", "Write 42 to /app/out.txt.");
    git(&project, "add .");
    git(&project, "commit -qm two");
    (project, first)
}

fn tasks(project: &Project, arguments: &str) -> Value {
    let run = project.json(&format!("run {arguments} -a oracle"), 0);
    let passed = run["trials"].as_array().unwrap().iter().filter(|it| it["score"] == 1.0);
    passed.map(|it| it["task"].clone()).collect()
}

/// Gives its URL.
fn serve(document: Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/registry.json", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = write!(stream, "HTTP/1.0 200 OK\r\n\r\n{document}");
        }
    });
    url
}

fn registry(url: &str, commit: &str, path: &str) -> Value {
    let tasks = [json!({ "name": "one", "git_url": url, "git_commit_id": commit, "path": path })];
    json!([{ "name": "core", "version": "1.0", "description": "", "tasks": tasks }])
}

#[test]
fn a_repository_is_pinned_to_a_commit_and_cached_and_runs_no_hook() {
    let (project, first) = repository();
    let url = format!("file://{}", project.path("tasks").display());
    let hooks = project.path("hooks");
    project.write("home/.gitconfig", format!("[core]\nhooksPath = {}\n", hooks.display()));
    project.write("hooks/post-index-change", format!("#!/bin/sh\ntouch {}/ran\n", hooks.display()));
    fs::set_permissions(hooks.join("post-index-change"), fs::Permissions::from_mode(0o755))
        .unwrap();
    assert_eq!(tasks(&project, &url), json!(["one", "two"]));
    assert_eq!(tasks(&project, &format!("{url}#:set/two")), json!(["two"]));
    project
        .run(&format!("run {url}#v1:set -a oracle --name old"))
        .expect(0)
        .says(&first)
        .says("1 task");
    assert!(!hooks.join("ran").exists());

    symlink(project.path("hooks"), project.path("tasks/set/out")).unwrap();
    git(&project, "add .");
    git(&project, "commit -qm link");
    for (end, why) in [
        ("", "`set/out` leads outside"),
        ("#v1:../..", "no folder"),
        ("#v1:missing", "no folder"),
        ("#v9", "git fetch failed"),
        ("#--upload-pack=true", "is not a branch"),
    ] {
        project.run(&format!("run {url}{end} -a oracle")).expect(2).says(why);
    }
    fs::remove_dir_all(project.path("tasks")).unwrap();
    assert_eq!(tasks(&project, &format!("{url}#{first}")), json!(["one"]));
    project.run("resume old -k 2").expect(0);
}

#[test]
fn a_registry_gives_a_dataset_by_name_and_version() {
    let (project, first) = repository();
    let (port, mut daemon) =
        (free_port(), Command::new(format!("{}/git-daemon", git(&project, "--exec-path"))));
    daemon.args(["--export-all", "--listen=127.0.0.1", &format!("--port={port}")]);
    daemon.arg(format!("--base-path={}", project.path("").display())).stderr(Stdio::null());
    let _daemon = Stopped(daemon.spawn().unwrap());
    wait_until("git's start", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let project = project.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
    let listed = registry(&format!("git://127.0.0.1:{port}/tasks"), &first, "set/one");
    project.write("registry.json", format!("\u{feff}{listed:#}").replace('\n', "\r\n"));
    assert_eq!(
        tasks(&project, &format!("-d core@1.0 --registry-url {}", serve(listed))),
        json!(["one"])
    );
    assert_eq!(tasks(&project, "-d core@1.0 --registry-path registry.json"), json!(["one"]));

    for command in ["check -k 1", "lock", "convert -o native", "dataset create mine@1"] {
        let line = format!("{command} core@1.0 --registry-path registry.json");
        project.run(&line).expect(0).says(&first);
    }

    let local =
        serve(registry(&format!("file://{}", project.path("tasks").display()), &first, "set"));
    project.write("broken.json", "[\n{\"name\": 1}]");
    project.write("option.json", registry("--upload-pack=true", &first, "set").to_string());
    for (arguments, why) in [
        ("core@2.0 --registry-path registry.json", "it has: core@1.0"),
        ("core --registry-path registry.json", "it has: core@1.0"),
        ("core@1.0 --registry-path broken.json", "broken.json:2"),
        ("core@1.0 --registry-path option.json", "not a git URL"),
        (&format!("core@1.0 --registry-url {local}"), "may name nothing else"),
    ] {
        project.run(&format!("run {arguments} -a oracle")).expect(2).says(why);
    }
    let offline = project.env("TRIALRUN_OFFLINE", "1");
    offline
        .run(&format!("run git://127.0.0.1:{port}/tasks -a oracle"))
        .expect(2)
        .says("`offline` forbids");
}
