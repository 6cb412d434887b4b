//! Other systems' benchmarks and agents, read as they are.

use std::path::{Path, PathBuf};

use trialrun_core::{Agent, Blobs, Error, Result, Warning};

use crate::Loaded;

const FORMATS: &[&dyn Format] = &[
];

/// The paths of tasks, each of which loads as one task and is then that task's `source`.
pub type Found = Result<Vec<PathBuf>, Vec<Error>>;

pub trait Format: Sync {
    /// The tasks that a file or folder stands for, if it is of this format. It is asked of a file
    /// that the user names, and of each folder of a search, which then goes no deeper there.
    fn find(&self, path: &Path) -> Option<Found>;

    fn load(&self, task: &Path, blobs: &dyn Blobs) -> Result<Loaded, Vec<Error>>;

    /// Asked of a file or folder that has no `agent.toml`.
    fn agent(&self, path: &Path, blobs: &dyn Blobs) -> Option<Result<(Agent, Vec<Warning>)>>;
}

pub fn find(path: &Path) -> Option<(&'static dyn Format, Found)> {
    FORMATS.iter().find_map(|format| Some((*format, format.find(path)?)))
}

pub fn agent(path: &Path, blobs: &dyn Blobs) -> Option<Result<(Agent, Vec<Warning>)>> {
    let is_ours = path.ends_with("agent.toml") || path.join("agent.toml").exists();
    FORMATS.iter().filter(|_| !is_ours).find_map(|format| format.agent(path, blobs))
}
