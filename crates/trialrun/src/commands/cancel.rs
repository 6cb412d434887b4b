use serde_json::json;
use trialrun_engine::keep::cancel;

use super::cluster::{ClusterFlags, open_posting};
use crate::exit::{Exit, Outcome};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// The run to stop
    run: String,
}

pub fn run(Args { run }: Args, project: &Project) -> Outcome {
    let store = project.store()?;
    let process = cancel(&store, &run)?;
    let posting = open_posting(&store, &run)?;
    if posting.is_some() {
        let cluster = ClusterFlags::default().connect(project, posting.as_ref())?;
        let engine = project.engine_on(cluster, store, &Default::default())?;
        engine.cancel();
        engine.collect(&run, &mut |_| {})?;
    }
    let cancelled = process.is_some() || posting.is_some();
    let document = json!({ "run": run, "cancelled": cancelled, "process": process });
    project.print(&document, || match process {
        Some(process) => format!("Stopped process {process}, which was writing run {run}"),
        None if cancelled => format!("Stopped run {run} on the cluster, and collected its results"),
        None => format!("No process is writing run {run}"),
    })?;
    Ok(Exit::Done)
}
