use trialrun_core::Program;
use trialrun_formats::{load_agent, load_embedded_agent};

use crate::{Fixture, assert_one};

const COMMAND: &str = "command = 'python3 /agent/main.py'\nenv.MODE = '${MODE}'";

#[track_caller]
fn fails(fixture: &Fixture, place: &str, words: &str) {
    let error = load_agent(&fixture.root, &fixture.blobs).unwrap_err();
    assert_one(&[fixture.show(&error)], place, words);
}

#[test]
fn a_command_agent_is_packed_without_its_keys() {
    let fixture = ["main.py", ".env", "sub/.env.local", ".trialrun/ledger"]
        .iter()
        .fold(Fixture::empty().with("agent.toml", COMMAND), |it, name| it.with(name, ""));
    let (agent, _) = load_agent(&fixture.root.join("agent.toml"), &fixture.blobs).unwrap();
    assert_eq!((&*agent.name, agent.model), ("demo", None));
    let Program::Command { command, files, env } = agent.program else { panic!("not a command") };
    assert_eq!((&*command, &*env["MODE"]), ("python3 /agent/main.py", "${MODE}"));
    assert_eq!(fixture.names(files), ["agent.toml", "main.py", "sub"]);
    fails(&fixture.with_link("keys", "../demo/.env"), "keys", "show the agent");
}

#[test]
fn an_agent_may_not_hold_tasks() {
    let fixture = Fixture::empty().with("agent.toml", COMMAND).with_task("tasks/a");
    fails(&fixture, "tasks/a/task.toml", "could read its tests");
}

#[test]
fn built_in_programs_load() {
    let nop = load_embedded_agent("builtin:nop", "program = 'nop'").unwrap();
    assert_eq!((&*nop.name, nop.program), ("nop", Program::Nop));
    let toml = "name = 'mine'\nprogram = 'tool-loop'\nsystem_prompt = 'Go.'\nmax_turns = 7";
    let agent = load_embedded_agent("builtin:other", toml).unwrap();
    assert_eq!(agent.name, "mine");
    assert!(matches!(agent.program, Program::ToolLoop { max_turns: 7, .. }));
    assert_eq!(agent.setup.system_prompt.as_deref(), Some("Go."));
}

#[test]
fn mistakes_are_errors() {
    for (toml, place, words) in [
        ("name = 'a'", "agent.toml", "either `command` or `program`"),
        ("command = 'a'\nprogram = 'nop'", "agent.toml:2", "either"),
        ("comand = 'a'", "agent.toml:1", "did you mean `command`"),
        ("command = ['a']", "agent.toml:1", "must be some text"),
        ("program = 'toolloop'", "agent.toml:1", "did you mean `tool-loop`"),
        ("program = 'tool-loop'", "agent.toml:1", "system_prompt"),
        ("program = 'nop'\nmax_turns = 1", "agent.toml:2", "max_turns"),
    ] {
        fails(&Fixture::empty().with("agent.toml", toml), place, words);
    }
}
