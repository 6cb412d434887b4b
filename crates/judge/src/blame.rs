//! Whose doing is it when the judge gives no verdict? An agent must not be able to turn a failure
//! into a fault, so the same judge is tried on controls, there and then.

use trialrun_core::{Cause, Fault, Status, Verdict};

use crate::aside::Aside;
use crate::grade::Grade;
use crate::{Case, Scene};

impl Case<'_> {
    /// Gives a second grade that has a verdict, or else the trial's final one.
    pub(crate) fn blame(
        &self,
        scene: &mut Scene,
        silent: Grade,
        aside: &Aside,
    ) -> Result<Result<Grade, Box<Verdict>>, Fault> {
        let Some(control) = self.working_control()? else {
            let verdict = self.record(&silent)?;
            let fault = silent.metrics.err().map(|error| Cause::Judge.fault(error));
            let tried = match self.task.solution {
                Some(_) => {
                    "the task is broken: its judge gives no verdict on the untouched environment or on the reference solution either"
                }
                None => {
                    "the judge gives no verdict on the untouched environment either, and there is no reference solution to try"
                }
            };
            return Ok(Err(Verdict {
                status: Status::Fault,
                fault,
                notes: vec![tried.into()],
                ..verdict
            }
            .into()));
        };
        // The first grading may have left its own mess, so a fresh copy is fairer where one will do.
        let again = match self.captured.is_whole().then(|| aside.restored(self, &[]).ok()).flatten()
        {
            Some(mut fresh) => self.grade(&mut fresh, &[])?,
            None => self.grade(scene, &[])?,
        };
        let Err(error) = &again.metrics else {
            let mut notes = again.notes;
            notes.extend(
                silent
                    .metrics
                    .err()
                    .map(|error| format!("graded twice, because the first time {error}")),
            );
            return Ok(Ok(Grade { notes, ..again }));
        };
        let note = format!(
            "scored 0 because the judge gave no verdict on this submission, twice, though it gives one on {control}: {error}"
        );
        Ok(Err(Verdict {
            status: Status::Scored,
            score: Some(0.0),
            notes: vec![note],
            ..self.record(&silent)?
        }
        .into()))
    }

    fn working_control(&self) -> Result<Option<&'static str>, Fault> {
        if self.grade(&mut self.court.untouched()?, &[])?.metrics.is_ok() {
            return Ok(Some("the untouched environment"));
        }
        let Some(mut solved) = self.court.solved()? else { return Ok(None) };
        Ok(self.grade(&mut solved, &[])?.metrics.is_ok().then_some("the reference solution"))
    }
}
