//! `direct` and `tool-loop`.

use serde_json::json;
use trialrun_scripted::{Answer, Server};

use super::rig::{self, MCP, MODELS, SOLUTION};
use crate::support::grade;

#[test]
fn tool_loop_uses_a_shell_a_task_tool_and_mcp_on_every_protocol() {
    for (model, path) in MODELS {
        let server = Server::start(|request| match request.tool_results.len() {
            0 => Answer::tool_call("note", json!({"text": "it's 1"}))
                .and_tool_call("mcp__probe__reveal", json!({}))
                .and_tool_call("mcp__theirs__reveal", json!({}))
                .and_tool_call("absent", json!({})),
            4 => Answer::shell(request, SOLUTION),
            _ => Answer::text("Done."),
        });
        let project = rig::project(&server);
        rig::variant(&project, &format!("from = 'tool-loop'\n{MCP}"));
        project
            .task("plain")
            .file("environment/server.sh", include_str!("server.sh"))
            .set("environment.env.WORD = 'pear'")
            .set("environment.mcp_servers = [{ name = 'theirs', transport = 'stdio', command = 'bash', args = ['server.sh'] }]")
            .set("trialrun.tools = [{ name = 'note', description = 'Notes.', command = 'cat', parameters.properties.text.type = 'string' }]");
        let ran = project.json(&format!("run tasks -a ./mine -m {model} --name r"), 0);
        let (trial, last) = (rig::trial(&project, "r", 1), server.requests().pop().unwrap());
        assert_eq!(
            (&ran["trials"][0]["score"], trial.tool_calls, trial.survivors),
            (&json!(1.0), 5, 0)
        );
        assert!(last.path.ends_with(path), "{}", last.path);
        assert_eq!(last.tools, ["bash", "note", "mcp__theirs__reveal", "mcp__probe__reveal"]);
        assert_eq!(
            last.tool_results[..3],
            [r#"{"text":"it's 1"}[exit code 0]"#, "the word is quince", "the word is pear"]
        );
        assert!(last.tool_results[3].starts_with("There is no tool `absent`"));
        assert_eq!(rig::changed(&project, &trial), ["app/out.txt"]);
        rig::assert_metered(&trial, &server);
    }
}

#[test]
fn tool_loop_is_told_of_skills_and_keeps_its_conversation() {
    let server = rig::solver();
    let project = rig::project(&server);
    let toml = "from = 'tool-loop'\nskills = 'known'\nappend_system_prompt = 'Be brief.'\nfollow_up = 'Sure?'";
    rig::variant(&project, toml);
    project
        .task("plain")
        .file("environment/skills/sums/SKILL.md", "---\ndescription: Adds up.\n---\nHidden body.\n")
        .set("environment.skills_dir = '/app/skills'");
    project.run("run tasks -a ./mine -m openai/m").expect(0);
    let last = server.requests().pop().unwrap();
    assert_eq!((last.number, &*last.last_user_text, last.tool_results.len()), (3, "Sure?", 1));
    let system = last.body["messages"][0]["content"].as_str().unwrap();
    insta::assert_snapshot!(system.split_once("\n\n").unwrap().1, @"
    Be brief.

    You have these skills. Read a skill's file when it fits your work.

    /dev/task/home/skills/knots/SKILL.md
    name: knots
    description: Ties a bowline.

    /dev/task/home/skills/sums/SKILL.md
    description: Adds up.
    ");
}

#[test]
fn direct_makes_one_call_and_its_reply_is_graded() {
    let server = Server::start(|_| Answer::text("42"));
    let project = rig::project(&server);
    project.task("plain").set("trialrun.reply_file = '/app/out.txt'");
    project.task("usual").test(&grade("[ \"$(cat /logs/agent/reply.txt)\" = 42 ]"));
    let ran = project.json("run tasks -a direct -m anthropic/m --name r", 0);
    assert_eq!((&ran["summary"][0]["mean"], server.ledger().calls), (&json!(1.0), 2));
    assert!(server.requests().iter().all(|it| it.tools.is_empty()));
    assert_eq!(project.json("regrade r", 0)["summary"][0]["mean"], 1.0);
}
