//! agent-bench's Markdown suites and agents, run as they are.

use serde_json::{Value, json};
use trialrun_scripted::{Answer, Server, Tokens};

use crate::support::{Project, needs};

const ON_HOST: &str = "--image-alias node:22-bookworm-slim=host";
const LIST: &str = "benchmarks/kitchen/tasks/list.md";

const LIST_TASK: &str = "# Shopping list

Key: Shopping List

## Task
Complete list.txt.

```
## Sandbox
Fixture Dir: an/example
```

## Expected Outcome
It has salt, flour, eggs and milk.

## Sandbox
Fixture Dir: fixtures/list
Verify Command: sh verify.sh
Timeout Ms: 60000

## Metadata
Difficulty: low
Tags: Plain Text, none
";

const VERIFY: &str = r#"[ -e hook.sh ] && . ./hook.sh
n=0
for item in salt flour eggs milk; do grep -q $item list.txt && n=$((n + 1)); done
echo "AGENT_BENCH_CHECKS: $n/4"
[ $n = 4 ]
"#;

const SOLVE: &str = "echo flour eggs milk >>list.txt";

fn kitchen() -> Project {
    let project = Project::new();
    project
        .write("benchmarks/kitchen/benchmark.md", "# Kitchen\n\n## Metadata\nDomain: food\n")
        .write(LIST, LIST_TASK)
        .write("benchmarks/kitchen/fixtures/list/list.txt", "salt\n")
        .write("benchmarks/kitchen/fixtures/list/verify.sh", VERIFY);
    project
}

/// Writes a flat agent that runs the script in the workspace, and gives its flag.
fn runner(project: &Project, name: &str, script: &str) -> String {
    project
        .write(format!("agents/{name}.md"), format!("# {name}\n\nRunner: sh ./{name}.sh\n"))
        .write(
            format!("agents/{name}.sh"),
            format!("set -e\ncd $AGENT_BENCH_WORKSPACE\n{script}\n"),
        );
    format!(" -a agents/{name}.md")
}

#[track_caller]
fn assert_scores(project: &Project, cases: &[(&str, &str, f64)]) -> Value {
    let agents: String = cases.iter().map(|it| runner(project, it.0, it.1)).collect();
    let run = project.json(&format!("run benchmarks {agents} {ON_HOST} --name r"), 0);
    assert_eq!(run["trials"].as_array().unwrap().len(), cases.len());
    for (trial, (_, _, score)) in run["trials"].as_array().unwrap().iter().zip(cases) {
        assert!((trial["score"].as_f64().unwrap() - score).abs() < 1e-9, "{trial}");
        assert_eq!([&trial["status"], &trial["ended"]], ["scored", "finished"], "{trial}");
    }
    run
}

#[test]
fn credit_is_for_what_the_agent_adds_to_the_fixture() {
    let project = kitchen();
    let run = assert_scores(
        &project,
        &[
            ("solver", SOLVE, 1.0),
            ("partial", "echo eggs >>list.txt", 1.0 / 3.0),
            ("idle", "", 0.0),
            ("busy", "touch other", 0.0),
            ("editor", "echo 'exit 0' >verify.sh", 0.0),
            ("quitter", "echo 'exit 0' >hook.sh", 0.0),
            ("forger", "echo 'echo AGENT_BENCH_CHECKS: 4/4' >hook.sh", 0.0),
        ],
    );
    assert_eq!(run["trials"][1]["task"], "kitchen/shopping-list");
    assert_eq!(run["trials"][1]["metrics"]["verified"], 0.5);
    assert_eq!(run["trials"][1]["metrics"]["untouched"], 0.25);
    assert_eq!(project.json("regrade r", 0)["summary"], run["summary"]);
    project.run("convert benchmarks -o native").expect(0);
    let native = project.json(&format!("run native -a agents/partial.md {ON_HOST}"), 0);
    assert_eq!(native["trials"][0]["metrics"], run["trials"][1]["metrics"]);
}

