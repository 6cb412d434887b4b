use std::fs;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use super::{blob_files, column, noise};
use crate::support::Project;

fn start(project: &Project, line: &str) -> Child {
    project.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// A run whose one trial lasts until it is stopped.
fn start_endless(project: &Project, name: &str) -> Child {
    project.agent("slow", "sleep 100");
    let child = start(project, &format!("run tasks -a ./slow --name {name}"));
    let began = Instant::now();
    while project.run(&format!("show {name}")).code != 0 {
        assert!(began.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(20));
    }
    child
}

#[test]
fn gc_frees_only_what_no_kept_record_needs() {
    let project = Project::new();
    project.task("shared").file("tests/data", noise(0));
    project.task("own").file("tests/data", noise(1));
    project.task("frozen").file("tests/data", noise(2));
    project.agent("mine", "echo said; echo 42 >/app/out.txt").write("mine/data", noise(3));
    project.run("run tasks/shared -a ./mine --name kept").expect(0);
    project.run("run tasks -a oracle --name doomed").expect(0);
    project.run("dataset create d@1 tasks/frozen").expect(0);
    project
        .write(".trialrun/blobs/.tmpAbCdEf", "half a blob")
        .write(".trialrun/blobs/notes", "mine");
    let story = project.json("show kept/1", 0);

    project.run("gc --delete doomed --delete unknown").expect(2).says("no run `unknown`");
    let planned = project.json("gc --delete doomed --dry-run", 0);
    assert_eq!((project.run("show doomed").code, blob_files(&project).len()), (0, 6));
    let freed = &project.json("gc --delete doomed", 0)["freed"];
    assert_eq!(*freed, planned["freed"]);
    assert_eq!([&freed["temporary_files"], &freed["lease_files"]], [1, 2]);
    assert_eq!((project.run("show doomed").code, blob_files(&project).len()), (2, 4));
    assert_eq!(project.json("gc", 0)["freed"]["bytes"], 0);

    project.run("dataset verify d@1").expect(0);
    for folder in ["tasks", "mine"] {
        fs::remove_dir_all(project.path(folder)).unwrap();
    }
    assert_eq!(project.json("show kept/1", 0), story);
    project.run("export kept -o whole").expect(0);
    assert_eq!(project.json("regrade kept", 0)["summary"][0]["mean"], 1.0);
}

#[test]
fn a_trial_under_way_is_shown_as_running() {
    let project = Project::new();
    project.task("a");
    project.task("b");
    let mut process = start_endless(&project, "r");
    let began = Instant::now();
    let number = loop {
        if let Some(running) = project.json("show r", 0)["running"].as_object() {
            break running.keys().next().unwrap().clone();
        }
        assert!(began.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(20));
    };
    let trial = format!("show r/{number}");
    let (shown, document) = (project.run(&trial), project.json(&trial, 0));
    let (whole, listed) = (project.run("show r"), project.run("list trials r"));
    project.run("cancel r").expect(0);
    process.wait().unwrap();
    assert!(shown.stdout.contains("status  running since"), "{}", shown.stdout);
    assert!(document["running_since"].is_string());
    assert!(listed.stdout.contains("  running  "), "{}", listed.stdout);
    whole.says("Running now").says("  running\n");
    assert!(!project.run(&trial).stdout.contains("running since"));
}

#[test]
fn cancel_stops_one_run_and_gc_waits_its_turn() {
    let project = Project::new();
    project.task("a");
    let (mut first, mut second) =
        (start_endless(&project, "first"), start_endless(&project, "second"));
    project.run("gc --delete first").expect(2).says("is being written by process");
    project.run("gc").expect(0).says("no space is freed");

    let cancelled = project.json("cancel first", 0);
    assert_eq!(cancelled, json!({"run": "first", "cancelled": true, "process": first.id()}));
    assert_eq!((first.wait().unwrap().code(), second.try_wait().unwrap()), (Some(130), None));
    assert_eq!(project.json("show first", 0)["trials"][0]["status"], "pending");
    project.run("cancel first").expect(0).says("No process is writing");
    project.run("cancel third").expect(2).says("no run `third`");

    // A lease written in another container gives a number that means another process here.
    let mut bystander = std::process::Command::new("sleep").arg("100").spawn().unwrap();
    let leases =
        fs::read_dir(project.path(".trialrun/locks")).unwrap().map(|it| it.unwrap().path());
    let own = second.id().to_string();
    let lease = leases.into_iter().find(|it| fs::read_to_string(it).unwrap() == own).unwrap();
    fs::write(&lease, bystander.id().to_string()).unwrap();
    let refused = project.run("cancel second");
    let survived = bystander.try_wait().unwrap().is_none();
    bystander.kill().and_then(|()| bystander.wait()).unwrap();
    fs::write(&lease, own).unwrap();
    project.run("cancel second").expect(0);
    assert_eq!((second.wait().unwrap().code(), survived), (Some(130), true));
    refused.expect(2).says("cannot be reached from here");
}

#[test]
fn runs_readers_and_gc_share_one_new_store() {
    let project = Project::new();
    project.task("a").file("tests/data", noise(0));
    let names = ["r1", "r2", "r3", "r4"];
    let mut runs =
        names.map(|name| start(&project, &format!("run tasks -a oracle -k 3 --name {name}")));
    while runs.iter_mut().any(|it| it.try_wait().unwrap().is_none()) {
        if project.path(".trialrun/ledger.sqlite").exists() {
            project.run("gc").expect(0);
            project.run("list runs").expect(0);
        }
    }
    for run in runs {
        project.finish(run.wait_with_output().unwrap()).expect(0);
    }
    project.run("gc").expect(0);
    assert_eq!(column(&project.json("list runs", 0)["runs"], "scored"), [3; 4]);
    for name in names {
        project.run(&format!("export {name} -o whole")).expect(0);
    }
}
