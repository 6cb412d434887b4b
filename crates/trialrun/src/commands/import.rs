use std::path::PathBuf;

use serde_json::json;
use trialrun_core::{Error, Range};
use trialrun_engine::keep::{Imported, IncomingRun, JobOptions, import_job};
use trialrun_engine::training::{fetch_samples, import_samples};
use trialrun_formats::samples::Samples;
use trialrun_store::Store;

use crate::exit::{Exit, Outcome};
use crate::flags::SandboxFlags;
use crate::project::Project;
use crate::view::{self, count};

#[derive(clap::Args)]
pub struct Args {
    /// What `trialrun export RUN -o FILE` wrote, the folder of a Harbor job, the results of
    /// verifiers, or prime:ID for an evaluation on Prime's platform
    #[arg(value_name = "PATH")]
    file: PathBuf,

    /// The run's id here [default: its own]
    #[arg(long)]
    name: Option<String>,

    /// For a Harbor job or samples: where the tasks are now, or their exported environment
    #[arg(long, value_name = "FOLDER")]
    tasks: Option<PathBuf>,

    /// For a Harbor job or samples: the range of the rewards [default: 0..1]
    #[arg(long, value_name = "LOW..HIGH", allow_hyphen_values = true)]
    score_range: Option<Range>,

    /// For samples that do not name their model
    #[arg(short, long)]
    model: Option<String>,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let Args { file, name, tasks, score_range, model } = args;
    trialrun_formats::refuse_special(&file)?;
    let engine =
        || project.engine(Store::create(project.store_folder())?, &SandboxFlags::default());
    let options = JobOptions { name, tasks, score_range, secrets: Vec::new() };
    let hosted = file.to_str().and_then(|it| it.strip_prefix("prime:"));
    let Imported { run, trials, is_new, warnings } = if hosted.is_some() || Samples::are_at(&file) {
        let engine = engine()?;
        let samples = match hosted {
            Some(id) => fetch_samples(id, model.as_deref(), &engine.store)?,
            None => Samples::read(&file, model.as_deref(), &*engine.store)?,
        };
        import_samples(&engine, samples, &options)?
    } else if model.is_some() {
        return Err(Error::new("--model is only for the samples of verifiers").into());
    } else if file.is_dir() {
        import_job(&engine()?, &file, &options)?
    } else {
        let incoming = IncomingRun::read(&file)?;
        if options.tasks.is_some() || score_range.is_some() {
            let error = Error::new("--tasks and --score-range are for a Harbor job or samples");
            return Err(error.hint("an archive holds its tasks and its range").into());
        }
        incoming.add(&engine()?, options.name.as_deref())?
    };
    view::warn(&warnings);
    project.print(&json!({ "run": run, "trials": trials, "new": is_new }), || match is_new {
        true => format!("Imported run {run}: {}", count(trials, "trial")),
        false => format!("The store already has this run, as {run}"),
    })?;
    Ok(Exit::Done)
}
