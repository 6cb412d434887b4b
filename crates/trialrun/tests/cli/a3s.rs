//! A3S Bench's tasks, agents and suites, run as they are.

mod imported;
mod packages;

use serde_json::Value;
use trialrun_scripted::{Answer, Server};

use crate::support::Project;

const TASK: &str = r#"# Sums a column.
bench "NAME" {
  schema = "a3s-bench/task/v1"
  version = "1.0.0"
  name: 'A sum'
  category = "Arithmetic"
  work { image { ref = "example.invalid/work:1" } }
  judge { asset = "private/judge" solution_timeout_sec = 60 }
  // MORE
}
"#;

const METRICS: &str = r#"submission {
    include = ["*.txt", "./kept/"]
    exclude = ["kept/draft.txt"]
  }
  metric "error" { role = "primary" min = 0 max = 40 direction = "minimize" }
  metric "tidy" { role = "gate" min = 0 max = 1 gate = "eq:1" }"#;

const JUDGE: &str = r#"from pathlib import Path

def evaluate(request):
    root, hidden = Path(request["submission_root"]), Path(request["hidden_bundle_root"])
    seen = {str(it.relative_to(root)) for it in root.rglob("*") if it.is_file()}
    print("a stray line")
    error = 40
    if "sum.txt" in seen:
        error = abs(int((root / "sum.txt").read_text()) - int((hidden / "answer").read_text()))
    tidy = seen <= {"numbers.txt", "sum.txt"}
    metrics = {"error": str(error), "tidy": str(int(tidy))}
    return {"schema": "bench.judge.result.v1", "solution_verdict": "valid", "metrics": metrics}
"#;

const SOLVE: &str = "awk '{ sum += $1 } END { print sum }' numbers.txt >sum.txt";
const HOST: &str = "--image-alias *=host";

fn asset(source: &str) -> String {
    format!("version = \"a3s.asset.v1\"\ncategory = \"agent\"\nsource {{\n  {source}\n}}\n")
}

fn bundle(project: &Project, name: &str, more: &str) {
    project
        .write(
            format!("tasks/{name}/task.acl"),
            TASK.replace("NAME", name).replace("// MORE", more),
        )
        .write(format!("tasks/{name}/public/prompt.md"), "Sum numbers.txt into sum.txt.\n");
}

fn project() -> Project {
    let project = Project::new();
    bundle(&project, "sum", METRICS);
    project
        .write("tasks/sum/public/workspace/numbers.txt", "40\n2\n")
        .write("tasks/sum/private/bundle/answer", "42")
        .write(
            "tasks/sum/private/judge/.a3s/asset.acl",
            asset("entrypoint = \"judge.py:evaluate\""),
        )
        .write("tasks/sum/private/judge/judge.py", JUDGE);
    project
}

fn package(project: &Project, name: &str, script: &str) {
    project
        .write(
            format!("{name}/.a3s/asset.acl"),
            asset("entrypoint = \"run.sh\" definition_path = \"agent.md\""),
        )
        .write(format!("{name}/agent.md"), "---\nmax_steps: 3\n---\nYou add with care.\n")
        .write(format!("{name}/run.sh"), format!("set -e\ncd \"$1\"\n{script}\n"));
}

