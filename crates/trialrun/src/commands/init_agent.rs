use std::path::PathBuf;

use serde_json::json;
use trialrun_engine::Draft;
use trialrun_plumbing::quoted_if_needed;

use crate::exit::{Exit, Outcome};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make, which also names the agent
    name: PathBuf,

    /// The built-in agent to vary, such as claude-code or codex@VERSION [default: a small script]
    #[arg(long, value_name = "AGENT")]
    from: Option<String>,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let folder = &args.name;
    let written = args.from.as_deref().map_or_else(Draft::agent, Draft::variant)?.write(folder)?;
    project.print(&json!({ "written": written }), || {
        let lines: String = written.iter().map(|it| format!("Wrote {it}\n")).collect();
        let path = quoted_if_needed(PathBuf::from(".").join(folder).display());
        format!("{lines}Next: trialrun run builtin:smoke -a {path} -m PROVIDER/MODEL")
    })?;
    Ok(Exit::Done)
}
