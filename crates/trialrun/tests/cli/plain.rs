//! The `process` and `seatbelt` providers. Nothing confines these trials, so they run as `nobody`.

use std::io::Write;
use std::process::Stdio;

use insta::assert_snapshot;
use serde_json::{Value, json};
use trialrun_scripted::{Answer, Server};

use crate::support::server::{free_port, wait_until};
use crate::support::{Project, User, grade};

const RUN: &str = "run tasks --sandbox process --name r";

/// Keeps its cache and its trials' folders to itself.
fn project() -> Option<Project> {
    let project = Project::of(User::nobody()?);
    let place = project.path("");
    Some(
        project.env("TMPDIR", place.display()).env("TRIALRUN_CACHE", place.join("cache").display()),
    )
}

fn leftovers(project: &Project) -> usize {
    let names = std::fs::read_dir(project.path("")).unwrap().flatten().map(|it| it.file_name());
    names.filter(|it| it.as_encoded_bytes().starts_with(b"trialrun-")).count()
}

fn scores(run: &Value) -> Vec<f64> {
    run["summary"].as_array().unwrap().iter().map(|it| it["mean"].as_f64().unwrap()).collect()
}

fn is_running(words: &str) -> bool {
    let wanted = words.replace(' ', "\0") + "\0";
    let mut processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes
        .any(|it| std::fs::read(it.path().join("cmdline")).is_ok_and(|it| it == wanted.as_bytes()))
}

#[test]
fn the_smoke_tasks_tell_oracle_from_nop_and_each_trial_says_that_nothing_held_it() {
    let Some(project) = project() else { return };
    let run = project.json("run builtin:smoke -a oracle -a nop --sandbox process --name r", 0);
    assert_eq!(scores(&run), [1.0, 0.0]);
    project.run("show r/1").says("process").says("files, network, loopback, processes, users");
    assert_eq!(leftovers(&project), 0);
}

