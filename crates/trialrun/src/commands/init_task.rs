use std::path::PathBuf;

use serde_json::json;
use trialrun_engine::Draft;
use trialrun_plumbing::quoted_if_needed;

use crate::exit::{Exit, Outcome};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make; its last part names the task
    name: PathBuf,
}

/// `kind` is `task`, `template` or `world`.
pub fn run(kind: &str, Args { name: folder }: Args, project: &Project) -> Outcome {
    let shown = folder.display().to_string();
    let written = Draft::starter(&format!("starters/{kind}"))?.write(&folder)?;
    project.print(&json!({ "task": shown, "written": written }), || {
        let lines: String = written.iter().map(|it| format!("Wrote {it}\n")).collect();
        format!("{lines}Next: trialrun check {}", quoted_if_needed(&shown))
    })?;
    Ok(Exit::Done)
}
