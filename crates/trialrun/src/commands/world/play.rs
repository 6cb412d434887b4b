use std::io::{self, BufRead, IsTerminal, Read};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use trialrun_core::world::Simulation;
use trialrun_core::{Error, Result, Verdict};
use trialrun_engine::world::{Draw, draw, world_task};
use trialrun_store::Store;
use trialrun_worlds::{Action, Controller, Host, InMemory};

use crate::exit::{Exit, Outcome};
use crate::flags::{self, JudgeFlags, SandboxFlags};
use crate::project::Project;
use crate::view::progress::Progress;
use crate::view::{self, indented, table};

const MAX_LINE_BYTES: u64 = 1 << 20;
const HELP: &str = "Type an action as NAME KEY=VALUE ..., or one of: :actions, :look, :hint, :quit";

#[derive(clap::Args)]
pub struct Args {
    /// A built-in world, or a task that has a world
    world: String,

    /// The kind of scenario [default: the task's own, or the world's first]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,

    /// Which scenario of that kind [default: the task's own, or 0]
    #[arg(long)]
    seed: Option<u64>,

    #[command(flatten)]
    sandbox: SandboxFlags,
}

/// Only a dataset's task needs the project's store.
pub fn store_for(source: &str, project: &Project) -> Result<(Store, Option<TempDir>)> {
    match source.contains('@') && Store::exists(project.store_folder()) {
        true => project.store().map(|it| (it, None)),
        false => project.scratch_store().map(|it| (it.0, Some(it.1))),
    }
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let (store, _scratch) = store_for(&args.world, project)?;
    let asked = Draw { profile: args.profile, seed: args.seed, ..Draw::default() };
    let task = draw(&world_task(&args.world, &store)?, asked)?;
    let settings = flags::settings(project, &args.sandbox, &JudgeFlags::default())?;
    let (engine, mut progress) = (project.engine(store, &args.sandbox)?, Progress::default());
    let mut lines = typed_lines(|| engine.is_cancelled());
    let verdict =
        engine.with_world(&task, settings, &mut |it| progress.show(it), |scenario, open| {
            let reference = match &scenario.simulation {
                Simulation::Builtin { name, .. } => {
                    Some((trialrun_worlds::builtin(name)?.reference)())
                }
                Simulation::Program { .. } => None,
            };
            let host = Host::open(scenario, open, Vec::new(), Box::new(InMemory))?;
            Player { host, reference, is_json: project.json }.play(&task.instruction, &mut lines)
        })?;
    let Verdict { metrics, notes, .. } = &verdict;
    let shown = json!({ "metrics": metrics, "notes": notes });
    view::print(&if project.json { shown.to_string() } else { outline("Evaluation", &shown) })?;
    Ok(if engine.is_cancelled() { Exit::Interrupted } else { Exit::Done })
}

/// Read on a thread of its own, so that Ctrl-C need not wait for a line.
fn typed_lines(is_cancelled: impl Fn() -> bool) -> impl Iterator<Item = String> {
    let (sender, lines) = mpsc::sync_channel(0);
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        let mut read = std::iter::from_fn(|| {
            let mut line = Vec::new();
            input.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line).ok()?;
            if line.len() as u64 > MAX_LINE_BYTES {
                view::warn(&[Error::new("a line is over the limit of 1 MiB, so play ends here")]);
                return None;
            }
            Some(line).filter(|it| !it.is_empty())
        });
        read.try_for_each(|it| sender.send(String::from_utf8_lossy(&it).replace('\u{feff}', "")))
    });
    std::iter::from_fn(move || {
        if io::stdin().is_terminal() {
            eprint!("> ");
        }
        while !is_cancelled() {
            match lines.recv_timeout(Duration::from_millis(50)) {
                Err(RecvTimeoutError::Timeout) => {}
                line => return line.ok(),
            }
        }
        None
    })
}

struct Player<'a> {
    host: Host<'a>,
    reference: Option<Box<dyn Controller>>,
    /// Then each answer is one line of JSON.
    is_json: bool,
}