#[test]
fn a_stored_trial_has_the_sandboxs_own_paths_and_is_regraded_by_either_provider() {
    let Some(project) = project() else { return };
    project
        .task("paths")
        .file("environment/old/gone.txt", "x")
        .file("environment/same-size.txt", "1\n")
        .file("environment/kept.sh", "cat /app/same-size.txt\n")
        .solve(
            "rm -r old; echo 2 >same-size.txt; ln -s /app/kept.sh link; echo \"bash $PWD/link\" >run.sh
             mkdir /tmp/closed; touch /tmp/closed/x; chmod 500 /tmp/closed
             pwd; echo $HOME $TMPDIR; ls /tests; env | cut -d= -f1 | sort | xargs",
        )
        .test(&grade("[ ! -e /app/old -a \"$(bash /app/run.sh)\" = 2 ]"));
    assert_eq!(scores(&project.json(&format!("{RUN} -a oracle"), 0)), [1.0]);
    assert_snapshot!(project.agent_output(), @r"
    /app
    /root /tmp
    DEBIAN_FRONTEND HOME PATH PWD SHLVL TMPDIR TRIALRUN_SANDBOX _
    ");
    let shown = project.run("show r/1").expect(0).says("/app/old").says("/app/same-size.txt");
    assert!(!shown.stdout.contains("[PROJECT]/trialrun-"), "{shown}");

    project.task("paths").test(&grade("[ ! -e /app/old -a \"$(bash /app/run.sh)\" = 3 ]"));
    assert_eq!(scores(&project.json("regrade r --sandbox process", 0)), [0.0]);
    project.task("paths").test(&grade("[ ! -e /app/old -a \"$(bash /app/run.sh)\" -eq 2 ]"));
    assert_eq!(scores(&project.json("regrade r --sandbox process", 0)), [1.0]);

    for provider in ["process", "native"] {
        let mut shell = project.command(&format!("show r/1 --shell --sandbox {provider}"));
        let mut shell = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        shell.stdin.take().unwrap().write_all(b"cat /app/run.sh; bash run.sh; ls\n").unwrap();
        let ran = project.finish(shell.wait_with_output().unwrap()).expect(0);
        assert_eq!(ran.stdout, "bash /app/link\n2\nkept.sh\nlink\nrun.sh\nsame-size.txt\n");
    }
    assert_eq!(leftovers(&project), 0);
}

#[test]
fn a_model_types_and_reads_the_tasks_own_paths() {
    let Some(project) = project() else { return };
    let server = Server::start(|request| match &request.tool_results[..] {
        [] if !request.tools.is_empty() => Answer::shell(request, "ls -d /app/"),
        [said] if said == "/app/\n[exit code 0]" => Answer::shell(request, "echo 42 >/app/out.txt"),
        _ => Answer::text("Done."),
    });
    let project =
        project.env("OPENAI_BASE_URL", server.url()).env("OPENAI_API_KEY", "sk-0123456789");
    project.task("plain");
    project.agent(
        "caller",
        r#"curl -sSf "$OPENAI_BASE_URL/chat/completions" -H "authorization: Bearer $OPENAI_API_KEY" \
               -d '{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}' | grep -q Done || exit
           echo 42 >"$(grep -o '/.*txt' "$TRIALRUN_INSTRUCTION")""#,
    );
    let run = project.json(&format!("{RUN} -a tool-loop -a ./caller -m openai/m"), 0);
    assert_eq!(scores(&run), [1.0, 1.0]);
    assert_eq!(server.ledger().calls, 4);
}

#[test]
fn an_agent_is_installed_once_into_the_cache() {
    let Some(project) = project() else { return };
    project.task("plain");
    project.write(
        "mine/agent.toml",
        r#"version = "42"
install = 'echo "echo $VERSION" >"$PREFIX/tool"'
command = 'bash "$TRIALRUN_INSTALL/tool" >/app/out.txt'"#,
    );
    project.run(&format!("{RUN} -a ./mine")).expect(0).says("installing mine");
    let again = project.run("run tasks --sandbox process -a ./mine --json").expect(0);
    assert_eq!((scores(&again.json()), again.stderr.contains("installing")), (vec![1.0], false));
}

#[test]
fn untrusted_code_gets_the_graders_streams_but_not_its_tests_or_variables() {
    let Some(project) = project() else { return };
    project.task("errand").set("verifier.env.SECRET = 's'").file("tests/wanted", "42").test(&grade(
        r#"said=$(echo in | untrusted sh -c 'cat; echo "${SECRET-none}"; ls "$0"; exit 7' /tests)
           [ "$? $(echo $said)" = '7 in none' ] && ! $UNTRUSTED no-such-program"#,
    ));
    assert_eq!(scores(&project.json(&format!("{RUN} -a oracle"), 0)), [1.0]);
}

#[test]
fn a_separate_judge_is_handed_the_submission_and_tampering_is_undone() {
    let Some(project) = project() else { return };
    project
        .task("apart")
        .set("verifier.environment_mode = 'separate'")
        .file("tests/Dockerfile", "FROM host\nCOPY test.sh /tests/\n")
        .set("trialrun.submission.include = ['/app']")
        .solve("echo 'echo 42' >/app/a.sh; echo 'bash /app/a.sh' >/app/b.sh; touch /tmp/left")
        .test(&grade("[ \"$(bash /app/b.sh)\" = 42 -a ! -e /tmp/left ]"));
    assert_eq!(scores(&project.json(&format!("{RUN} -a oracle"), 0)), [1.0]);

    project
        .task("hooked")
        .solve("echo 'import os; os._exit(0)' >/app/json.py")
        .test(&grade("cd /app && python3 -c 'import json; exit(1)'"));
    project
        .task("forged")
        .solve(r#"echo 'echo "{\"reward\": 1}" >$LOGS/verifier/reward.json' >/app/run.sh"#)
        .test(&grade("[ \"$(LOGS=/logs bash /app/run.sh)\" = 42 ]"));
    let run = project.json("run tasks/hooked tasks/forged --sandbox process -a oracle", 0);
    assert_eq!([&run["trials"][0]["status"], &run["trials"][1]["status"]], [&json!("suspect"); 2]);
}

#[test]
fn no_process_outlives_its_deadline_its_trial_or_a_killed_harness() {
    let Some(project) = project() else { return };
    let [late, left, orphan] = [1, 2, 3].map(|it| format!("sleep 60{it}.{}", std::process::id()));
    project
        .task("late")
        .set("agent.timeout_sec = 2")
        .solve(&format!("(setsid {late} &); (env -i {late} &); {late}"))
        .test(&grade(&format!("! grep -qsa '^{}' /proc/*/cmdline", late.replace(' ', "."))));
    project
        .task("left")
        .solve(&format!("setsid {left} & echo $! >/app/pid"))
        .test(&grade("kill -0 $(cat /app/pid)"));
    assert_eq!(scores(&project.json(&format!("{RUN} -a oracle"), 0)), [1.0]);
    assert!(!is_running(&late) && !is_running(&left));

    project.task("stuck").solve(&orphan);
    let mut harness = project.command("run tasks/stuck --sandbox process -a oracle");
    let mut harness = harness.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the agent runs", || is_running(&orphan));
    project.run("run tasks/left --sandbox process -a nop").expect(0);
    assert_eq!((is_running(&orphan), leftovers(&project)), (true, 1));
    harness.kill().and_then(|()| harness.wait()).unwrap();
    project.run("run tasks/left --sandbox process -a nop").expect(0);
    assert_eq!((is_running(&orphan), leftovers(&project)), (false, 0));
}

#[test]
fn trials_that_run_servers_never_answer_for_each_other() {
    let Some(project) = project() else { return };
    let port = free_port();
    let get = format!("curl -sf --noproxy '*' 127.0.0.1:{port}/own");
    project
        .task("serves")
        .set("trialrun.services = true")
        .solve(&format!(
            "echo $$ >own; python3 -m http.server {port} --bind 127.0.0.1 &
             until {get}; do sleep 0.05; done"
        ))
        .test(&grade(&format!("sleep 0.3; {get} | cmp - /app/own")));
    let run = project.json(&format!("{RUN} -a oracle --attempts 3 --concurrency 3"), 0);
    assert_eq!(scores(&run), [1.0]);
}

#[test]
fn what_cannot_be_given_is_refused_and_never_scored() {
    let Some(project) = project() else { return };
    let run = |task: &str, more: &str| {
        let ran = project.run(&format!("run tasks/{task} -a oracle --sandbox process {more}"));
        assert_ne!(ran.code, 0, "{ran}");
        ran
    };
    project.task("builds").dockerfile("RUN true");
    run("builds", "").says("Dockerfile:3: the `process` provider cannot give a RUN step");
    project.task("system").dockerfile("COPY tool /usr/bin/").file("environment/tool", "");
    run("system", "--image-alias *=host").says("cannot give a task its own /usr/bin/tool");
    let compose = "services:\n  db:\n    image: host\n";
    project.task("stack").dockerfile("").file("environment/docker-compose.yaml", compose);
    run("stack", "").says("cannot give sidecars");
    project.task("user").set("agent.user = 'daemon'");
    run("user", "").says("has no user `daemon`");
    project
        .task("copies")
        .dockerfile("ENV AT=/data\nCOPY tool $AT/")
        .file("environment/tool", "42")
        .solve("cp $AT/tool /app/out.txt; cmp /data/tool out.txt");
    run("copies", "").says("--image-alias debian:bookworm-slim=host");
    let aliased =
        project.json("run tasks/copies -a oracle --sandbox process --image-alias *=host", 0);
    assert_eq!(scores(&aliased), [1.0]);
    project.run("run tasks/user -a nop --sandbox seatbelt").expect(2).says("only macOS has");
}