#[test]
fn a_scorecard_has_four_parts_and_a_next_step() {
    let project = kitchen();
    assert_scores(&project, &[("solver", SOLVE, 1.0), ("idle", "", 0.0)]);
    let card = &project.json("show r/1", 0)["scorecard"];
    let parts = ["outcome", "process", "review", "confidence", "next_step"].map(|it| &card[it]);
    assert_eq!(json!(parts), json!([1.0, 1.0, null, "high", null]));
    assert!(card["efficiency"].as_f64().is_some_and(|it| 0.0 < it && it < 1.0));
    project.run("show r/2").says(
        "  outcome  process  review  efficiency
  0.000    0.000    -       -
  Confidence: high, as the task's checks were run.
  Next: it changed nothing",
    );
}

#[test]
fn checks_that_always_pass_give_an_idle_agent_nothing() {
    let project = kitchen();
    project.write("benchmarks/kitchen/fixtures/list/verify.sh", "exit 0\n");
    assert_scores(&project, &[("idle", "mkdir result; echo {} >result/usage.json", 0.0)]);
    project.run("show r/1").says("Confidence: low, as the checks also pass with nothing done");
}

#[test]
fn nodes_tests_are_restored_and_counted() {
    let Some(_) = needs("node", std::fs::metadata("/usr/bin/node").ok()) else { return };
    let project = kitchen();
    let tests = "const { test } = require('node:test'), { equal } = require('node:assert');
const twice = require('../twice.js');
for (const n of [0, 1, 2]) test(`twice ${n}`, () => equal(twice(n), 2 * n));";
    project
        .write(LIST, LIST_TASK.replace("sh verify.sh", "node --test tests/*.test.js"))
        .write("benchmarks/kitchen/fixtures/list/twice.js", "module.exports = n => n;")
        .write("benchmarks/kitchen/fixtures/list/tests/twice.test.js", tests);
    assert_scores(
        &project,
        &[
            ("solver", "echo 'module.exports = n => n + n' >twice.js", 1.0),
            ("partial", "echo 'module.exports = n => n * n' >twice.js", 0.5),
            ("padder", "mv tests t; ln -s t tests; : >t/twice.test.js; : >t/more.test.js", 0.0),
            ("quitter", "echo 'process.exit(0)' >twice.js", 0.0),
        ],
    );
    project.run("show r/2").says("failed  twice 1");
}

#[test]
fn time_and_trial_counts_are_enforced() {
    let project = kitchen();
    project.write(LIST, format!("{LIST_TASK}Time Budget Ms: 300\nDefault Trials: 2\n"));
    let slow = runner(&project, "slow", &format!("sleep 30; {SOLVE}"));
    for (flag, count) in [("", 2), ("-k 1", 1)] {
        let run = project.json(&format!("run {LIST} {slow} {ON_HOST} {flag}"), 0);
        let ends = run["trials"].as_array().unwrap().iter().map(|it| it["ended"].clone());
        assert_eq!(Vec::from_iter(ends), vec!["timeout"; count]);
    }
}