impl Player<'_> {
    fn play(mut self, brief: &str, lines: &mut impl Iterator<Item = String>) -> Result<Verdict> {
        if !self.is_json {
            view::print(&format!("{}\n\n{}\n{HELP}\n\n", brief.trim_end(), self.actions()))?;
        }
        'episode: while self.host.begin()? {
            self.show("Now", self.host.observation())?;
            while self.host.halt().is_none() {
                match lines.next().as_deref().map(str::trim) {
                    None | Some(":quit" | ":q") => break 'episode,
                    Some(line) => self.answer(line)?,
                }
            }
            if !self.host.leave()? {
                break;
            }
        }
        self.host.judgement().map(|it| it.verdict)
    }

    fn answer(&mut self, line: &str) -> Result<()> {
        match line {
            "" => Ok(()),
            ":actions" if self.is_json => self.show("", json!({ "actions": self.host.actions() })),
            ":actions" => view::print(&self.actions()),
            ":look" => self.show("Now", self.host.observation()),
            ":hint" => {
                let view = &self.host.observation()["view"];
                let hint = self.reference.as_mut().and_then(|it| it.decide(view));
                let hint = hint.map(|it| format!("{} {}", it.name, it.arguments));
                self.show("The reference controller", json!({ "hint": hint }))
            }
            _ if line.starts_with([':', '?']) => self.show("Help", json!({ "help": HELP })),
            _ => {
                let acted =
                    super::command(line).and_then(|it| self.host.act(&it).map_err(|it| it.detail));
                self.host.failure()?;
                match acted {
                    Ok(result) if self.is_json => self.show("", result),
                    Ok(result) if result["status"] == "rejected" => {
                        let breaks = self.host.tally().breaks.iter();
                        view::warn(&Vec::from_iter(breaks.map(|it| Error::new(&it.1))));
                        self.show("Rejected", result["reason"].clone())
                    }
                    Ok(mut result) => {
                        self.show("Accepted", result["task_receipt"].take())?;
                        self.show("Now", result["next_observation"].take())
                    }
                    Err(why) => self.show("Refused", json!({ "error": why })),
                }
            }
        }
    }

    fn show(&self, title: &str, mut value: Value) -> Result<()> {
        if self.is_json {
            return view::print(&value.to_string());
        }
        value.as_object_mut().map(|it| it.remove("decision_id"));
        view::print(&outline(title, &value))
    }

    fn actions(&self) -> String {
        let row = |Action { name, description, input_schema }: &Action| {
            let properties = input_schema["properties"].as_object().into_iter().flatten();
            let arguments = properties.map(|(key, schema)| {
                let choices =
                    schema["enum"].as_array().map(|it| Vec::from_iter(it.iter().map(plain)));
                format!(
                    " {key}={}",
                    choices
                        .map_or_else(|| plain(&schema["type"]).to_uppercase(), |it| it.join("|"))
                )
            });
            format!(
                "{name}{}\n{}",
                arguments.collect::<String>(),
                indented(&view::one_line(description))
            )
        };
        format!("Actions\n{}", indented(&self.host.actions().iter().map(row).collect::<String>()))
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::String(text) => view::one_line(text),
        other => other.to_string(),
    }
}

/// JSON for reading: a line to each value, or to each item of a list.
fn outline(title: &str, value: &Value) -> String {
    let is_flat = |it: &Value| !it.is_object() && !it.is_array();
    let body: String = match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().map(|(key, value)| outline(key, value)).collect()
        }
        Value::Array(items) if items.iter().any(|it| it.is_string() || !is_flat(it)) => {
            let cell = |(key, value): (&String, &Value)| format!("{key}={}", plain(value));
            let row = |item: &Value| match item.as_object() {
                Some(fields) => [Vec::from_iter(fields.iter().map(cell)).join("  ")],
                None => [plain(item)],
            };
            table([""], items.iter().map(row))
        }
        other => return format!("{}: {}\n", view::one_line(title), plain(other)),
    };
    format!("{}:\n{}", view::one_line(title), indented(&body))
}
