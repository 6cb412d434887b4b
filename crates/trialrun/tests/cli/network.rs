//! Networks by phase, and services that fail.

use insta::assert_snapshot;
use serde_json::Value;

use crate::support::{DEBIAN, Project, grade};

const FETCH: &str = "curl -sfo /dev/null http://site.invalid/";
const DIRECT: &str = "curl -sfo /dev/null --noproxy '*' http://site.invalid/";

fn scores(project: &Project, flags: &str) -> Vec<Value> {
    let run = project.json(&format!("run tasks -a oracle --name r {flags}"), 0);
    run["trials"].as_array().unwrap().iter().map(|it| it["score"].clone()).collect()
}

#[test]
fn each_phase_has_its_own_network() {
    let Some(project) = Project::new().with_outside().with_debian() else { return };
    let reach = format!("{FETCH} && touch proxied; {DIRECT} && touch direct");
    (project.task("agent-only").dockerfile("").set("agent.network_mode = 'public'").solve(&reach))
        .test(&grade(&format!("[ -f proxied -a -f direct ] && ! {FETCH} && ! {DIRECT}")));
    (project
        .task("judge-only")
        .dockerfile("")
        .set("verifier.network_mode = 'public'")
        .solve(&reach))
    .test(&grade(&format!("[ ! -f proxied -a ! -f direct ] && {FETCH} && {DIRECT}")));
    assert_eq!(scores(&project, ""), [1.0, 1.0]);
}

#[test]
fn a_sealed_agent_and_what_it_leaves_running_stay_off_the_judges_network() {
    let Some(project) = Project::new().with_outside().with_debian() else { return };
    // It tries every port that anything listens on as a proxy.
    let lurk = format!(
        "until [ -f go ]; do sleep 0.05; done; {DIRECT} && touch reached
         for port in $(awk '$4 == \"0A\" {{ print substr($2, 10) }}' /proc/net/tcp); do
             http_proxy=http://127.0.0.1:$((16#$port)) {FETCH} && touch reached
         done; touch tried"
    );
    let judge = format!(
        "touch go; for _ in $(seq 200); do [ -f tried ] || sleep 0.05; done; {FETCH} && [ -f tried -a ! -f reached ]"
    );
    (project.task("open").dockerfile("").set("environment.network_mode = 'public'"))
        .solve(&format!("{FETCH} && touch reached; ({lurk}) >/dev/null 2>&1 &"))
        .test(&grade(&judge));
    assert_eq!(scores(&project, "--seal"), [1.0]);
    let hosts = &project.json("show r/1", 0)["history"][0]["hosts"];
    let site = hosts.as_array().unwrap().iter().filter(|it| it["host"] == "site.invalid");
    let asked: Vec<_> =
        site.map(|it| (it["port"].as_u64().unwrap(), it["refused"].is_string())).collect();
    assert_eq!(asked, [(53, true), (80, false), (80, true)], "{hosts}");
}

#[test]
fn packets_can_be_captured_unless_the_judge_has_a_password_to_send() {
    let Some(project) = Project::new().with_debian() else { return };
    project.task("open").dockerfile("").set("environment.network_mode = 'public'").solve(
        "python3 - <<END
from socket import *
for name, *kind in [('packet', AF_PACKET, SOCK_RAW, 768), ('old', AF_INET, 10, 768),
        ('raw', AF_INET, SOCK_RAW, 6), ('tcp', AF_INET, SOCK_STREAM, 6), ('udp', AF_INET, SOCK_DGRAM, 0),
        ('icmp', AF_INET, SOCK_RAW, 1), ('ping', AF_INET, SOCK_DGRAM, 1)]:
    try: socket(*kind); print(name, end=' ')
    except PermissionError: pass
END",
    );
    for (name, flag, more) in [("plain", "", "packet old raw "), ("sealed", "--seal", "")] {
        project.run(&format!("run tasks -a oracle --name {name} {flag}")).expect(0);
        let opened = &project.json(&format!("show {name}/1"), 0)["agent_output"];
        assert_eq!(*opened, format!("{more}tcp udp icmp ping "));
    }
}

#[test]
fn a_service_that_never_gets_ready_is_a_fault_that_quotes_it() {
    let Some(project) = Project::new().with_debian() else { return };
    let compose = format!(
        "services:\n  db: {{ image: '{DEBIAN}', command: [sh, -c, 'echo no disk; exit 3'] }}"
    );
    project.task("dies").dockerfile("").file("environment/docker-compose.yaml", compose);
    let check = "command = 'echo not yet; false', interval_sec = 0.1, retries = 2";
    project.task("unwell").set(&format!("environment.healthcheck = {{ {check} }}"));
    let run = project.json("run tasks -a oracle -r 0", 3);
    let faults = run["trials"].as_array().unwrap().iter().map(|it| format!("{}\n", it["fault"]));
    assert_snapshot!(faults.collect::<String>(), @r#"
    {"cause":"service","hint":null,"message":"service `db`: `sh` exited with 3\nno disk","place":null}
    {"cause":"service","hint":null,"message":"the health check `bash -c echo not yet; false` kept failing for 0.2 s\nnot yet","place":null}
    "#);
}

#[test]
fn a_mount_is_locked_and_shows_nothing_private() {
    let project = Project::new();
    project.write("tools/version", "1").task("plain");
    project.run("run tasks -a oracle --mount .:/opt/all").expect(2).says("would show agents");
    project
        .run("run tasks -a oracle --mount tools:/tests/x")
        .expect(2)
        .says("an absolute path outside");
    project.run("run tasks -a oracle --mount tools:/opt/tools --name r").expect(0);
    project.write("tools/version", "1.1");
    project.run("regrade r").expect(2).says("has changed since it was locked");
}
