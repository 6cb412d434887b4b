//! Agents' own programs, installed once.

use trialrun_core::{Result, Run, Task};
use trialrun_gateway::Gateway;

use crate::Engine;
use crate::plan::Purpose;
use crate::stream::Emitter;

pub struct Installed;

/// Called once the inputs are checked, and before the tasks' images are built.
pub fn prepare(
    _engine: &Engine,
    _run: &mut Run,
    _tasks: &[Task],
    _purpose: Purpose,
    _gateway: &Gateway,
    _emitter: &Emitter,
) -> Result<Installed> {
    Ok(Installed)
}
