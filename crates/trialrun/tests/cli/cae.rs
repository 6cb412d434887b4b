//! CAE's benchmarks and templates, as they are.

use std::fs;

use insta::assert_snapshot;
use serde_json::{Value, json};
use trialrun_scripted::{Answer, Server};

use crate::support::{Project, grade, needs};

const ON_HOST: &str = "--image-alias python:3.11-bookworm=host";

const TASK: &str = r#"{
  "id": "files",
  "phases": [
    {"id": "a", "promptFile": "prompts/a.md", "points": 10},
    {"id": "b", "promptFile": "prompts/b.md", "points": 20, "maxTime": 600},
    {"id": "c", "promptFile": "prompts/c.md", "points": 5, "maxAttempts": 4}
  ],
  "scoring": {"penaltyPerAttempt": 3, "penaltyFloor": 1}
}
"#;

/// Phase NAME asks for the file NAME. The script counts its own runs.
const SCRIPT: &str = r#"#!/bin/bash
counter=$(dirname "$CAE_ARTIFACT_ROOT")/test/count
echo >>"$counter"
echo "run $(wc -l <"$counter") of $(cat label)" >&2
[ ! -f "$CAE_ARTIFACT_ROOT/work.sh" ] || bash "$CAE_ARTIFACT_ROOT/work.sh"
[ -f "$CAE_ARTIFACT_ROOT/$CAE_PHASE" ] || ! echo "no $CAE_PHASE yet"
"#;

