use serde_json::json;
use trialrun_engine::keep::cancel;

use crate::exit::{Exit, Outcome};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    run: String,
}

pub fn run(Args { run }: Args, project: &Project) -> Outcome {
    let process = cancel(&project.store()?, &run)?;
    let document = json!({ "run": run, "cancelled": process.is_some(), "process": process });
    project.print(&document, || match process {
        Some(process) => format!("Stopped process {process}, which was writing run {run}"),
        None => format!("No process is writing run {run}"),
    })?;
    Ok(Exit::Done)
}
