//! What Compose gives services beyond a command: volumes, an input and an address.

use serde_json::{Value, json};

use crate::support::{DEBIAN, Project, TaskFolder, grade};

fn task<'a>(project: &'a Project, name: &str, services: Value) -> TaskFolder<'a> {
    let compose = json!({"services": services, "volumes": {"data": {}}});
    project.task(name).dockerfile("").file("environment/docker-compose.yaml", compose.to_string())
}

fn passes(project: &Project) {
    let ran = project.run("run tasks -a oracle -r 0 --json");
    assert_eq!(ran.json()["trials"][0]["score"], 1.0, "{ran}");
}

fn once() -> Value {
    json!({"side": {"condition": "service_completed_successfully"}})
}

#[test]
fn an_empty_volume_gets_the_files_and_owner_that_a_sidecars_image_has() {
    let Some(project) = Project::new().with_debian() else { return };
    let seed = "RUN mkdir -m 700 /db && echo seed >/db/a && chown -R nobody /db";
    let services = json!({
        "main": {"volumes": ["data:/copy:ro", "data:/other"], "depends_on": once()},
        "side": {
            "build": {"dockerfile_inline": format!("FROM {DEBIAN}\n{seed}")},
            "user": "nobody", "volumes": ["data:/db"], "command": "cp /db/a /db/b",
        },
    });
    task(&project, "t", services).solve("touch /other/c; touch /copy/d").test(&grade(
        "[ \"$(cat /copy/b; ls /copy; stat -c %U%a /copy)\" = $'seed\\na\\nb\\nc\\nnobody700' ]",
    ));
    passes(&project);
}

#[test]
fn a_sidecar_may_write_in_the_trials_logs_but_not_beside_the_verdict() {
    let Some(project) = Project::new().with_debian() else { return };
    let logging = |variable| {
        let volumes = [format!("${{{variable}}}:/out")];
        let side = json!({"image": DEBIAN, "volumes": volumes, "command": "touch /out/seen"});
        task(&project, "t", json!({"main": {"depends_on": once()}, "side": side}))
    };
    logging("HOST_AGENT_LOGS_PATH").test(&grade("[ -f /logs/agent/seen ]"));
    passes(&project);
    logging("HOST_VERIFIER_LOGS_PATH");
    project.run("run tasks -a oracle").expect(2).says("only the judge may write in /logs/verifier");
}

#[test]
fn a_server_that_ends_with_its_input_stays_and_is_reached_where_its_own_name_leads() {
    let Some(project) = Project::new().with_debian() else { return };
    let serve = "import socket, sys; it = socket.create_server((socket.gethostname(), 80)); sys.stdin.read()";
    let side = json!({"image": DEBIAN, "tty": true, "command": ["python3", "-c", serve],
        "healthcheck": {"test": "grep -q :0050 /proc/net/tcp", "interval": "1s", "retries": 30}});
    task(&project, "t", json!({"side": side})).test(&grade("(: </dev/tcp/side/80)"));
    passes(&project);
}