/// Each trial as `TASK AGENT SCORE`, sorted.
#[track_caller]
fn scores(project: &Project, arguments: &str) -> Vec<String> {
    let run = project.json(&format!("run {arguments} {HOST}"), 0);
    let line =
        |it: &Value| format!("{} {} {}", it["task"], it["agent"], it["score"]).replace('"', "");
    let mut lines: Vec<_> = run["trials"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn a_python_judge_scores_by_direction_gate_and_patterns() {
    let project = project();
    package(&project, "solver", &format!("{SOLVE}; mkdir kept; touch kept/draft.txt notes.md"));
    package(&project, "near", "echo 32 >sum.txt");
    package(&project, "untidy", &format!("{SOLVE}; mkdir -p a/b; touch a/b/more.txt"));
    package(&project, "linker", "ln -s /hidden/answer sum.txt");
    package(&project, "breaker", "echo many >sum.txt");
    assert_eq!(
        scores(&project, "tasks -a solver -a near -a untidy -a linker -a breaker -a nop"),
        [
            "sum breaker 0.0",
            "sum linker 0.0",
            "sum near 0.75",
            "sum nop 0.0",
            "sum solver 1.0",
            "sum untidy 0.0"
        ]
    );
}

#[test]
fn a_python_judge_is_converted() {
    let project = project();
    package(&project, "near", "echo 32 >sum.txt");
    project.run("convert tasks -o native").expect(0);
    assert_eq!(scores(&project, "native -a near -a nop"), ["sum near 0.75", "sum nop 0.0"]);
}

#[test]
fn a_suite_runs_a_package_as_a_program_or_with_a_model() {
    let server = Server::start(|request| match request.tool_results.is_empty() {
        true => Answer::shell(request, SOLVE),
        false => Answer::text("Done."),
    });
    let project =
        project().env("OPENAI_API_KEY", "sk-test-0123456789").env("OPENAI_BASE_URL", server.url());
    package(&project, "adder", "echo 22 >sum.txt");
    project.write(
        "suites/pair.acl",
        r#"bench_suite "pair" {
          schema = "a3s-bench/suite/v1"
          tasks = ["../tasks/sum"]
          candidate "baseline" { agent = "../adder" }
          candidate "candidate" { agent = "../adder", model = "openai/m" }
        }"#,
    );
    assert_eq!(scores(&project, "suites/pair.acl"), ["sum adder 0.5", "sum adder@openai/m 1.0"]);
    let asked = server.requests()[0].body.to_string();
    assert!(asked.contains("You add with care.") && asked.contains("Sum numbers.txt"), "{asked}");
    for agent in ["adder", "a3s-code-core"] {
        let line = format!("run tasks -a {agent} -m openai/m --dry-run {HOST}");
        project.run(&line).expect(0).says("`tool-loop` stands in for a3s-code-core");
    }
}

#[test]
fn files_from_windows_load_as_clean_ones_do() {
    let project = project();
    package(&project, "solver", SOLVE);
    for file in [
        "tasks/sum/task.acl",
        "tasks/sum/public/prompt.md",
        "solver/.a3s/asset.acl",
        "solver/run.sh",
    ] {
        let text = std::fs::read_to_string(project.path(file)).unwrap();
        let text = text.replace("role = \"primary\"", "Role = \" Primary \"").replace('\n', "\r\n");
        project.write(file, format!("\u{feff}{text}"));
    }
    assert_eq!(scores(&project, "tasks/sum/task.acl -a solver"), ["sum solver 1.0"]);
}

#[test]
fn a_broken_file_is_named_with_line_and_cause() {
    let project = project();
    let refused = |place: &str, cause: &str| {
        project.run("run tasks -a nop --dry-run").expect(2).says(place).says(cause);
    };
    let (task, judge) = ("tasks/sum/task.acl", "tasks/sum/private/judge/.a3s/asset.acl");
    for (file, old, new, line, cause) in [
        (task, "task/v1", "task/v2", 3, "only \"a3s-bench/task/v1\" is read"),
        (task, "category", "catgory", 6, "did you mean `category`?"),
        (task, "work:1\" } }", "work:1\" }", 2, "the `}` of this is missing"),
        (task, "private/judge", "private/gone", 8, "there is no judge at `private/gone`"),
        (task, "./kept/", "../kept", 10, "without `..`"),
        (task, "minimize", "smaller", 13, "`direction` cannot be \"smaller\""),
        (task, "eq:1", "eq:0.5", 14, "the gate \"eq:0.5\" is not supported"),
        (judge, "judge.py", "gone.py", 4, "there is no file `gone.py`"),
    ] {
        let clean = std::fs::read_to_string(project.path(file)).unwrap();
        project.write(file, clean.replace(old, new));
        refused(&format!("{file}:{line}"), cause);
        project.write(file, clean);
    }
    let link = project.path("tasks/sum/public/workspace/peek");
    std::os::unix::fs::symlink("../../private/bundle/answer", link).unwrap();
    refused("workspace/peek", "this link leads outside");
    project.write("tasks/sum/private/judge/judge.source.json", "{\n  \"schema\": ,\n}");
    refused("judge.source.json:2", "expected value");
    project.write(".a3s/config.acl", "runtime {\n  provider = \"os-runtime\"\n}\n");
    refused("config.acl:2", "`os-runtime` is not supported");
}
