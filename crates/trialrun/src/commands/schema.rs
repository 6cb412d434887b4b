use trialrun_formats::experiment::Experiment;

use crate::exit::{Exit, Outcome};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, project: &Project) -> Outcome {
    let schema = Experiment::schema();
    project.print(&schema, || format!("{schema:#}"))?;
    Ok(Exit::Done)
}
