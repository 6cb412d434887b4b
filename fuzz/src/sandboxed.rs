//! What comes out of a sandbox: its accounts, an agent's changes and a proposer's edits.

use std::path::Path;

use trialrun_engine::{Draft, builtin_agent};
use trialrun_lab::{Editable, Edits};

use crate::input::{Memory, head, scratch};

/// The user, then `/etc/passwd`, a line `--` and `/etc/group`.
pub fn account(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (user, files) = head(&text);
    let (passwd, group) = files.split_once("--\n").unwrap_or((files, ""));
    trialrun_sandbox::fuzz::account(user, passwd, group);
}

/// A path, and then what the file holds.
pub fn steering(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (path, content) = head(&text);
    trialrun_judge::fuzz::change(&Path::new("/").join(path), content);
}

pub fn stand_in(data: &[u8]) {
    trialrun_judge::fuzz::stand_in(&String::from_utf8_lossy(data));
}

pub fn edits(data: &[u8]) {
    const BASE: &str = "claude-code";
    let Ok(edits) = serde_json::from_slice::<Edits>(data) else { return };
    let base = builtin_agent(BASE).unwrap();
    let parent = Editable { agent: base.clone(), draft: Draft::variant(BASE).unwrap() };
    let Ok((draft, _)) = parent.edited(&edits) else { return };
    for (name, _) in draft.texts() {
        assert!(name == "agent.toml" || name.starts_with("skills/") && !name.contains("/."));
    }
    let scratch = scratch();
    let folder = scratch.path().join("agent");
    draft.write(&folder).unwrap();
    let (agent, _) = trialrun_formats::load_agent(&folder, &Memory::default()).unwrap();
    let mut program = agent.program.clone();
    if let trialrun_core::Program::Command { files, .. } = &mut program {
        *files = None; // A variant has its own folder.
    }
    assert_eq!(program, base.program);
    let texts = Editable { agent, draft }.texts();
    for (name, text) in edits.iter().filter(|it| it.1.as_ref().is_some_and(|it| !it.is_empty())) {
        assert_eq!(texts.get(name), text.as_ref());
    }
}
