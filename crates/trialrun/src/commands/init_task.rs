use trialrun_core::Error;

use crate::exit::Outcome;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &Project) -> Outcome {
    Err(Error::new("this command is not built yet").into())
}
