//! One suite, `conformance.toml`, for every provider that isolates.

use std::collections::BTreeMap;
use std::process::Stdio;

use serde::Deserialize;

use crate::support::server::wait_until;
use crate::support::{DEBIAN, Project, User, grade};

const SEES: &str = "sees() { cat /tmp/seen; [ \"$(xargs </tmp/seen)\" = \"$1\" ]; }";

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Case {
    steps: String,
    set: String,
    compose: Option<String>,
    act: String,
    holds: String,
    ended: Option<String>,
}

fn conforms(project: Project, provider: &str) -> Option<Project> {
    let project = project.with_outside().with_debian()?;
    let cases: BTreeMap<String, Case> = toml::from_str(include_str!("conformance.toml")).unwrap();
    project.write("tools/version", "1.0\n");
    for (name, case) in &cases {
        let task = project.task(name).dockerfile(&case.steps).set(&case.set);
        let task = task.solve(&format!("exec >/tmp/seen\n{}", case.act));
        let task = task.test(&format!("{SEES}\n{}", grade(&case.holds)));
        case.compose.iter().fold(task, |it, text| it.file("environment/docker-compose.yaml", text));
    }
    let line = "run tasks -a oracle -r 0 --name r --mount tools:/opt/tools --json";
    let run = project.run(line).json();
    let trials = run["trials"].as_array().unwrap_or_else(|| panic!("{run}"));
    assert_eq!(trials.len(), cases.len());
    let wrong = trials.iter().filter(|trial| {
        let ended = &cases[trial["task"].as_str().unwrap()].ended;
        trial["score"] != 1.0 || ended.as_ref().is_some_and(|it| trial["ended"] != **it)
    });
    let story =
        |it: &serde_json::Value| project.run(&format!("show {}", it["id"].as_str().unwrap()));
    let wrong: String = wrong.map(|it| story(it).stdout).collect();
    assert!(wrong.is_empty(), "{wrong}");
    assert_eq!(project.json("show r/1", 0)["history"][0]["isolation"]["provider"], provider);
    Some(project)
}

#[test]
fn native() {
    conforms(Project::new(), "native");
}

#[test]
fn native_as_an_ordinary_user() {
    User::ordinary().and_then(|user| conforms(Project::of(user), "native"));
}

fn conforms_in_containers(program: &'static str) {
    let Some(project) = Project::on(program).and_then(|it| conforms(it, program)) else { return };
    let engine = project.engine.as_ref().unwrap();
    let containers = || engine.run(&["ps", "--all", "--quiet"]).lines().count();
    assert_eq!(containers(), 0);
    let regraded = project.json("run tasks/files -a oracle --name again", 0);
    assert_eq!(project.json("regrade again", 0)["summary"], regraded["summary"]);

    // Only the engine's own builder knows ONBUILD.
    let dockerfile = format!("FROM {DEBIAN} AS base\nONBUILD RUN touch /triggered\nFROM base\n");
    project
        .task("foreign")
        .dockerfile("")
        .file("environment/Dockerfile", dockerfile)
        .test(&grade("[ -f /triggered ]"));
    project.run("run tasks/foreign -a oracle -e native").expect(2).says("--sandbox docker");
    assert_eq!(project.json("run tasks/foreign -a oracle", 0)["summary"][0]["mean"], 1.0);

    project.task("slow").solve("sleep 600");
    let mut run = project.command("run tasks/slow -a oracle");
    let mut run = run.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the trial's start", || engine.run(&["ps", "--quiet"]).lines().count() == 2);
    run.kill().and_then(|()| run.wait()).unwrap();
    wait_until("the containers' removal", || containers() == 0);
}

#[test]
fn docker() {
    conforms_in_containers("docker");
}

#[test]
fn podman() {
    conforms_in_containers("podman");
}

#[test]
fn where_user_namespaces_are_blocked_docker_is_used_and_named() {
    let Some(project) = Project::on("docker") else { return };
    let project = project.env("TRIALRUN_SANDBOX", "auto");
    let blocked = |line: &str, path: Option<&str>| {
        let (run, mut outer) =
            (project.command(line), std::process::Command::new("/usr/bin/unshare"));
        let block = "echo 0 >/proc/sys/user/max_user_namespaces && exec \"$@\"";
        outer
            .args(["--user", "--map-root-user", "/bin/sh", "-c", block, "-"])
            .arg(run.get_program());
        outer.args(run.get_args()).current_dir(project.path("")).env_clear();
        outer.envs(run.get_envs().filter_map(|(name, value)| Some((name, value?))));
        project.finish(outer.envs(path.map(|it| ("PATH", it))).output().unwrap())
    };
    let ran = blocked("run builtin:smoke/write-script -a oracle --json", None).expect(0);
    assert_eq!(ran.says("using docker").json()["summary"][0]["mean"], 1.0);
    blocked("doctor", Some("/nowhere")).says("sudo sysctl -w user.max_user_namespaces=");
}
