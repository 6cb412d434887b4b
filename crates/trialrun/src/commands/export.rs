mod cae;
mod chat;
mod csv;
mod junit;
mod verifiers;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;
use trialrun_analysis::TrialRow;
use trialrun_core::{Context, Error, History, Result, Run, Slot, TrialId};
use trialrun_engine::keep::{export_job, export_run, trajectory};
use trialrun_engine::veiled_trials;
use trialrun_store::Store;

use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view::file::{write_file, write_to};
use crate::view::{self, count, json_line};

#[derive(clap::Args)]
pub struct Args {
    /// A run, or one trial as RUN/NUMBER; for verifiers, tasks [default: the last run]
    #[arg(value_name = "ID|TASKS")]
    ids: Vec<String>,

    /// What to write [default: by the name of the output, or jsonl]
    #[arg(short, long)]
    format: Option<Format>,

    /// A file, or a folder for a Harbor job, a package or a run's trajectories [default: stdout]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    #[command(flatten)]
    chat: chat::Flags,

    #[command(flatten)]
    verifiers: verifiers::Flags,
}

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
enum Format {
    /// The whole run, for `trialrun import`
    Archive,
    /// A line of JSON for each trial
    Jsonl,
    /// A row for each trial
    Csv,
    /// A test case for each trial
    Junit,
    /// A trajectory for each trial
    Atif,
    /// A job folder, for `harbor view`
    Harbor,
    /// CAE's suite-summary.json, for each agent and attempt
    Cae,
    /// A line of JSON for each trial, with its messages, tools and reward
    Chat,
    /// Tasks as an environment package for Prime Intellect's verifiers
    Verifiers,
}

impl Format {
    fn of(output: &Path) -> Result<Self> {
        match &*output.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "jsonl" | "ndjson" => Ok(Self::Jsonl),
            "csv" => Ok(Self::Csv),
            "xml" => Ok(Self::Junit),
            "zst" | "tzst" | "" => Ok(Self::Archive),
            _ => {
                let error =
                    Error::new("this name does not tell the format").at(output.display(), None);
                Err(error.hint("give --format, or end it in .jsonl, .csv, .xml or .tar.zst"))
            }
        }
    }
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let output = args.output.as_deref().filter(|it| *it != Path::new("-"));
    let format = args.format.map_or_else(|| output.map_or(Ok(Format::Jsonl), Format::of), Ok)?;
    if format != Format::Chat && args.chat.are_given() {
        return Err(Error::new("a filter by score is only for --format chat").into());
    }
    if format == Format::Verifiers {
        return verifiers::run(&args.ids, &args.verifiers, output, project);
    }
    if args.verifiers.are_given() || args.ids.len() > 1 {
        let error = Error::new("tasks, their filters and splits are only for --format verifiers");
        return Err(error.hint("any other format takes one run or trial").into());
    }
    let id = args.ids.first().map(String::as_str);
    let trial = id.filter(|it| it.contains('/')).map(str::parse::<TrialId>).transpose()?;
    let store = project.store()?;
    // Some formats read the trials twice, and must find them the same.
    let export = || write(&store, id, trial, format, output, &args.chat, project);
    store.at_one_moment(export)?
}

/// A run's trials, or one of them, veiled. They are read as they are written.
pub struct Chosen<'a> {
    store: &'a Store,
    run: &'a Run,
    only: Option<Slot>,
}

impl Chosen<'_> {
    fn slots(&self) -> impl Iterator<Item = Slot> {
        self.run.slots_from(self.only.map_or(1, |it| it.number)).take(self.count())
    }

    fn count(&self) -> usize {
        self.only.map_or(self.run.size(), |_| 1)
    }

    fn trials(&self) -> impl Iterator<Item = Result<(Slot, History)>> {
        veiled_trials(self.store, self.run, self.slots())
    }

    fn each_row(&self, take: impl FnMut(&TrialRow) -> io::Result<()>) -> io::Result<()> {
        self.each_row_in(self.slots(), take)
    }

    fn each_row_in(
        &self,
        slots: impl Iterator<Item = Slot>,
        mut take: impl FnMut(&TrialRow) -> io::Result<()>,
    ) -> io::Result<()> {
        veiled_trials(self.store, self.run, slots).try_for_each(|trial| {
            let (slot, history) = trial.map_err(|it| io::Error::other(it.to_string()))?;
            take(&TrialRow::of(self.run, slot, &history))
        })
    }
}

