mod cae;
mod csv;
mod junit;

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;
use trialrun_analysis::Results;
use trialrun_core::{Context, Error, Result, TrialId};
use trialrun_engine::keep::{export_job, export_run, trajectory};
use trialrun_store::Store;

use super::show::veiled_results;
use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view::{self, count};

#[derive(clap::Args)]
pub struct Args {
    /// A run, or one trial as RUN/NUMBER [default: the last run]
    id: Option<String>,

    /// [default: by the name of the output, or jsonl]
    #[arg(short, long)]
    format: Option<Format>,

    /// A file, or a folder for a Harbor job or a run's trajectories [default: stdout]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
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
}

impl Format {
    fn of(output: &Path) -> Result<Self> {
        match &*output.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "jsonl" | "ndjson" => Ok(Self::Jsonl),
            "csv" => Ok(Self::Csv),
            "xml" => Ok(Self::Junit),
            "json" | "tsv" | "txt" | "xlsx" | "html" | "md" => {
                let error =
                    Error::new("this name does not tell the format").at(output.display(), None);
                Err(error.hint("give --format, or end it in .jsonl, .csv, .xml or .tar.zst"))
            }
            _ => Ok(Self::Archive),
        }
    }
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let output = args.output.as_deref().filter(|it| *it != Path::new("-"));
    let format = args.format.map_or_else(|| output.map_or(Ok(Format::Jsonl), Format::of), Ok)?;
    let trial =
        args.id.as_deref().filter(|it| it.contains('/')).map(str::parse::<TrialId>).transpose()?;
    let store = project.store()?;
    let mut results =
        veiled_results(&store, trial.as_ref().map(|it| &*it.run).or(args.id.as_deref()))?;
    if let Some(trial) = &trial {
        let slot = results.run.slot(trial.number)?;
        results.trials.retain(|it| it.0 == slot);
    }
    let mut trials = results.trials.len();
    match (format, output, &trial) {
        (Format::Archive, _, Some(trial)) => {
            let error = Error::new("an archive holds a whole run");
            return Err(error.hint(format!("export `{}`, or give --format", trial.run)).into());
        }
        (Format::Archive, None, _) => {
            return Err(needs_output("an archive is a file", "FILE").into());
        }
        (Format::Archive, Some(file), _) => {
            write_file(file, |out| export_run(&store, results.run.clone(), out))?;
        }
        (Format::Harbor, _, Some(trial)) => {
            let error = Error::new("a Harbor job holds a whole run");
            return Err(error.hint(format!("export `{}`", trial.run)).into());
        }
        (Format::Harbor, None, _) => {
            return Err(needs_output("a Harbor job is a folder", "jobs/NAME").into());
        }
        (Format::Harbor, Some(folder), _) => trials = export_job(&store, &results, folder)?,
        (Format::Atif, None, None) => {
            return Err(needs_output("a run has a trajectory for each trial", "FOLDER").into());
        }
        (Format::Atif, Some(folder), None) => {
            trials = write_trajectories(&store, &results, folder)?
        }
        (Format::Atif, _, Some(trial)) => {
            let (slot, history) = &results.trials[0];
            let document = trajectory(&store, &results.run, *slot, history)?.ok_or_else(|| {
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
        (Format::Jsonl, ..) => {
            write_to(output, |out| results.rows().try_for_each(|it| json_line(&it, out)))?
        }
        (Format::Cae, ..) => trials = cae::write(&store, &results, output)?,
        (Format::Csv, ..) => write_to(output, |out| csv::write(&results, out))?,
        (Format::Junit, ..) => write_to(output, |out| junit::write(&results, out))?,
    }
    if let Some(path) = output.map(|it| it.display().to_string()) {
        let (run, held_out) =
            (&results.run.id, results.run.tasks.iter().filter(|it| it.held_out).count());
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

fn needs_output(why: &str, what: &str) -> Error {
    Error::new(why).hint(format!("give -o {what}"))
}

fn json_line(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

/// Gives how many there are.
fn write_trajectories(store: &Store, results: &Results, folder: &Path) -> Result<usize> {
    fs::create_dir_all(folder).context(format_args!("cannot make {}", folder.display()))?;
    let mut written = 0;
    for (slot, history) in &results.trials {
        let Some(document) = trajectory(store, &results.run, *slot, history)? else { continue };
        let file = folder.join(format!("{}-{}.json", results.run.id, slot.number));
        write_to(Some(&file), |out| json_line(&document, out))?;
        written += 1;
    }
    Ok(written)
}

fn write_to(
    file: Option<&Path>,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    match file {
        Some(file) => write_file(file, |out| {
            fill(out).context(format_args!("cannot write {}", file.display()))
        }),
        None => {
            let mut out = BufWriter::new(io::stdout().lock());
            match fill(&mut out).and_then(|()| out.flush()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                written => written.context("cannot print"),
            }
        }
    }
}

/// A file appears whole or not at all. What is no file, such as a pipe, is written to in place.
pub fn write_file(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let action = format!("cannot write {}", path.display());
    let pour = |file: &fs::File| {
        let mut out = BufWriter::new(file);
        fill(&mut out).and_then(|()| out.flush().context(&action))
    };
    if fs::metadata(path).is_ok_and(|it| !it.is_file()) {
        return pour(&fs::File::options().write(true).open(path).context(&action)?);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path)).context(&action)?;
    let draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(&path))
        .map_err(|error| error.kind())
        .context(&action)?;
    pour(draft.as_file())?;
    draft.as_file().sync_data().context(&action)?;
    draft.persist(path).map(drop).context(action)
}

/// On one line, with nothing that a terminal obeys or XML forbids.
fn plain(text: &str) -> String {
    view::one_line(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
