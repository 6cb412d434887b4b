use std::fs;
use std::path::PathBuf;

use clap::CommandFactory;
use serde_json::json;
use trialrun_core::Context;

use crate::Cli;
use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view::reference;

#[derive(clap::Args)]
pub struct Args {
    /// Write a man page for each command into this folder instead
    #[arg(long, value_name = "DIR")]
    man: Option<PathBuf>,
}

pub fn run(Args { man }: Args, project: &Project) -> Outcome {
    let Some(folder) = man else {
        let text = reference::markdown(Cli::command());
        project.print(&json!({ "markdown": text }), || text.clone())?;
        return Ok(Exit::Done);
    };
    let path = folder.display().to_string();
    fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
        .context(format_args!("cannot write man pages to {path}"))?;
    project.print(&json!({ "path": path }), || format!("Wrote man pages to {path}"))?;
    Ok(Exit::Done)
}
