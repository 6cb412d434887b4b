use serde_json::json;
use trialrun_engine::keep::cancel;
use trialrun_engine::remote::Submission;

use super::cluster::{ClusterFlags, open_submission};
use crate::exit::{Exit, Outcome};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// The run to stop
    run: String,

    /// For a cluster that is gone: tell it nothing, and give up the results not yet collected
    #[arg(long)]
    abandon: bool,
}

pub fn run(Args { run, abandon }: Args, project: &Project) -> Outcome {
    let store = project.store()?;
    let process = cancel(&store, &run)?;
    // A run that was stopped while it was being prepared is not in the store.
    let submission = if store.has_run(&run)? { open_submission(&store, &run)? } else { None };
    if submission.is_some() && abandon {
        Submission::abandon(&store, &run)?;
    } else if submission.is_some() {
        let cluster = ClusterFlags::to_cancel().connect(project, submission.as_ref());
        let cluster = cluster.map_err(|error| {
            let hint = error.hint.iter().map(|it| format!("{it}; ")).collect::<String>();
            error.hint(format!("{hint}if the cluster is gone, give --abandon"))
        })?;
        let engine = project.engine_on(cluster, store, &Default::default())?;
        engine.cancel();
        engine.collect(&run, &mut |_| {})?;
    }
    let cancelled = process.is_some() || submission.is_some();
    let document = json!({ "run": run, "cancelled": cancelled, "process": process });
    project.print(&document, || match process {
        Some(process) => format!("Stopped process {process}, which was writing run {run}"),
        None if cancelled && abandon => format!("Run {run} no longer waits for the cluster"),
        None if cancelled => format!("Stopped run {run} on the cluster, and collected its results"),
        None => format!("No process is writing run {run}"),
    })?;
    Ok(Exit::Done)
}