fn write(
    store: &Store,
    id: Option<&str>,
    trial: Option<TrialId>,
    format: Format,
    output: Option<&Path>,
    filters: &chat::Flags,
    project: &Project,
) -> Outcome {
    let run = &store.run(trial.as_ref().map(|it| &*it.run).or(id))?;
    let only = trial.as_ref().map(|it| run.slot(it.number)).transpose()?;
    let chosen = Chosen { store, run, only };
    let mut trials = chosen.count();
    match (format, output, &trial) {
        (Format::Archive, _, Some(trial)) => {
            let error = Error::new("an archive holds a whole run");
            return Err(error.hint(format!("export `{}`, or give --format", trial.run)).into());
        }
        (Format::Archive, None, _) => {
            return Err(needs_output("an archive is a file", "FILE").into());
        }
        (Format::Archive, Some(file), _) => {
            write_file(file, |out| export_run(store, run.clone(), out))?;
        }
        (Format::Harbor, _, Some(trial)) => {
            let error = Error::new("a Harbor job holds a whole run");
            return Err(error.hint(format!("export `{}`", trial.run)).into());
        }
        (Format::Harbor, None, _) => {
            return Err(needs_output("a Harbor job is a folder", "jobs/NAME").into());
        }
        (Format::Harbor, Some(folder), _) => trials = export_job(store, run, folder)?,
        (Format::Atif, None, None) => {
            return Err(needs_output("a run has a trajectory for each trial", "FOLDER").into());
        }
        (Format::Atif, Some(folder), None) => trials = write_trajectories(&chosen, folder)?,
        (Format::Atif, _, Some(trial)) => {
            let (slot, history) = chosen.trials().next().expect("each slot has a history")?;
            let document = trajectory(store, run, slot, &history)?.ok_or_else(|| {
                let why = if history.tries.is_empty() {
                    "it has not run"
                } else {
                    "its task is held out"
                };
                Error::new(format!("trial {trial} gives no trajectory: {why}"))
            })?;
            write_to(output, |out| json_line(&document, out))?;
        }
        (_, None, _) if project.json => {
            return Err(needs_output("with --json, stdout holds one JSON document", "FILE").into());
        }
        (Format::Jsonl, ..) => write_to(output, |out| chosen.each_row(|it| json_line(it, out)))?,
        (Format::Chat, ..) => {
            trials = 0;
            write_to(output, |out| chat::write(&chosen, filters, &mut trials, out))?
        }
        (Format::Verifiers, ..) => unreachable!("it takes no run"),
        (Format::Cae, ..) => trials = cae::write(&chosen, output)?,
        (Format::Csv, ..) => write_to(output, |out| csv::write(&chosen, out))?,
        (Format::Junit, ..) => write_to(output, |out| junit::write(&chosen, out))?,
    }
    if let Some(path) = output.map(|it| it.display().to_string()) {
        let (run, held_out) = (&run.id, run.tasks.iter().filter(|it| it.held_out).count());
        let document = json!({ "run": run, "format": format, "path": path, "trials": trials, "held_out_tasks": held_out });
        project.print(&document, || {
            let note = (held_out > 0).then(|| {
                format!(
                    "\nThe instructions and transcripts of {} are left out.",
                    count(held_out, "held-out task")
                )
            });
            format!(
                "Wrote {} of run {run} to {path}{}",
                count(trials, "trial"),
                note.unwrap_or_default()
            )
        })?;
    }
    Ok(Exit::Done)
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text.trim().parse().ok().filter(|it| (0.0..=1.0).contains(it));
    share.ok_or("expected a number from 0 to 1")
}

fn needs_output(why: &str, what: &str) -> Error {
    Error::new(why).hint(format!("give -o {what}"))
}

/// Gives how many there are.
fn write_trajectories(chosen: &Chosen, folder: &Path) -> Result<usize> {
    fs::create_dir_all(folder).context(format_args!("cannot make {}", folder.display()))?;
    let mut written = 0;
    for trial in chosen.trials() {
        let (slot, history) = trial?;
        let Some(document) = trajectory(chosen.store, chosen.run, slot, &history)? else {
            continue;
        };
        let file = folder.join(format!("{}-{}.json", chosen.run.id, slot.number));
        write_to(Some(&file), |out| json_line(&document, out))?;
        written += 1;
    }
    Ok(written)
}

/// On one line, with nothing that a terminal obeys or XML forbids.
fn plain(text: &str) -> String {
    view::one_line(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
