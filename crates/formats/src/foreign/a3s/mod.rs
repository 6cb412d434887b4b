//! A3S Bench: task bundles, agent packages and suites.

mod acl;
mod asset;
mod imported;
mod judge;
mod metrics;
pub mod suite;
mod task;
mod workspace;

use std::path::{Path, PathBuf};

use trialrun_core::{Agent, Blobs, Error, Operation, Result, Step, Warning};

use self::acl::Node;
use super::{Format, Found};
use crate::Loaded;
use crate::folder::{Folder, folder_of};
use crate::report::Report;

const TASK_FILE: &str = "task.acl";
const WORKSPACE: &str = "/workspace";
/// A submission reaches its judge at the same path, where an imported judge may have its own files.
const IMPORTED_WORKSPACE: &str = "/a3s-workspace";

pub struct A3s;

impl Format for A3s {
    fn find(&self, path: &Path) -> Option<Found> {
        if path.ends_with(TASK_FILE) && path.is_file() {
            return folder_of(path, TASK_FILE).ok().map(|it| Ok(vec![PathBuf::from(it)]));
        }
        let has = |name| path.join(name).exists();
        (has(TASK_FILE) || (has("public/prompt.md") && has("private")))
            .then(|| Ok(vec![path.into()]))
    }

    fn load(&self, task: &Path, blobs: &dyn Blobs) -> Result<Loaded, Vec<Error>> {
        let (folder, report) = (Folder::on_disk(task).map_err(|it| vec![it])?, Report::default());
        let task = report.ok(Bundle { folder: &folder, blobs, report: &report }.task());
        report.finish(task).map(Loaded::one)
    }

    fn agent(&self, path: &Path, blobs: &dyn Blobs) -> Option<Result<(Agent, Vec<Warning>)>> {
        asset::candidate(path, false, blobs)
    }

    fn agent_with_model(
        &self,
        path: &Path,
        blobs: &dyn Blobs,
    ) -> Option<Result<(Agent, Vec<Warning>)>> {
        asset::candidate(path, true, blobs)
    }
}

/// A task's folder, while it is read.
struct Bundle<'a> {
    folder: &'a Folder<'a>,
    blobs: &'a dyn Blobs,
    report: &'a Report,
}

fn steps(at: &Node, operations: impl IntoIterator<Item = Operation>) -> Vec<Step> {
    operations.into_iter().map(|operation| Step { place: at.place(), operation }).collect()
}
