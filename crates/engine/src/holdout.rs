//! Held-out tasks.

use trialrun_core::{Result, Run, Task};

use crate::Engine;

/// Called before any agent is to attempt `tasks`.
pub fn admit(_engine: &Engine, _run: &Run, _tasks: &[Task]) -> Result<()> {
    Ok(())
}
