use std::path::PathBuf;

use serde_json::json;
use trialrun_core::{Error, Range};
use trialrun_engine::keep::{Imported, IncomingRun, JobOptions, import_job};
use trialrun_store::Store;

use crate::exit::{Exit, Outcome};
use crate::flags::SandboxFlags;
use crate::project::Project;
use crate::view::{self, count};

#[derive(clap::Args)]
pub struct Args {
    /// What `trialrun export RUN -o FILE` wrote, or the folder of a Harbor job
    #[arg(value_name = "PATH")]
    file: PathBuf,

    /// The run's id here [default: its own]
    #[arg(long)]
    name: Option<String>,

    /// For a Harbor job: where the folders of its tasks are now
    #[arg(long, value_name = "FOLDER")]
    tasks: Option<PathBuf>,

    /// For a Harbor job: the range of its rewards [default: 0..1]
    #[arg(long, value_name = "LOW..HIGH", allow_hyphen_values = true)]
    score_range: Option<Range>,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let Args { file, name, tasks, score_range } = args;
    let engine =
        || project.engine(Store::create(project.store_folder())?, &SandboxFlags::default());
    let Imported { run, trials, is_new, warnings } = if file.is_dir() {
        import_job(
            &engine()?,
            &file,
            &JobOptions { name, tasks, score_range, secrets: Vec::new() },
        )?
    } else {
        let incoming = IncomingRun::read(&file)?;
        if tasks.is_some() || score_range.is_some() {
            let error = Error::new("--tasks and --score-range are for a Harbor job");
            return Err(error.hint("an archive holds its tasks and its range").into());
        }
        incoming.add(&engine()?, name.as_deref())?
    };
    view::warn(&warnings);
    project.print(&json!({ "run": run, "trials": trials, "new": is_new }), || match is_new {
        true => format!("Imported run {run}: {}", count(trials, "trial")),
        false => format!("The store already has this run, as {run}"),
    })?;
    Ok(Exit::Done)
}
