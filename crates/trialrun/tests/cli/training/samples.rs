//! `import` of samples that no exported environment made.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::Project;

/// As the platform's table has one that is too large to keep whole.
fn row(number: u32, reward: f64, error: Value) -> Value {
    json!({
        "example_id": number,
        "task": {"idx": number, "prompt": format!("Question {number}")},
        "completion": [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "Ä"}],
        "reward": reward,
        "error": error,
        "timing": {"start": 1.7e9 + f64::from(number)},
        "token_usage": {"prompt_tokens": 7, "cached_input_tokens": 3, "completion_tokens": 2},
    })
}

#[test]
fn an_error_is_a_fault_however_the_file_is_saved() {
    let error = |kind| json!({"type": kind, "message": "boom"});
    let rows = [
        row(0, 0.5, Value::Null),
        row(1, 0.0, error("ProviderError")),
        row(2, 0.0, error("SandboxError")),
        row(3, 7.0, Value::Null),
    ];
    let lines = rows.each_ref().map(Value::to_string);
    let pages = format!("{:#}\n{:#}", json!({"samples": rows[..3]}), json!({"samples": rows[2..]}));
    for text in [lines.join("\n"), format!("\u{feff}{}\r\n\r\n", lines.join("\r\n")), pages] {
        let project = Project::new();
        project
            .write("s.json", text)
            .run("import s.json -m org/m --name r")
            .expect(0)
            .says("4 trials");
        let run = project.json("show", 0);
        let outcome = |it: &Value| json!([it["task"], it["score"], it["fault"]["cause"]]);
        assert_eq!(
            Value::from_iter(run["trials"].as_array().unwrap().iter().map(outcome)),
            json!([
                ["example-0", 0.5, null],
                ["example-1", null, "provider"],
                ["example-2", null, "harness"],
                ["example-3", null, "judge"],
            ])
        );
        assert_eq!(run["trials"][0]["usage"]["input_tokens"], 10);
        project.run("show").says("self-reported");
        project.run("import s.json").expect(0).says("already has this run");
        project.run("regrade r").expect(2).says("ran in verifiers");
    }
}

#[test]
fn a_judges_fault_after_an_overflow_is_not_the_providers() {
    let mut sample = row(0, 0.0, json!({"type": "ProviderError", "message": "too long"}));
    sample["info"] = json!({"trialrun": {"fault": {"cause": "judge"}}});
    let project = Project::new();
    project.write("s.json", sample.to_string()).run("import s.json").expect(0);
    assert_eq!(project.json("show", 0)["trials"][0]["fault"]["cause"], "judge");
}

#[test]
fn what_a_crashed_evaluation_did_not_finish_is_pending() {
    let project = Project::new();
    let path = format!("{}:/usr/bin:/bin", project.path("bin").display());
    let project = project.env("PATH", path);
    for name in ["quick", "slow", "unasked"] {
        project.task(name).file("instruction.md", name);
    }
    project.run("export tasks -f verifiers -o env --eval-share 1").expect(0);
    let mut sample = row(0, 1.0, Value::Null);
    sample["task"] = super::read_json(&project, "env/trialrun_env/tasks.json")["tasks"][0].take();
    let crash = "#!/bin/sh\ncp -r left .trialrun/verifiers/r; echo Killed >&2; exit 1\n";
    project.write("left/traces.jsonl", sample.to_string()).write("bin/vf-eval", crash);
    fs::set_permissions(project.path("bin/vf-eval"), PermissionsExt::from_mode(0o755)).unwrap();
    let line = "prime eval env -m m -k 2 -x unasked --name r --json";
    let summary = project.run(line).expect(3).says("Killed").json()["summary"][0].take();
    assert_eq!([&summary["scored"], &summary["pending"]], [1, 3]);
}

#[test]
fn a_file_that_is_not_samples_is_refused_by_its_line() {
    let (project, good) = (Project::new(), row(0, 1.0, Value::Null));
    for (text, why) in [
        (format!("{good}\n{{\"example_id\": 1, \"rew"), "s.jsonl:2"),
        (format!("{good}\n\n{{\"id\": \"run/1\"}}"), "s.jsonl:3"),
        (String::new(), "there are no samples"),
    ] {
        project.write("s.jsonl", text).run("import s.jsonl").expect(2).says(why);
    }
    assert!(!project.run("list runs").stdout.contains("verifiers"));
}
