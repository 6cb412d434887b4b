use std::path::PathBuf;

use serde_json::json;
use trialrun_engine::keep::{Imported, IncomingRun};
use trialrun_store::Store;

use crate::exit::{Exit, Outcome};
use crate::flags::SandboxFlags;
use crate::project::Project;
use crate::view::{self, count};

#[derive(clap::Args)]
pub struct Args {
    /// What `trialrun export RUN -o FILE` wrote
    file: PathBuf,

    /// The run's id here [default: its own]
    #[arg(long)]
    name: Option<String>,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let incoming = IncomingRun::read(&args.file)?;
    let engine =
        project.engine(Store::create(project.store_folder())?, &SandboxFlags::default())?;
    let Imported { run, trials, is_new, warnings } = incoming.add(&engine, args.name.as_deref())?;
    view::warn(&warnings);
    project.print(&json!({ "run": run, "trials": trials, "new": is_new }), || match is_new {
        true => format!("Imported run {run}: {}", count(trials, "trial")),
        false => format!("The store already has this run, as {run}"),
    })?;
    Ok(Exit::Done)
}
