use serde_json::json;
use trialrun_core::Error;
use trialrun_engine::keep::{Collected, gc};

use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view::{self, count};

#[derive(clap::Args)]
pub struct Args {
    /// Delete this run first, for good; repeatable
    #[arg(long, value_name = "RUN")]
    delete: Vec<String>,

    /// Say what would go, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let Collected { deleted_runs, freed } = gc(&mut project.store()?, args.delete, args.dry_run)?;
    if freed.is_none() {
        let warning = Error::new("another process is writing to the store, so no space is freed");
        view::warn(&[warning.hint("run `trialrun gc` again once it has ended")]);
    }
    let document = json!({ "dry_run": args.dry_run, "deleted_runs": deleted_runs, "freed": freed });
    project.print(&document, || {
        let (deleted, free) =
            if args.dry_run { ("Would delete", "Would free") } else { ("Deleted", "Freed") };
        let runs = deleted_runs.iter().map(|run| format!("{deleted} run {run}\n"));
        let freed = freed.as_ref().map(|it| {
            format!(
                "{free} {:.1} MB: {}, {} and {}",
                it.bytes as f64 / 1e6,
                count(it.blobs, "blob"),
                count(it.temporary_files, "temporary file"),
                count(it.lease_files, "lease file")
            )
        });
        runs.chain(freed).collect()
    })?;
    Ok(Exit::Done)
}
