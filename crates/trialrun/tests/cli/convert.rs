use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::support::Project;

fn rewards(project: &Project, tasks: &str) -> BTreeMap<String, Value> {
    rewards_of(project, &format!("{tasks} -a oracle -a nop"))
}

/// By task and agent.
fn rewards_of(project: &Project, arguments: &str) -> BTreeMap<String, Value> {
    let report = project.json(&format!("run {arguments}"), 0);
    let entry = |it: &Value| {
        (format!("{} {}", it["task"], it["agent"]), json!([it["score"], it["metrics"]]))
    };
    report["trials"].as_array().unwrap().iter().map(entry).collect()
}

/// The names of the tasks whose digests have changed.
fn convert(project: &Project, tasks: &str) -> Vec<String> {
    let report = project.json(&format!("convert {tasks} -o out"), 0);
    let changed =
        report["written"].as_array().unwrap().iter().filter(|it| it["new_digests"] != json!([]));
    changed.map(|it| it["task"].as_str().unwrap().into()).collect()
}

#[test]
fn converted_tasks_get_the_same_rewards() {
    let project = Project::new();
    crate::steps::two_steps(&project, "");
    project.task("again").set("trialrun.attempts = 2");
    convert(&project, "builtin:smoke tasks");
    let before = rewards(&project, "builtin:smoke tasks");
    assert_eq!(before["\"two\" \"oracle\""], json!([1.0, {"points": 40.0, "reward": 1.0}]));
    assert_eq!(rewards(&project, "out"), before);
}

#[test]
fn harbors_tasks_keep_their_digests() {
    let project = Project::new();
    crate::harbor::write_tasks(&project);
    assert_eq!(convert(&project, "tasks"), [""; 0]);
}

#[test]
fn services_keep_their_settings() {
    let project = Project::new();
    let compose = r#"
services:
  main: { networks: [front], volumes: ["./both:/both", "data:/data"], entrypoint: [] }
  db:
    image: postgres
    command: sh -c 'echo $$HOME'
    tty: true
    environment: { KEY: "${KEY:-none}", PRICE: 5$$ }
    networks: { back: { aliases: [pg] } }
    volumes: ["./both:/both", "data:/data:ro", "${HOST_ARTIFACTS_PATH}:/out"]
    mem_limit: 64m
    healthcheck: { disable: true }
networks: { front: {}, back: { internal: true } }
volumes: { data: {} }
"#;
    (project.task("shop").set("environment.network_mode = 'public'"))
        .file("environment/docker-compose.yaml", compose)
        .file("environment/both/file", "");
    assert_eq!(convert(&project, "tasks"), [""; 0]);
}

#[test]
fn a_printed_score_is_read_and_written() {
    let project = Project::new();
    let printed = r#"[trialrun.printed]
        metric = "reward"
        needs_model = false
        form.after = "SCORE"
        curve = { axis = "linear", points = [[0, 0], [168, 1]] }"#;
    project.task("loud").set(printed).test("echo SCORE $(cat out.txt)");
    assert_eq!(convert(&project, "tasks"), [""; 0]);
    assert_eq!(rewards(&project, "out")["\"loud\" \"oracle\""][0], 0.25);
    project.task("loud").set(&printed.replace("168", "0"));
    project.run("show tasks/loud").expect(2).says("these points give no scale");
}

#[test]
fn every_kind_of_build_step_is_written_back() {
    let project = Project::new();
    let steps = r#"
ARG A="b c"
ENV OLD form with spaces
ENV X=1 Y="two words"
RUN --mount=type=cache,target=/c --mount=type=tmpfs,target=/t --network=none echo $X
RUN --mount=type=secret,id=key,env=KEY --mount=from=debian:trixie,target=/other ["true"]
RUN <<EOF
echo END
echo two
EOF
RUN <<EOF
#!/usr/bin/env python3
print(1)
EOF
RUN cat <<A >/a
it's $X
A
COPY <<'one' <<two /etc/
"$HOME"
one
"$X" isn't
two
COPY --chown=1:2 --chmod=640 ["a b.txt", "/c d/"]
ENTRYPOINT ["/init"]
HEALTHCHECK --interval=300ms CMD true
FROM debian:bookworm-slim AS middle
COPY --from=0 /a /a
SHELL ["/bin/bash", "-c"]
FROM middle
CMD sleep 1
ENTRYPOINT exec "$@"
VOLUME /data
USER 1000:1000
"#;
    (project.task("steps").dockerfile(steps).file("environment/a b.txt", ""))
        .file("environment/.dockerignore", "Dockerfile\n");
    assert_eq!(convert(&project, "tasks"), [""; 0]);
    let written = fs::read_to_string(project.path("out/steps/environment/Dockerfile")).unwrap();
    assert!(written.contains("HEALTHCHECK --interval=0.3s --timeout=30s --retries=3"), "{written}");
    assert!(written.contains("COPY --from=stage-1 /a /a"), "{written}");
}

