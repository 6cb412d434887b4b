//! A task's entrypoint runs before the agent, so what it writes is among the captured changes.
//! That is the environment, and not the agent's doing.

use std::path::{Path, PathBuf};

use trialrun_core::{Change, ChangeKind, Fault};
use trialrun_sandbox::Captured;

use crate::stand_in::StandIn;
use crate::steering::{MAX_HOOK_BYTES, Steering, is_bytecode, is_work};
use crate::{Case, Scene};

/// The entrypoint's hooks and programs that are no longer as it wrote them, each as it was.
#[derive(Default)]
pub struct Overwritten(Vec<StandIn>);

impl Overwritten {
    /// What takes the place of the change at `path` when that is undone.
    pub fn stand_in(&self, scene: &mut Scene, path: &Path) -> Option<StandIn> {
        self.0.iter().find(|it| it.path == path).cloned().or_else(|| StandIn::of(scene, path))
    }

    /// Adds to `found` those among `changes` that it lacks.
    pub fn add_to(&self, found: &mut Vec<Steering>, changes: &[Change]) {
        for StandIn { path, .. } in &self.0 {
            if changes.iter().any(|it| it.path == *path) && found.iter().all(|it| it.path != *path)
            {
                let why = "replaces a program that the task's entrypoint installed";
                found.push(Steering { path: path.clone(), why, provides: None });
            }
        }
    }
}

impl Case<'_> {
    /// The changes without the hooks and programs that an untouched environment has too.
    pub(crate) fn without_entrypoint(
        &self,
        scene: &mut Scene,
    ) -> Result<(Captured, Overwritten), Fault> {
        let (mut own, mut overwritten) = (self.captured.clone(), Vec::new());
        // A sandbox that the agent has broken gives no verdict, and is blamed for that.
        let watched = self.hooks_and_programs(scene).unwrap_or_default();
        if watched.is_empty() {
            return Ok((own, Overwritten::default()));
        }
        let mut untouched = self.court.untouched()?;
        let theirs = untouched.sandbox.capture(&mut std::io::sink(), 0)?.changes;
        for change in theirs.iter().filter(|it| watched.contains(&it.path)) {
            let read =
                |scene: &mut Scene| scene.sandbox.read(&change.path, MAX_HOOK_BYTES).ok()?.ok();
            let is_file = matches!(change.kind, ChangeKind::File { .. });
            let original = if is_file { read(&mut untouched) } else { None };
            match original {
                Some(bytes)
                    if !own.changes.contains(change) || read(scene).as_ref() != Some(&bytes) =>
                {
                    overwritten.push(StandIn { path: change.path.clone(), bytes });
                }
                // Of a file too large to read, nothing shows that it is the same.
                None if is_file => {}
                _ => own.changes.retain(|it| it != change),
            }
        }
        Ok((own, Overwritten(overwritten)))
    }

    fn hooks_and_programs(&self, scene: &mut Scene) -> Result<Vec<PathBuf>, Fault> {
        let changes: Vec<_> =
            self.captured.changes.iter().filter(|it| !is_bytecode(it)).cloned().collect();
        let hooks = self.steering(scene, &changes, true, &[])?.into_iter().map(|it| it.path);
        let is_allowed = self.allowed()?;
        let is_program = |path: &PathBuf| {
            path.parent().is_some_and(|it| it.ends_with("bin") || it.ends_with("sbin"))
                && !is_work(scene, path)
                && !is_allowed(path)
        };
        Ok(changes.into_iter().map(|it| it.path).filter(is_program).chain(hooks).collect())
    }
}
