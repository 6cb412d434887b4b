//! `agent.toml`.

use std::path::Path;

use trialrun_core::{Agent, Blobs, Digest, Program, Result, Warning};

use crate::document::{Document, Value};
use crate::folder::{Folder, folder_of};
use crate::pack::{Contents, Part};
use crate::report::Report;

const DEFAULT_MAX_TURNS: u32 = 50;

/// Reads an agent's folder, given as itself or as its `agent.toml`.
pub fn load_agent(path: &Path, blobs: &dyn Blobs) -> Result<(Agent, Vec<Warning>)> {
    let folder = Folder::on_disk(folder_of(path, "agent.toml")?)?;
    let hint = "add it, with a line like command = \"python3 /agent/main.py\"";
    let text = folder.required_text("agent.toml", hint)?;
    let (mut agent, mut warnings) = parse(&folder, &text)?;
    if let Program::Command { files, .. } = &mut agent.program {
        let (digest, more) = reporting(|report| pack(&folder, blobs, report).map(Some))?;
        *files = Some(digest);
        warnings.extend(more);
    }
    Ok((agent, warnings))
}

/// Reads an `agent.toml` that has no folder. `source` is `builtin:NAME`.
pub fn load_embedded_agent(source: &str, toml: &str) -> Result<Agent> {
    parse(&Folder::in_memory(source, &[]), toml).map(|(agent, _)| agent)
}

/// Gives the first error that `read` returns or reports.
fn reporting<T>(read: impl FnOnce(&Report) -> Result<Option<T>>) -> Result<(T, Vec<Warning>)> {
    let report = Report::default();
    let value = report.ok(read(&report)).flatten();
    report.finish(value).map_err(|mut errors| errors.swap_remove(0))
}

fn parse(folder: &Folder, text: &str) -> Result<(Agent, Vec<Warning>)> {
    reporting(|report| {
        let document = Document::parse(folder.shown("agent.toml"), text, report)?;
        let root = document.root();
        let name = root.get("name");
        let declared = name.string().and_then(|text| {
            let plain = !text.contains(char::is_control);
            name.expect(plain.then_some(text.trim()), "one line of text", "\"my-agent\"")
        });
        let name = declared.map_or_else(|| folder.name(), Ok)?.to_owned();
        Ok(program(&root).map(|program| Agent::new(name, program)))
    })
}

type ReadProgram = fn(&Value) -> Option<Program>;

fn program(root: &Value) -> Option<Program> {
    let (command, program) = (root.get("command"), root.get("program"));
    if command.exists() == program.exists() {
        root.allow_only(&["name", "command", "env", "program", "system_prompt", "max_turns"]);
        program.error(
            "an agent needs either `command` or `program`",
            "write command = \"python3 /agent/main.py\" above any [table]",
        );
        return None;
    }
    if command.exists() {
        root.allow_only(&["name", "command", "env"]);
        let env = root.get("env").env();
        return Some(Program::Command { command: command.string()?.into(), files: None, env });
    }
    let (keys, read) = program.choice::<(&[&str], ReadProgram)>(&[
        ("oracle", (&[], |_| Some(Program::Oracle))),
        ("nop", (&[], |_| Some(Program::Nop))),
        ("tool-loop", (&["system_prompt", "max_turns"], tool_loop)),
    ])?;
    root.allow_only(&[&["name", "program"], keys].concat());
    read(root)
}

fn tool_loop(root: &Value) -> Option<Program> {
    let prompt = root.get("system_prompt");
    if !prompt.exists() {
        let hint = "add system_prompt = \"...\", or use the built-in agent `tool-loop` as it is";
        root.get("program").error("a tool-loop agent needs a `system_prompt`", hint);
    }
    let max_turns = root.get("max_turns").count().unwrap_or(DEFAULT_MAX_TURNS);
    Some(Program::ToolLoop { files: None, max_turns })
}

fn pack(folder: &Folder, blobs: &dyn Blobs, report: &Report) -> Result<Digest> {
    let contents = Contents::of(folder, Part::Agent, &[], report)?;
    if let Some(task) = contents.names().find(|name| name.ends_with("task.toml")) {
        return Err(folder
            .error(task, "this task is in the agent's folder, where the agent could read its tests")
            .hint("give the agent a folder of its own, beside the tasks"));
    }
    contents.pack(blobs)
}
