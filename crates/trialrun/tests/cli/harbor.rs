//! Holds us to the rewards that Harbor gave for `harbor/tasks.toml`. See `bench/agreement.py`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::support::Project;

type Files = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Table {
    defaults: Files,
    task: BTreeMap<String, Files>,
}

pub fn write_tasks(project: &Project) {
    let table: Table = toml::from_str(include_str!("harbor/tasks.toml")).unwrap();
    for (task, own) in &table.task {
        let files: BTreeMap<_, _> = table.defaults.iter().chain(own).collect();
        for (name, text) in files.into_iter().filter(|(_, text)| !text.is_empty()) {
            project.write(format!("tasks/{task}/{name}"), text);
        }
    }
}

#[test]
fn every_task_gets_the_rewards_that_harbor_gave() {
    let Some(project) = Project::new().with_debian() else { return };
    write_tasks(&project);
    let harbors: BTreeMap<String, Value> =
        serde_json::from_str(include_str!("harbor/rewards.json")).unwrap();
    let report = project.run("run tasks -a oracle -a nop --json").json();
    let trials = report["trials"].as_array().unwrap();
    assert_eq!(trials.len(), 2 * harbors.len());
    let differs = |trial: &&Value| {
        let ours = if trial["score"].is_null() { &Value::Null } else { &trial["metrics"] };
        let theirs = &harbors[trial["task"].as_str().unwrap()][trial["agent"].as_str().unwrap()];
        ours != theirs || trial["score"] != theirs["reward"]
    };
    let different: Vec<_> = trials.iter().filter(differs).map(Value::to_string).collect();
    assert!(different.is_empty(), "{}", different.join("\n"));
}

#[test]
fn a_task_is_shown_with_its_sidecars_and_the_network_of_each_phase() {
    let project = Project::new();
    let compose = "services:\n  db: { image: postgres, hostname: pg, networks: [back] }\n  \
                   seed: { image: busybox }\n  \
                   main: { depends_on: { seed: { condition: service_completed_successfully } } }\n\
                   networks: { back: { internal: true } }";
    (project.task("shop").file("environment/docker-compose.yaml", compose))
        .set("environment = { network_mode = 'allowlist', allowed_hosts = ['pypi.org'] }")
        .set("agent.network_mode = 'no-network'\nverifier.network_mode = 'public'");
    let shown = project.run("show tasks/shop").expect(0).stdout;
    let rows: Vec<_> = (shown.lines().map(str::trim))
        .filter(|row| row.starts_with("network") || row.starts_with("sidecar"))
        .collect();
    insta::assert_snapshot!(rows.join("\n"), @r"
    network   none for the agent; only pypi.org before it; public for the judge
    sidecar   db: postgres, also named pg, out of the agent's reach, outside network: none
    sidecar   seed: busybox, runs once
    ");
}

/// Harbor runs commands in `workdir` before it has made that folder, so the image must have it.
#[test]
fn our_sample_tasks_build_their_working_directory() {
    use trialrun_catalog::{names, text};
    let smoke = names("tasks/smoke").into_iter().map(|it| format!("tasks/smoke/{it}"));
    for task in smoke.chain(["starters/task".into()]) {
        let file = |name| text(&format!("{task}/{name}")).unwrap_or_default();
        assert!(file("environment/Dockerfile").contains("\nWORKDIR /app\n"), "{task}");
        assert!(!file("task.toml").contains("docker_image"), "{task} would not be built");
    }
}