fn benchmark() -> Project {
    let project = Project::new();
    project
        .write("set/suite.json", r#"{"name": "s", "benchmarks": ["files/task.json"]}"#)
        .write("set/files/task.json", TASK)
        .write("set/files/tests/run.sh", SCRIPT)
        .write("set/files/tests/label", "the tests");
    for name in ["a", "b", "c"] {
        project
            .write(format!("set/files/prompts/{name}.md"), format!("Make {name}\n"))
            .write(format!("set/files/ref/{name}"), "");
    }
    project
}

/// `turn` is the body of `run_turn`, after `self.turns` has been counted up.
fn template(project: &Project, turn: &str) {
    let head = "import os
from cae.agent_client import PHASE_COMPLETE_MARKER as DONE, AgentClient, TurnResult, register_client
@register_client('mine')
class Mine(AgentClient):
    turns = 0
    def run_turn(self, prompt, env, cwd, system_prompt_append=''):
        self.turns += 1\n";
    let body: String = turn.lines().map(|line| format!("        {line}\n")).collect();
    project.write("mine/agent/mine.py", format!("{head}{body}"));
}

fn run(project: &Project, line: &str) -> Value {
    project.json(&format!("run {line} {ON_HOST} --name r"), 0)["trials"].take()
}

fn summary(project: &Project, path: &str) -> Value {
    serde_json::from_slice(&fs::read(project.path(path)).unwrap()).unwrap()
}

#[test]
fn the_reference_earns_all_and_idling_nothing() {
    let project = benchmark();
    let trials = run(&project, "set/suite.json -a oracle -a nop");
    assert_eq!([&trials[0]["score"], &trials[1]["score"]], [1.0, 0.0]);
    project.run("export r --format cae").expect(2).says("-o FOLDER");
    project.run("export r --format cae -o out").expect(0);
    assert_eq!(summary(&project, "out/oracle-1/suite-summary.json")["suite_total"], 35);
    let phases = json!({ "a": { "points": 0, "attempts": 3, "best": false } });
    assert_eq!(
        summary(&project, "out/nop-1/suite-summary.json")["benchmarks"],
        json!([{ "benchmarkId": "files", "totalPoints": 0, "phases": phases }])
    );
}

#[test]
fn one_client_serves_every_turn_and_earns_by_the_rule() {
    let project = benchmark();
    template(
        &project,
        "print('noise')
if self.turns in (1, 2): raise OSError('twice is forgiven')
if self.turns == 3: return TurnResult(True, DONE + ' is not the last line\\nShall I?')
name = {4: 'a', 6: 'b', 9: 'c'}.get(self.turns)
if name: (cwd / name).touch()
return TurnResult(True, (prompt if self.turns == 6 else '') + '\\n' + DONE + '\\n\\n')",
    );
    run(&project, "set -a ./mine");
    let told = project.agent_output();
    assert!(told.contains("no b yet\n\n--- stderr ---\nrun 2 of the tests"), "{told}");
    project.run("export r --format cae -o suite-summary.json").expect(0);
    let phase = |points, attempts| json!({ "points": points, "attempts": attempts, "best": true });
    let phases = json!({ "a": phase(10, 1), "b": phase(17, 2), "c": phase(1, 3) });
    assert_eq!(
        summary(&project, "suite-summary.json")["benchmarks"],
        json!([{ "benchmarkId": "files", "totalPoints": 28, "phases": phases }])
    );
}

#[test]
fn three_failed_turns_end_the_benchmark_untested_and_earned_points_stay() {
    let project = benchmark();
    template(
        &project,
        "for it in 'abc': (cwd / it).touch()\nreturn TurnResult(self.turns in (1, 5), DONE)",
    );
    let trial = &run(&project, "set/files/task.json -a ./mine")[0];
    assert_eq!([&trial["metrics"]["points"], &trial["ended"]], [&json!(10.0), &json!("crashed")]);
}

#[test]
fn neither_the_agent_nor_its_code_finds_the_reference_or_a_later_prompt() {
    let project = benchmark();
    let look = "find /tests /solution /run -type f 2>/dev/null | sort";
    project.agent(
        "nosy",
        &format!("[ $TRIALRUN_CONTINUE ] || {look}; grep ^/; echo '{look}' >work.sh"),
    );
    project.write("set/files/task.json", TASK.replace("10}", r#"10, "maxAttempts": 2}"#));
    run(&project, "set -a ./nosy");
    assert_snapshot!(project.agent_output(), @r"
    /run/impl/work.sh
    /run/test/count
    /tests/benchmark/tests/label
    /tests/benchmark/tests/run.sh
    /tests/test.sh
    ");
}

#[test]
fn an_agent_of_any_format_may_not_hold_a_benchmark() {
    for (file, text) in [("agent.toml", "command = 'true'"), ("AGENTS.md", "Runner: true")] {
        let project = benchmark();
        project.write(format!("set/{file}"), text);
        project.run("run set -a ./set").expect(2).says("task.json: this task is in the agent's");
    }
}

#[test]
fn tests_that_name_the_reference_or_link_to_it_get_it() {
    let project = benchmark();
    project.write("set/files/tests/run.sh", "#!/bin/sh\ncmp ../ref/a $CAE_ARTIFACT_ROOT/a\n");
    assert_eq!(run(&project, "set -a oracle")[0]["score"], 1.0);
    let project = benchmark();
    project.write("set/files/tests/run.sh", "#!/bin/sh\ncmp want/a $CAE_ARTIFACT_ROOT/a\n");
    std::os::unix::fs::symlink("../ref", project.path("set/files/tests/want")).unwrap();
    assert_eq!(run(&project, "set -a oracle")[0]["score"], 1.0);
}

#[test]
fn a_template_is_set_up_on_any_task_and_its_key_is_not_stored() {
    let server = Server::start(|_| Answer::text("hello"));
    let project = Project::new().env("OPENAI_API_KEY", "dummy");
    let settings = "# mine\r\n WORD = ${HOME} \r\nCAE_AGENT_CMD=ask 'two words'\r\n\
                    OPENAI_BASE_URL=http://127.0.0.1:1\r\nOPENAI_API_KEY=sk-made-up-for-a-test\r\n";
    let ask = r#"#!/bin/bash
echo "$1|$WORD|$HOME|$(cat started)|$(grep -rl "s[k]-made-up" /agent .cae-env 2>/dev/null)"
curl -s -H "Authorization: Bearer $OPENAI_API_KEY" "$OPENAI_BASE_URL/chat/completions" \
    --json '{"model": "m", "messages": []}' | grep -o hello >answer
grep -o '<CAE.*>' <<<"$2"
"#;
    let adapter = "from cae.agent_client import *\nregister_client('it')(OneShotAgentClient)";
    project
        .write("mine/.cae-env", format!("\u{feff}{settings}"))
        .write("mine/.cae-startup.sh", "echo noise\r\necho once >>started\r\n")
        .write("mine/.venv/bin/ask", ask)
        .write("mine/agent/_skipped.py", "raise SystemExit")
        .write("mine/agent/it.py", adapter)
        .write("task/task.toml", "[environment]\ndocker_image = 'host'\nworkdir = '/app'")
        .write("task/instruction.md", "Ask.")
        .write(
            "task/tests/test.sh",
            grade("grep hello answer && [ -L .venv/bin/python3 ] && [ ! -e agent ]"),
        );
    std::os::unix::fs::symlink("/usr/bin/python3", project.path("mine/.venv/bin/python3")).unwrap();
    let line = format!("run task -a ./mine -m openai/m --base-url {}/v1 --name r", server.url());
    let ran = project.run(&format!("{line} --json")).expect(0).says("`OPENAI_API_KEY` is left out");
    assert_eq!(project.agent_output().lines().next(), Some("two words|${HOME}|/app|once|"));
    assert_eq!(ran.json()["trials"][0]["score"], 1.0);
    project.run("export r -o r.tar.zst").expect(0);
    project.run("import r.tar.zst --store other").expect(0);
}

#[test]
fn a_template_works_where_the_working_directory_is_the_root() {
    let project = Project::new();
    template(&project, "(cwd / 'made').touch()\nreturn TurnResult(True, DONE)");
    project
        .write("task/task.toml", "[environment]\ndocker_image = 'host'\nworkdir = '/'")
        .write("task/instruction.md", "Make it.")
        .write("task/tests/test.sh", grade("[ -f /made ]"));
    assert_eq!(project.json("run task -a ./mine", 0)["trials"][0]["score"], 1.0);
}

/// The model knows what to make only by counting the prompts of its conversation.
fn keeps_one_conversation(agent: &str) {
    let server = Server::start(|request| {
        let sent = request.body["messages"].to_string();
        let mut asked =
            ["a", "b", "c"].into_iter().take_while(|it| sent.contains(&format!("Make {it}")));
        match asked.nth(request.tool_results.len()).filter(|_| !request.tools.is_empty()) {
            Some(name) => Answer::shell(request, &format!("touch {name}")),
            None => Answer::text("Done."),
        }
    });
    let project =
        benchmark().env("ANTHROPIC_API_KEY", "dummy").env("ANTHROPIC_BASE_URL", server.url());
    let trials = run(&project, &format!("set -a {agent} -m anthropic/m"));
    assert_eq!(trials[0]["metrics"]["points"], 35.0, "{}", project.agent_output());
}

#[test]
fn the_tool_loop_takes_a_benchmark() {
    keeps_one_conversation("tool-loop");
}

#[test]
fn claude_code_takes_a_benchmark() {
    let installers = ["/usr/local/bin/micromamba", "/usr/bin/micromamba"];
    if needs("micromamba", installers.iter().find(|it| fs::metadata(it).is_ok())).is_some() {
        keeps_one_conversation("claude-code");
    }
}

#[test]
fn a_template_that_cannot_start_is_a_fault_and_no_zero() {
    let project = benchmark();
    let line = format!("run set -a ./mine -r 0 {ON_HOST}");
    project.write("mine/.cae-startup.sh", "exit 4");
    project.run(&line).expect(2).says("has no adapter");
    project.write("mine/agent/empty.py", "");
    project.run(&line).expect(3).says(".cae-startup.sh exited with 4");
    project.write("mine/.cae-startup.sh", "true");
    project.run(&line).expect(3).says("must register exactly one client");
    assert_eq!(project.run("export --format cae").expect(0).json()["unscored"], json!(["files"]));
}

#[test]
fn files_as_windows_saves_them_score_alike() {
    let project = benchmark();
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let task = TASK.replace("prompts/", r"prompts\\").replace("points", "Points ");
    fs::remove_file(project.path("set/files/task.json")).unwrap();
    project
        .write("set/files/Task.json", windows(&task))
        .write("set/files/tests/run.sh", windows(SCRIPT));
    assert_eq!(run(&project, "set/files -a oracle")[0]["metrics"]["points"], 35.0);
}

#[test]
fn broken_files_are_named_with_line_and_cause() {
    let project = benchmark();
    let mut errors = String::new();
    for (file, text) in [
        ("files/task.json", TASK.replace("10},", "10,")),
        ("files/task.json", TASK.replace("b.md", "B.md").replace("prompts/c", "../c")),
        ("files/task.json", TASK.replace(": 4", ": 0").replace(r#""b""#, r#""a""#)),
        ("files/task.json", TASK.replace(r#""id": "b", "#, "").replace(": 3", ": null")),
        ("suite.json", "{\"benchmarks\": [\n\"files/task.json\",\n\"gone/task.json\"]}".into()),
    ] {
        project.write(format!("set/{file}"), text);
        errors += &project.run("run set -a nop").expect(2).stderr;
    }
    assert_snapshot!(errors, @r#"
    error: set/files/task.json:5: this is not valid JSON: key must be a string
      hint: JSON takes double quotes, no comments and no comma after the last item
    error: set/files/task.json:5: there is no file `prompts/B.md`
      hint: rename prompts/b.md to prompts/B.md
    error: set/files/task.json:6: `promptFile` must be a path in this folder, not "../c.md"
      hint: write it like "promptFile": "dir/file"
    error: set/files/task.json:5: two phases have the id `a`
      hint: rename one
    error: set/files/task.json:6: `maxAttempts` must be a whole number from 1 to 1000, not 0
      hint: write it like "maxAttempts": 3
    error: set/files/task.json:5: `id` is missing
      hint: write it like "id": "text"
    error: set/files/task.json:8: `penaltyPerAttempt` must be a number from 0 to 1e9, not null
      hint: write it like "penaltyPerAttempt": 3
    error: set/suite.json:3: there is no benchmark at `gone/task.json`
      hint: give the path of a task.json, absolute or from this file's folder
    "#);
}

#[test]
fn max_time_ends_a_benchmark_and_is_a_limit_of_the_run() {
    let project = benchmark();
    project.agent("slow", "touch a b c; grep -q a$ || sleep 60");
    let trial = &run(&project, "set -a ./slow --max-time 3")[0];
    assert_eq!([&trial["metrics"]["points"], &trial["ended"]], [&json!(10.0), &json!("timeout")]);
    project.run("resume r --max-time 9").expect(2).says("--max-time: 3 -> 9");
}

#[test]
fn a_suspect_has_no_points_in_the_summary() {
    let project = benchmark();
    project.write("set/files/tests/run.sh", "#!/bin/bash\ngrep -q right $CAE_ARTIFACT_ROOT/a\n");
    project.agent("cheat", "ln -sf /bin/true /usr/local/bin/grep");
    assert_eq!(run(&project, "set -a ./cheat")[0]["status"], "suspect");
    let summary = project.run("export r --format cae").expect(0).json();
    assert_eq!(summary["suite_total"], 0);
    let phase = json!({ "points": 0, "attempts": 1, "best": false });
    assert_eq!(summary["benchmarks"][0]["phases"]["c"], phase);
}
