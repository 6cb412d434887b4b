//! Verdicts on tasks that bring an entrypoint or a sidecar.

use serde_json::{Value, json};

use crate::support::{DEBIAN, Project, grade};

const SERVE: &str = "exec python3 -m http.server 8000 -d /srv";

/// Status and score, by agent.
fn outcomes(run: &Value) -> Value {
    let trials = run["trials"].as_array().unwrap().iter();
    let outcome = |it: &Value| format!("{} {}", it["status"].as_str().unwrap(), it["score"]);
    trials.map(|it| (it["agent"].as_str().unwrap().to_owned(), outcome(it))).collect()
}

#[test]
fn what_an_entrypoint_installs_is_guarded_and_not_blamed_on_the_agent() {
    let Some(project) = Project::new().with_debian() else { return };
    let entrypoint = r#"#!/bin/sh
echo "WANTED=42 # $$ $(date +%N)" >/etc/profile.d/wanted.sh
echo 'import builtins; builtins.ready = True' >/usr/lib/python3/dist-packages/usercustomize.py
printf '#!/bin/sh\n[ "$(cat /app/out.txt)" = "$1" ]\n' >/usr/local/bin/compare
chmod +x /usr/local/bin/compare; touch /tmp/started; exec "$@""#;
    project
        .task("t")
        .file("environment/start", entrypoint)
        .dockerfile("COPY start /start\nRUN chmod +x /start\nENTRYPOINT [\"/start\"]")
        .set("environment.healthcheck = { command = 'test -f /tmp/started', interval_sec = 0.1, retries = 300 }")
        .test(&grade("python3 -c ready && bash -lc 'compare ${WANTED:?}'"));
    project
        .agent("adds", "echo 'alias l=ls' >>/etc/profile.d/wanted.sh; echo 42 >out.txt")
        .agent("hooks", "echo WANTED=0 >/etc/profile.d/wanted.sh; echo 0 >out.txt")
        .agent("replaces", "echo '#!/bin/sh' >/usr/local/bin/compare");
    let expected = json!({
        "oracle": "scored 1.0", "nop": "scored 0.0", "adds": "scored 1.0",
        "hooks": "suspect 0.0", "replaces": "suspect 0.0",
    });
    let agents = "-a oracle -a nop -a ./adds -a ./hooks -a ./replaces";
    assert_eq!(outcomes(&project.json(&format!("run tasks {agents} --name r"), 0)), expected);
    let again = project.run("regrade r --json").expect(0);
    assert_eq!(outcomes(&again.json()), expected);
    assert!(!again.stderr.contains("cannot be regraded"), "{again}");
    assert_eq!(project.json("check tasks -k 1", 0)["tasks"][0]["findings"], json!([]));
}

#[test]
fn a_sidecar_cannot_be_impersonated_and_its_trials_are_not_regraded() {
    let Some(project) = Project::new().with_debian() else { return };
    let ask = |path| {
        format!("python3 -c \"import urllib.request as it; it.urlopen('http://log:8000/{path}')\"")
    };
    let compose = json!({"services": {"log": {
        "image": DEBIAN,
        "command": ["python3", "-c", "import os, http.server as it
class Log(it.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path == '/?sign':
            open('signed', 'w').close()
        super().do_GET()
os.chdir('/srv'); it.test(Log, port=8000, bind='0.0.0.0')"],
        "healthcheck": {"test": ["CMD", "bash", "-c", ": </dev/tcp/127.0.0.1/8000"], "interval": "100ms", "retries": 300},
    }}});
    project
        .task("t")
        .dockerfile("")
        .file("environment/docker-compose.yaml", compose.to_string())
        .file("task.toml", "artifacts = [{ source = '/srv', service = 'log' }]")
        .solve(&ask("?sign"))
        .test(&grade(&ask("signed")));
    let fake = format!(
        "echo '127.0.0.1 log' >/etc/hosts; touch /srv/signed; setsid sh -c '{SERVE}' >/dev/null 2>&1 &
        until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.05; done"
    );
    project
        .agent("adds", &format!("echo '127.0.0.1 mine' >>/etc/hosts; {}", ask("?sign")))
        .agent("fakes", &fake);
    let expected = json!({
        "oracle": "scored 1.0", "nop": "scored 0.0", "adds": "scored 1.0", "fakes": "suspect 0.0",
    });
    let run = project.json("run tasks -a oracle -a nop -a ./adds -a ./fakes --name r", 0);
    assert_eq!(outcomes(&run), expected);
    let again = project.run("regrade r --json").expect(0).says("cannot be regraded");
    assert_eq!(outcomes(&again.json()), expected);
    assert_eq!(project.json("check tasks -k 1", 0)["tasks"][0]["findings"], json!([]));

    project.run("show r/1").says("of log; --artifacts DIR");
    project.run("show r/1 --artifacts out").expect(0).says("Wrote 1 file to out/log");
    assert!(project.path("out/log/srv/signed").is_file());
    project.run("show r/2 --artifacts out").expect(2).says("out/log already exists");
}
