use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::Cli;
use crate::exit::{Exit, Outcome};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that is to load the script
    shell: Shell,
}

pub fn run(Args { shell }: Args, project: &Project) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "trialrun", &mut script);
    let script = String::from_utf8_lossy(&script);
    project.print(&json!({ "script": script }), || script.to_string())?;
    Ok(Exit::Done)
}