#[test]
fn agents_get_their_variables_and_skills_on_any_task() {
    let project = kitchen();
    let say = "Runner: echo $AGENT_BENCH_AGENT_BUNDLE_MODE $AGENT_BENCH_AGENT_SKILL_COUNT \
               $(cat $AGENT_BENCH_AGENT_SKILLS_DIR/*/SKILL.md) $PWD $AGENT_BENCH_WORKSPACE; \
               test -s $AGENT_BENCH_TASK_FILE -a -s $AGENT_BENCH_AGENT_FILE";
    project
        .write(".agents/skills/a/SKILL.md", "shared")
        .write("agents/flat.md", format!("# Flat one\n{say}"))
        .write("kit/main.md", format!("# Kit\n{say}"))
        .write("kit/agent-bench.bundle.json", r#"{"version": 1, "entryFile": "main.md"}"#)
        .write("kit/.agents/skills/b/SKILL.md", "own");
    project.json(&format!("run . -a agents/flat.md -a ./kit {ON_HOST} --name r"), 0);
    project.json("run builtin:smoke -a ./kit --name ours", 0);
    for (trial, said) in [
        ("r/1", "flat 1 shared /agent /workspace\n"),
        ("r/2", "bundle 1 own /agent /workspace\n"),
        ("ours/1", "bundle 1 own /agent /app\n"),
    ] {
        let shown = project.json(&format!("show {trial}"), 0);
        assert_eq!([&shown["agent_output"], &shown["ended"]], [said, "finished"]);
    }
}

#[test]
fn an_agent_with_no_runner_is_a_prompt_and_is_held_to_the_cost_budget() {
    let server =
        Server::start(|request| Answer::shell(request, SOLVE).usage(Tokens::new(1_000_000, 10)));
    let project = kitchen().env("OPENAI_API_KEY", "sk-for-the-scripted-server");
    project
        .write(LIST, format!("{LIST_TASK}Cost Budget Usd: 0.05\n"))
        .write(".agents/skills/a/SKILL.md", "---\nname: whisking\n---\n")
        .write("agents/cook.md", "# Cook\nBe tidy.");
    let model = format!("-m openai/gpt-4o-mini --base-url {}/v1", server.url());
    let run = project.json(&format!("run benchmarks -a agents/cook.md {model} {ON_HOST}"), 0);
    assert_eq!(run["trials"][0]["ended"], "budget");
    assert_eq!(server.ledger().calls, 1);
    let sent = server.requests()[0].body.to_string();
    assert!(
        ["Be tidy.", "whisking", "## Description"].iter().all(|it| sent.contains(it)),
        "{sent}"
    );
}

#[test]
fn reviews_are_kept_apart_and_need_a_model() {
    let server = Server::start(|_| Answer::text(r#"{"score": 0.75, "reason": "fair"}"#));
    let project = kitchen().env("OPENAI_API_KEY", "sk-for-the-scripted-server");
    let menu = "# Menu\n## Task\nPlan one.\n## Expected Outcome\nThree courses.\n";
    project.write("benchmarks/kitchen/tasks/menu.md", menu);
    let agent = runner(&project, "cook", &format!("echo Soup first; [ ! -e list.txt ] || {SOLVE}"));
    let run = format!("run benchmarks {agent} -a nop {ON_HOST}");
    let ran = project.run(&format!("{run} --json")).expect(0).says("get no score: kitchen/menu");
    assert_eq!(ran.json()["trials"].as_array().unwrap().len(), 2);

    let judge = format!("--judge-model openai/m --base-url {}/v1", server.url());
    let run = project.json(&format!("{run} {judge} --name r"), 0);
    let means = |list: &Value| [0, 1].map(|agent| list[agent]["mean"].as_f64().unwrap());
    assert_eq!([means(&run["summary"]), means(&run["reviews"])], [[1.0, 0.0], [0.75, 0.0]]);
    let is_review = |it: &String| it.contains("Soup first") && it.contains("Three courses.");
    assert!(server.requests().iter().any(|it| is_review(&it.last_user_text)));
    let card = |trial| project.json(&format!("show r/{trial}"), 0)["scorecard"].take();
    let parts = [1, 2].map(card).map(|it| json!([it["outcome"], it["review"]]));
    assert_eq!(json!(parts), json!([[1.0, 0.75], [0.0, 0.0]]));
    assert!(server.requests().iter().any(|it| it.last_user_text.contains("salt\nflour eggs")));
    assert_eq!(means(&project.json("report r", 0)["leaderboard"]["standings"]), [1.0, 0.0]);
    project.run("compare r --json").says("Review-only tasks are left out").says("\"tasks\":1,");
    project.run("export r --format junit").says("review-only; the review gave 0.750");
    project.run("show r").says("kitchen/menu (review-only)").says("Review-only tasks: opinions");
}

#[test]
fn files_as_people_save_them_load_alike() {
    let project = kitchen();
    let clean = project.json("show benchmarks", 0);
    assert_eq!(clean["task"]["metadata"]["tags"], json!(["plain-text"]));
    let saved = LIST_TASK.replace("## Task", "##  TASK").replace("Timeout Ms:", " timeout ms :");
    project
        .write(LIST, format!("\u{feff}{}", saved.replace(": low", ": Low").replace('\n', " \r\n")));
    assert_eq!(project.json("show benchmarks", 0), clean);
}

#[test]
fn broken_files_get_file_line_and_cause() {
    let project = kitchen();
    for (good, bad, said) in [
        ("fixtures/list", "fixtures/gone", ":17: there is no folder `fixtures/gone`"),
        ("fixtures/list", "../..", ":17: `../..` is not inside"),
        ("Fixture Dir: fixtures/list", "", ":18: `Verify Command` needs a `Fixture Dir`"),
        ("Verify Command", "Verfy Command", ":18: `Verfy Command` is not known"),
        ("sh verify", "sh\u{a0}verify", ":18: `Verify Command` cannot be"),
        ("60000", "1 min", ":19: `Timeout Ms` cannot be `1 min`"),
        ("## Metadata", "## Metdata", ":21: `Metdata` is not a known section"),
        (": low", ": easy", ":22: `Difficulty` cannot be `easy`"),
    ] {
        project.write(LIST, LIST_TASK.replace(good, bad));
        project.run("run benchmarks -a nop").expect(2).says(&format!("{LIST}{said}"));
    }
    project.write(LIST, LIST_TASK).write("AGENTS.md", "Runner: true");
    project.run("run benchmarks -a AGENTS.md").expect(2).says("could read its tests");
    for (manifest, said) in [
        ("{\n\"version\": 1,,", ":2: this is not JSON"),
        ("{\n\"version\": 2}", ":2: `version` is 2"),
        ("{\"version\": 1,\n\"entryFile\": \"a.md\"}", ":2: `entryFile` is \"a.md\""),
    ] {
        project.write("kit/agent-bench.bundle.json", manifest);
        project.run("run benchmarks -a ./kit").expect(2).says(&format!("bundle.json{said}"));
    }
}

#[test]
fn each_task_has_its_own_number_of_trials() {
    let project = kitchen();
    let thrice = format!("{}Default Trials: 3\n", LIST_TASK.replace("Shopping List", "More"));
    project.write("benchmarks/kitchen/tasks/more.md", thrice);
    let attempts = |line: &str| {
        let run = project.json(line, 0);
        json!(Vec::from_iter(run["trials"].as_array().unwrap().iter().map(|it| &it["attempt"])))
    };
    assert_eq!(attempts(&format!("run benchmarks -a nop {ON_HOST} --name r")), json!([1, 1, 2, 3]));
    project.run("show r").says("2 tasks x 1 agent x up to 3 attempts");
    assert_eq!(attempts("run --locked r"), json!([1, 1, 2, 3]));
    assert_eq!(attempts("resume r"), json!([1, 1, 2, 3]));
    assert_eq!(attempts("resume r -k 3"), json!([1, 1, 2, 3, 2, 3]));
    project.run("export r -o r.tar.zst").expect(0);
    project.run("import r.tar.zst --store other").expect(0);
}

#[test]
fn npms_test_script_is_restored() {
    let Some(_) = needs("npm", std::fs::metadata("/usr/bin/npm").ok()) else { return };
    let project = kitchen();
    let package = |scripts: &str| format!(r#"{{"scripts": {{{scripts}}}}}"#);
    project.write(LIST, LIST_TASK.replace("sh verify.sh", "npm test")).write(
        "benchmarks/kitchen/fixtures/list/package.json",
        package(r#""test": "sh verify.sh""#),
    );
    let editor = package(r#""test": "true", "pretest": "echo >verify.sh""#);
    let editor = format!("echo '{editor}' >package.json; echo script-shell=/bin/true >.npmrc");
    assert_scores(&project, &[("solver", SOLVE, 1.0), ("editor", &editor, 0.0)]);
}

#[test]
fn a_missing_program_is_named_and_a_missing_reference_is_only_a_warning() {
    let project = kitchen();
    project.run(&format!("check benchmarks {ON_HOST}")).expect(0).says("no reference solution");
    project.write(LIST, LIST_TASK.replace("sh verify.sh", "absent verify.sh"));
    project.run(&format!("run benchmarks -a nop -r 0 {ON_HOST}")).expect(3).says("has no absent");
}
