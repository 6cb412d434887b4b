//! Harbor's job folders, in and out.

mod export;
mod import;
mod tasks;

pub use export::export_job;
pub use import::{JobOptions, import_job};
use trialrun_core::{Agent, Error, Program, Result};

/// Stands for the command of an agent that only Harbor can launch.
const BY_HARBOR: &str = "(launched by Harbor)";

/// Neither the agents of a Harbor job nor the files that they left are here.
pub(crate) fn refuse_harbors(agents: &[Agent]) -> Result<()> {
    let is_harbors = |it: &&Agent| matches!(&it.program, Program::Command { command, .. } if command == BY_HARBOR);
    agents.iter().find(is_harbors).map_or(Ok(()), |agent| {
        Err(Error::new(format!(
            "agent `{}` ran in Harbor, so it cannot be run or graded here",
            agent.name
        ))
        .hint("resume or regrade its job with Harbor, and import the result"))
    })
}