#[test]
fn checks_become_a_script_that_grades_alike_or_a_reason() {
    let project = Project::new();
    let checks = r#"trialrun.checks = [
        { name = "it's \"42\"", file = "out.txt", equals = "42", weight = 3 },
        { name = "never", run = "test -e 'no such'" },
        { name = "empty", run = "test ! -e out.txt", weight = 4 },
    ]"#;
    project.task("plain").set(checks).solve(r"printf '\xef\xbb\xbf 42\r\n' >out.txt");
    project.task("units").set("trialrun.checks = [{ file = 'out.txt', number = '42 N' }]");
    for name in ["plain", "units"] {
        fs::remove_dir_all(project.path(format!("tasks/{name}/tests"))).unwrap();
    }
    insta::assert_snapshot!(project.run("convert tasks -o out"), @r"
    exit 0
    --- stdout
    Wrote out/plain, with a new digest for its judge
    Wrote out/units, with the same digests
      not for Harbor: only trialrun grades a `number` check
    --- stderr
    ");
    let mut settings: toml::Table =
        fs::read_to_string(project.path("out/plain/task.toml")).unwrap().parse().unwrap();
    settings.remove("trialrun").unwrap();
    project.write("out/plain/task.toml", settings.to_string());
    let scripted = rewards(&project, "out/plain");
    assert_eq!(scripted["\"plain\" \"oracle\""][0], 0.375);
    assert_eq!(scripted, rewards(&project, "tasks/plain"));
}

#[test]
fn nothing_is_overwritten_and_a_name_is_one_folder() {
    let project = Project::new();
    project.task("one").set("task.name = 'org/one'");
    project.task("two");
    project.write("out/two/mine.txt", "kept");
    project
        .run("convert tasks -o out")
        .expect(2)
        .says("Wrote out/org-one")
        .says("out/two exists already");
    assert_eq!(project.json("convert tasks -o out", 2)["errors"].as_array().unwrap().len(), 2);
    let names = |folder| fs::read_dir(project.path(folder)).unwrap().count();
    assert_eq!((names("out"), names("out/two")), (2, 1));
    assert_eq!(project.json("show out/org-one", 0)["task"]["name"], "org/one");
}

#[test]
fn a_held_out_task_takes_reveal_and_stays_held_out() {
    let project = Project::new();
    project.task("secret").set("visibility = 'holdout'");
    project.run("convert tasks -o out").expect(2).says("--reveal");
    assert!(!project.path("out").exists());
    project.run("convert tasks -o out --reveal").expect(0);
    project.run("show out/secret --store other").expect(0).says("This task is held out");
    project.run("list holdout").expect(0).says("secret");
}

#[test]
fn other_formats_get_the_same_rewards() {
    let project = Project::new();
    let cae = r#"{"id": "cae", "scoring": {"penaltyPerAttempt": 3}, "phases": [
        {"id": "given", "promptFile": "a.md", "points": 10},
        {"id": "never", "promptFile": "a.md", "points": 30, "maxAttempts": 2}]}"#;
    let page = "# Page\n\n## Task\nAnswer.\n\n## Sandbox\nFixture Dir: start\nVerify Command: sh verify.sh\n";
    let bundle = r#"bench "bundle" {
        schema = "a3s-bench/task/v1"
        version = "1.0.0"
        name = "A bundle"
        category = "Samples"
        work { image { ref = "example.invalid/work:1" } }
        judge { asset = "private/judge" solution_timeout_sec = 60 }
        metric "error" { role = "primary" min = 0 max = 8 direction = "minimize" }
    }"#;
    let judge = r#"from pathlib import Path
def evaluate(request):
    given = Path(request["submission_root"], "given")
    expected = int(Path(request["hidden_bundle_root"], "expected").read_text())
    error = expected - int(given.read_text()) if given.exists() else 8
    return {"schema": "bench.judge.result.v1", "solution_verdict": "valid", "metrics": {"error": str(error)}}
"#;
    let asset = "version = \"a3s.asset.v1\"\ncategory = \"agent\"\nsource { entrypoint = \"judge.py:evaluate\" }\n";
    for (path, text) in [
        ("cae/task.json", cae),
        ("cae/a.md", "Answer.\n"),
        ("cae/tests/run.sh", "#!/bin/bash\ntest -e \"$CAE_ARTIFACT_ROOT/$CAE_PHASE\"\n"),
        ("suite/benchmark.md", "# Suite\n"),
        ("suite/tasks/page.md", page),
        ("suite/start/seed", "40\n"),
        ("suite/start/verify.sh", "grep -q 40 given\n"),
        ("bundle/task.acl", bundle),
        ("bundle/public/prompt.md", "Answer.\n"),
        ("bundle/public/workspace/seed", "40\n"),
        ("bundle/private/bundle/expected", "42"),
        ("bundle/private/judge/.a3s/asset.acl", asset),
        ("bundle/private/judge/judge.py", judge),
    ] {
        project.write(format!("theirs/{path}"), text);
    }
    project.agent("copier", "cat seed >given || true");
    convert(&project, "theirs");
    let run =
        |tasks| rewards_of(&project, &format!("{tasks} -a ./copier -a nop --image-alias *=host"));
    let before = run("theirs");
    let scores = Vec::from_iter(before.values().map(|it| &it[0]));
    assert_eq!(json!(scores), json!([0.75, 0.0, 0.25, 0.0, 1.0, 0.0]), "{before:?}");
    assert_eq!(run("out"), before);
}
