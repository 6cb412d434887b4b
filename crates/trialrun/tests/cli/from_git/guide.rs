//! The guide's own commands, and a model's draft.

use std::process::Command;

use trialrun_scripted::{Answer, Server};

use super::repository::{DOUBLE, Repository, TEST};
use crate::support::Project;

fn with_model(server: &Server) -> Project {
    Project::new().env("OPENAI_BASE_URL", server.url()).env("OPENAI_API_KEY", "sk-test-0123456789")
}

#[test]
fn five_commands_lead_from_a_repository_to_a_verdict() {
    let server = Server::start(|request| {
        let is_careful = request.body.to_string().contains("Run the tests before you finish");
        match is_careful && request.tool_results.is_empty() {
            true => Answer::shell(request, "echo 'double() { echo $(($1 * 2)); }' >lib/mine.sh"),
            false => Answer::text("Done."),
        }
    });
    let project = with_model(&server);
    Repository::new(&project).add_double("Add double");
    let guide = include_str!("../../../../../docs/from-git.md").split("```").nth(1).unwrap();
    // The sample project is in bash, and nothing can be pulled.
    let script = (guide.trim_start_matches("sh").replace("\\\n", ""))
        .replace("python3 -m pytest", TEST)
        .replace("python:3.12", "host")
        .replace("pip install -e . pytest", "true");
    assert_eq!(script.trim().lines().count(), 5);

    let trialrun = project.command("");
    let mut bash = Command::new("bash");
    bash.args(["-ec", &format!("trialrun() {{ \"$0\" \"$@\"; }}\n{script}")]);
    bash.arg(trialrun.get_program()).current_dir(project.path("")).env_clear();
    bash.envs(trialrun.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let ran = project.finish(bash.output().unwrap()).expect(0);
    ran.says("1 task from 2 commits").says("1 of 1 task fit to measure with").says("ndecided");
    assert_eq!(project.json("compare prompts", 0)["difference"], 1.0);
}

#[test]
fn a_draft_is_marked_and_holds_no_line_of_the_solution() {
    let server = Server::start(|_| Answer::text(format!("Doubling is missing.\n{DOUBLE}")));
    let project = with_model(&server);
    let repository = Repository::new(&project);
    repository.add_double("wip").generate(TEST, "-k 1 --draft-with openai/m").expect(0);
    let instruction = repository.read("instruction.md");
    assert!(
        instruction.contains("A model drafted") && instruction.contains("> Doubling is missing.")
    );
    assert!(!instruction.contains("$1 + $1") && !instruction.contains("wip"), "{instruction}");
    assert!(repository.read("task.toml").contains("drafted by openai/m"));
    assert!(server.requests()[0].body.to_string().contains("is double $(double 4) 8"));
}
