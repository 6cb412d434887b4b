//! `world`: try worlds, make tasks of them, and read and fork what agents did in them.

mod branch;
mod log;
mod make;
mod play;

use std::path::PathBuf;

use serde_json::{Value, json};
use trialrun_core::Result;
use trialrun_engine::world::{TREATMENTS, treatment};
use trialrun_plumbing::quoted_if_needed;
use trialrun_worlds::{BUILTINS, Command};

use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view::{self, table};

#[derive(clap::Subcommand)]
pub enum Args {
    /// List the built-in worlds and their profiles
    List,
    /// Operate a world yourself, seeing what an agent sees
    Play(play::Args),
    /// Write tasks of a world, from seeds and profiles
    Make(make::Args),
    /// Print every attempt that a trial made in its world
    Log(log::Args),
    /// Write tasks that begin at a step of a trial
    Branch(branch::Args),
    /// Set a run's branches beside the trials that they came from
    Compare {
        /// A run of branches [default: the last]
        run: Option<String>,
    },
    /// Write the open, guided and planned variants of an agent
    Treatments {
        /// A built-in agent that takes skills, such as tool-loop or claude-code
        agent: String,
        /// Where their three folders go
        #[arg(short, long, value_name = "DIR", default_value = "treatments")]
        out: PathBuf,
    },
}

pub fn run(args: Args, project: &Project) -> Outcome {
    match args {
        Args::List => list(project)?,
        Args::Play(args) => return play::run(args, project),
        Args::Make(args) => return make::run(args, project),
        Args::Log(args) => log::run(args, project)?,
        Args::Branch(args) => branch::run(args, project)?,
        Args::Compare { run } => branch::compare(run.as_deref(), project)?,
        Args::Treatments { agent, out } => treatments(&agent, out, project)?,
    }
    Ok(Exit::Done)
}

fn list(project: &Project) -> Result<()> {
    let worlds = BUILTINS.iter().map(|it| {
        let profiles = it.profiles.iter().map(|it| json!({ "name": it.0, "about": it.1 }));
        json!({ "name": it.name, "about": it.about, "version": it.version, "profiles": Vec::from_iter(profiles) })
    });
    project.print(&json!({ "worlds": Vec::from_iter(worlds) }), || {
        let describe = |it: &trialrun_worlds::Builtin| {
            let rows = it.profiles.iter().map(|it| [it.0.to_owned(), it.1.to_owned()]);
            format!("{}: {}\n{}", it.name, it.about, view::indented(&table(["", ""], rows)))
        };
        Vec::from_iter(BUILTINS.iter().map(describe)).join("\n")
    })
}

fn treatments(agent: &str, out: PathBuf, project: &Project) -> Result<()> {
    let drafts: Vec<_> = TREATMENTS.iter().map(|it| treatment(it, agent)).collect::<Result<_>>()?;
    let (mut written, mut flags) = (Vec::new(), String::new());
    let folders = TREATMENTS.map(|it| out.join(it));
    for (index, (folder, draft)) in folders.iter().zip(drafts).enumerate() {
        // Half a set might be compared with what is left of another.
        let undo = |_: &_| folders[..index].iter().for_each(|it| drop(std::fs::remove_dir_all(it)));
        written.extend(draft.write(folder).inspect_err(undo)?);
        flags += &format!(" -a {}", quoted_if_needed(folder.display()));
    }
    project.print(&json!({ "written": written }), || {
        let lines: String = written.iter().map(|it| format!("Wrote {it}\n")).collect();
        format!("{lines}Next: trialrun run builtin:worlds{flags} -m PROVIDER/MODEL")
    })
}

/// `NAME`, then either `KEY=VALUE ...` or one JSON object. A value that is not JSON is text.
fn command(text: &str) -> Result<Command, String> {
    let text = text.trim();
    let (name, mut rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    if rest.trim_start().starts_with('{') {
        let read = serde_json::from_str(rest).map_err(|it| format!("the JSON is not valid: {it}"));
        return read.map(|it| Command::new(name, it));
    }
    let mut arguments = serde_json::Map::new();
    while !rest.trim().is_empty() {
        let pair =
            rest.trim_start().split_once('=').filter(|it| !it.0.contains(char::is_whitespace));
        let (key, after) = pair.ok_or("write each argument as KEY=VALUE")?;
        let mut values = serde_json::Deserializer::from_str(after).into_iter::<Value>();
        let (value, word) = (values.next(), after.find(char::is_whitespace).unwrap_or(after.len()));
        let (value, end) = match value {
            Some(Ok(value)) if word > 0 && values.byte_offset() >= word => {
                (value, values.byte_offset())
            }
            _ => (after[..word].into(), word),
        };
        arguments.insert(key.into(), value);
        rest = &after[end..];
    }
    Ok(Command::new(name, arguments.into()))
}
