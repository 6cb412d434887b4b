//! `export --format chat`.

use serde_json::{Value, json};
use trialrun_scripted::{Answer, Server};

use crate::agents::rig::{self, MODELS, SOLUTION};
use crate::support::Project;

pub fn lines(project: &Project, arguments: &str) -> Vec<Value> {
    let printed = project.run(&format!("export -f chat {arguments}")).expect(0).stdout;
    printed.lines().map(|it| serde_json::from_str(it).unwrap()).collect()
}

#[test]
fn every_protocol_gives_the_same_messages() {
    let server = rig::solver();
    let project = rig::project(&server);
    let models = MODELS.map(|it| format!("-m {}", it.0)).join(" ");
    project.run(&format!("run tasks -a tool-loop {models}")).expect(0);
    let (lines, sent) = (lines(&project, ""), server.requests());
    let tools = &sent.iter().find(|it| it.path.ends_with(MODELS[0].1)).unwrap().body["tools"];
    assert_eq!(lines.len(), MODELS.len());
    for line in lines {
        let messages = line["messages"].as_array().unwrap();
        let id = &messages[2]["tool_calls"][0]["id"];
        let function =
            json!({"name": "bash", "arguments": json!({"command": SOLUTION}).to_string()});
        let call = json!({"id": id, "type": "function", "function": function});
        assert!(messages[0]["role"] == "system" && id.as_str().is_some_and(|it| !it.is_empty()));
        assert_eq!(
            messages[1..],
            [
                json!({"role": "user", "content": "Write the answer to /app/out.txt.\n"}),
                json!({"role": "assistant", "content": "", "tool_calls": [call]}),
                json!({"role": "tool", "tool_call_id": id, "content": "[exit code 0]"}),
                json!({"role": "assistant", "content": "Done."}),
            ],
            "{}",
            line["model"]
        );
        assert_eq!(
            [&line["tools"], &line["reward"], &line["task"]],
            [tools, &json!(1.0), &json!("plain")]
        );
    }
}

#[test]
fn a_fault_has_no_reward_and_a_held_out_task_no_line() {
    let server = Server::start(|request| match request.body.to_string() {
        body if body.contains("Fail.") && !request.tool_results.is_empty() => {
            Answer::error(402, &[], "no credit")
        }
        _ => rig::commands(request, &[SOLUTION]),
    });
    let project = rig::project(&server);
    project.task("broken").file("instruction.md", "Fail.");
    project.task("wrong").test("echo 0 >/logs/verifier/reward.txt");
    project.task("shut").set("metadata.visibility = 'holdout'").file("instruction.md", "Quince.");
    project.run("freeze tool-loop -m openai/m").expect(0);
    project.run("run tasks -a tool-loop -a nop -m openai/m -r 0 -x shut --name open").expect(3);
    project.run("run tasks/shut -a tool-loop -m openai/m --name shut").expect(0);
    let rewards = |arguments| {
        let line = |it: &Value| format!("{} {} {}", it["task"], it["reward"], it["fault"]);
        let mut all = Vec::from_iter(lines(&project, arguments).iter().map(line));
        all.sort();
        all.join(", ").replace('"', "")
    };
    assert_eq!(rewards("open"), "broken null provider, plain 1.0 null, wrong 0.0 null");
    assert_eq!(rewards("open --min-score 1"), "plain 1.0 null");
    assert_eq!(rewards("open --max-score 0.5"), "wrong 0.0 null");
    assert_eq!(rewards("shut"), "");
    project.run("export open -f chat -o chat.jsonl").expect(0).says("Wrote 3 trials");
}
