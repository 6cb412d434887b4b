//! An agent's skills and memory as they are in its sandbox, where it can change them.

use std::collections::BTreeMap;
use std::path::Path;

use trialrun_core::{Agent, Fault, Feature, Result, SelfEdits};
use trialrun_plumbing::quoted;
use trialrun_sandbox::{Command, Exit, Sandbox};

use crate::state::{self, HOME, Parcel, SKILLS};
use crate::{Assignment, fitness};

const MEMORY: &str = "/dev/task/home/MEMORY.md";
const MAX_FILES: usize = 1000;
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_BYTES: usize = 16 << 20;
const MAX_SECONDS: u64 = 60;

/// By name: `memory`, or `skills/NAME/FILE`. No text stands for a link, a special or binary file,
/// or more than is read.
pub type Own = BTreeMap<String, Option<String>>;

fn has_memory(agent: &Agent) -> bool {
    agent.setup.memory.is_some() || agent.setup.self_edits.is_some()
}

pub(crate) fn is_carried(agent: &Agent) -> bool {
    agent.setup.self_edits == Some(SelfEdits::Carry)
}

/// What it is told after its instruction.
pub(crate) fn notice(agent: &Agent) -> String {
    let own = match fitness::supports(agent, Feature::Skills) {
        true => format!("your memory, and your skills in {SKILLS}"),
        false => "your memory".into(),
    };
    let rule = match agent.setup.self_edits {
        None if !has_memory(agent) => return String::new(),
        None => String::new(),
        Some(SelfEdits::Forbid) => format!(" You must not change {own}."),
        Some(SelfEdits::Capture | SelfEdits::Carry) => format!(" You may improve {own}."),
    };
    format!("\n\nYour memory from earlier work is in {MEMORY}. Read it first.{rule}\n")
}

pub(crate) fn lay_memory(agent: &Agent, sandbox: &mut dyn Sandbox) -> Result<()> {
    if !has_memory(agent) || is_carried(agent) && sandbox.read(MEMORY.as_ref(), 1 << 24)?.is_ok() {
        return Ok(());
    }
    let mut parcel = Parcel::with_home()?;
    parcel.file(MEMORY, agent.setup.memory.as_deref().unwrap_or_default().as_bytes(), false)?;
    parcel.send(sandbox)
}

/// Lays them out as a first conversation finds them.
pub fn lay(agent: &Agent, sandbox: &mut dyn Sandbox, assignment: &Assignment) -> Result<(), Fault> {
    lay_memory(agent, sandbox)?;
    state::gather_skills(agent, sandbox, assignment).map(drop)
}

/// Makes again the edits that an earlier try had carried.
pub fn restore(edits: &Own, sandbox: &mut dyn Sandbox, assignment: &Assignment) -> Result<()> {
    let (mut parcel, mut removed) = (Parcel::new(), String::new());
    for (name, text) in edits {
        let path = if name == "memory" { MEMORY.into() } else { Path::new(HOME).join(name) };
        match text {
            Some(text) => parcel.text_in_home(&path, text)?,
            None => removed += &format!(" {}", quoted(&path.to_string_lossy())),
        }
    }
    if !removed.is_empty() {
        run(&format!("rm -f{removed}"), sandbox, assignment)?;
    }
    if edits.is_empty() { Ok(()) } else { parcel.send(sandbox) }
}

pub fn wipe(sandbox: &mut dyn Sandbox, assignment: &Assignment) -> Result<bool> {
    Ok(run(&format!("rm -rf {SKILLS} {MEMORY}"), sandbox, assignment)?.code == 0)
}

pub fn read(sandbox: &mut dyn Sandbox, assignment: &Assignment) -> Result<Own> {
    let list = format!(
        "cd {HOME}; shopt -s globstar dotglob nullglob; for file in skills/**; do \
         [[ -d $file || $file == */__pycache__/* ]] || printf '%s\\0' \"$file\"; done"
    );
    let listed = run(&list, sandbox, assignment)?;
    let (names, mut own, mut size) = (listed.output.text(), Own::new(), 0);
    let skills = names.split('\0').filter(|it| it.starts_with("skills/"));
    let files = skills.map(|it| (it, Path::new(HOME).join(it)));
    for (name, path) in [("memory", MEMORY.into())].into_iter().chain(files) {
        if listed.code != 0 || own.len() >= MAX_FILES || size > MAX_BYTES {
            own.insert("skills".into(), None);
            break;
        }
        let text = sandbox.read(&path, MAX_FILE_BYTES)?.ok().and_then(|it| it.try_into().ok());
        size += text.as_ref().map_or(0, String::len);
        own.insert(name.into(), text);
    }
    Ok(own)
}

/// On a clock of its own, since the agent's may have run out.
fn run(script: &str, sandbox: &mut dyn Sandbox, assignment: &Assignment) -> Result<Exit> {
    let command = Command { user: None, ..assignment.command(["bash", "-c", script]) };
    let began = std::time::Instant::now();
    sandbox.run(&command, &mut || began.elapsed().as_secs() < MAX_SECONDS)
}
