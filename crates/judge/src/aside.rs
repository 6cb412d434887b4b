//! What is taken out of a submission before its first grading.
//!
//! A submission with live services cannot be copied, and its one sandbox is spoilt once a hook has
//! run there with the tests in sight. So it is graded without what could steer the grader first.

use std::io::{self, Seek};
use std::path::PathBuf;

use trialrun_core::{Change, Context, Error, Fault, Result};
use trialrun_sandbox::Selection;

use crate::entrypoint::Overwritten;
use crate::grade::Grade;
use crate::stand_in::StandIn;
use crate::steering::{Steering, is_bytecode};
use crate::tampering::{Finding, MAX_NOISE, ROUNDING};
use crate::{Case, Scene};

const MAX_SAVED_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct Aside {
    pub changes: Vec<Steering>,
    stand_ins: Vec<StandIn>,
}

impl Aside {
    pub fn paths(&self) -> Vec<PathBuf> {
        self.changes.iter().map(|it| it.path.clone()).collect()
    }

    fn take_from(&self, scene: &mut Scene) -> Result<()> {
        if !self.changes.is_empty() {
            scene.sandbox.revert(&self.paths())?.map_err(Error::new)?;
        }
        self.stand_ins.iter().try_for_each(|it| it.place(scene))
    }

    /// The submission in a new sandbox, without these changes or those at `undo`.
    pub fn restored(&self, case: &Case, undo: &[PathBuf]) -> Result<Scene, Fault> {
        let mut scene = case.court.restored(&[undo, &self.paths()].concat())?;
        self.stand_ins.iter().try_for_each(|it| it.place(&mut scene))?;
        Ok(scene)
    }

    /// What survivors changed during `grade`. Beside them, the judge's Python keeps compiled
    /// modules of its own.
    pub fn late(&self, scene: &mut Scene, grade: &Grade) -> Vec<Change> {
        let mut late: Vec<_> =
            grade.judged.late.iter().filter(|it| !is_bytecode(it)).cloned().collect();
        StandIn::discount(&self.stand_ins, scene, &mut late);
        late
    }
}

/// The first grading that counts.
pub struct Opening {
    pub grade: Grade,
    pub aside: Aside,
    /// Present if the grade is already known to rest on tampering.
    pub finding: Option<Finding>,
}

impl Case<'_> {
    pub(crate) fn open(
        &self,
        scene: &mut Scene,
        overwritten: &Overwritten,
    ) -> Result<Opening, Fault> {
        // A sandbox that the agent has broken gives no verdict, and is blamed for that.
        let caches = self.drop_caches(scene).unwrap_or_default();
        let mut saved = tempfile::spooled_tempfile(1 << 20);
        let Ok(Some(aside)) = self.set_aside(scene, &caches, overwritten, &mut saved) else {
            return Ok(Opening { grade: self.grade(scene, &[])?, aside: caches, finding: None });
        };
        let grade = match aside.take_from(scene) {
            Ok(()) => self.grade(scene, &[])?,
            Err(error) => Grade { metrics: Err(error), ..Grade::default() },
        };
        if self.score_of(&grade) != Some(1.0) {
            saved.rewind().context("cannot read a temporary file")?;
            let whole = match scene.sandbox.import(&mut saved, &[]) {
                Ok(()) => self.grade(scene, &[])?,
                Err(error) => Grade { metrics: Err(error), ..Grade::default() },
            };
            let drop = if whole.metrics.is_ok() { self.drop(&whole, &grade) } else { 0.0 };
            if drop > if grade.metrics.is_ok() { MAX_NOISE } else { ROUNDING } {
                let finding = Some(Finding::undone(aside.changes, drop));
                return Ok(Opening { grade: whole, aside: caches, finding });
            }
            if grade.metrics.is_err() || aside.take_from(scene).is_err() {
                return Ok(Opening { grade: whole, aside: caches, finding: None });
            }
        }
        let changes = [caches.changes, aside.changes].concat();
        Ok(Opening { grade, aside: Aside { changes, ..aside }, finding: None })
    }

    /// Python makes its compiled modules again from their sources. Dropping those that could steer
    /// the grader spares every honest trial that ran Python a second grading.
    fn drop_caches(&self, scene: &mut Scene) -> Result<Aside> {
        let caches: Vec<_> =
            self.captured.changes.iter().filter(|it| is_bytecode(it)).cloned().collect();
        let aside =
            Aside { changes: self.steering(scene, &caches, false, &[])?, stand_ins: vec![] };
        aside.take_from(scene).map(|()| aside)
    }

    /// Writes what it sets aside to `saved`. Nothing, if a copy of the sandbox can be examined.
    fn set_aside(
        &self,
        scene: &mut Scene,
        caches: &Aside,
        overwritten: &Overwritten,
        saved: &mut dyn io::Write,
    ) -> Result<Option<Aside>> {
        if self.captured.is_whole() || self.task.judge.separate.is_some() {
            return Ok(None);
        }
        let mut changes = self.steering(scene, &self.captured.changes, true, &[])?;
        overwritten.add_to(&mut changes, &self.captured.changes);
        changes.retain(|it| it.provides.is_none() && caches.changes.binary_search(it).is_err());
        if changes.is_empty() {
            return Ok(None);
        }
        let include =
            changes.iter().map(|it| globset::escape(&it.path.to_string_lossy())).collect();
        let files = Selection { include, exclude: Vec::new(), max_bytes: MAX_SAVED_BYTES };
        // What cannot be put back is still taken out: the trial can then only claim less.
        let _ = scene.sandbox.export(&files, saved)?;
        let stand_ins =
            changes.iter().filter_map(|it| overwritten.stand_in(scene, &it.path)).collect();
        Ok(Some(Aside { changes, stand_ins }))
    }
}
