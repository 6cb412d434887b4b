//! The end of a trial's life: from what its agent left to a verdict that is committed.

use trialrun_core::{Cause, Mark, Method, Status, Trial, Verdict};
use trialrun_judge::{Court, Scene};
use trialrun_sandbox::Captured;

use super::{Driver, postponed, stopwatch};
use crate::venue::Venue;
use crate::{claim, course};

impl Driver<'_> {
    /// One run of the judge, with what that cost.
    pub fn grade(&self, venue: &Venue, scene: &mut Scene, captured: &Captured) -> Verdict {
        let (plan, mut verdict) = (self.plan, venue.case(captured).judge(scene));
        // A script that could not reach its model may have written a zero.
        let (usage, failure) = venue.settle();
        if let Some(error) = failure {
            verdict = Verdict {
                output: verdict.output,
                judge: verdict.judge,
                ..Cause::Provider.fault(error).into()
            };
        }
        if verdict.status == Status::Fault
            && (plan.engine.is_cancelled() || plan.gateway.budget_spent())
        {
            verdict = postponed("stopped before it was judged");
        }
        Verdict { usage, ..verdict }
    }

    /// Ends a trial whose turns have all been graded.
    pub(super) fn conclude(&self, venue: &Venue, mut trial: Trial, marks: Vec<Mark>) -> Verdict {
        let mut verdict = course::total(venue, marks);
        let phases = &venue.ready.task.phases.list;
        let at_last = trial.turns.iter().filter(|it| it.phase + 1 == phases.len()).count();
        // Where more turns may have been due, `resume` must run the agent and not only the judge.
        if verdict.score.is_none() && phases.last().is_some_and(|it| at_last < it.attempts as usize)
        {
            trial.diff = None;
        }
        trial.hosts = venue.contacts();
        claim::read(venue, &mut trial);
        verdict.usage += venue.settle().0;
        self.commit(Some(trial), &verdict, true);
        verdict
    }

    /// Grades the scene when it is first called, and from then on a fresh copy if one will do.
    pub(super) fn sitting(
        &self,
        venue: &Venue,
        mut scene: Scene,
        captured: &Captured,
    ) -> impl FnMut() -> Verdict {
        let mut is_used = false;
        move || {
            if std::mem::replace(&mut is_used, true)
                && captured.is_whole()
                && let Ok(fresh) = venue.restored(&[])
            {
                scene = fresh;
            }
            let mut verdict = self.grade(venue, &mut scene, captured);
            venue.case(captured).review(&mut scene, &mut verdict);
            verdict
        }
    }

    /// A judge's fault reruns the judge, never the agent.
    pub(super) fn judge(
        &self,
        venue: &Venue,
        mut grade: impl FnMut() -> Verdict,
        mut trial: Option<Trial>,
        amend: &dyn Fn(Verdict) -> Verdict,
    ) -> Verdict {
        let (mut retries, mut lap) = (self.max_retries, stopwatch());
        loop {
            let verdict = grade();
            if let Some(trial) = &mut trial {
                (trial.timing.judge_ms, trial.hosts) = (lap(), venue.contacts());
                claim::read(venue, trial);
            }
            let usage = [verdict.usage, venue.settle().0].into_iter().sum();
            let last = !self.will_retry(&verdict, &mut retries);
            let verdict = Verdict { usage, ..if last { amend(verdict) } else { verdict } };
            self.commit(trial.take(), &verdict, last);
            if last {
                return verdict;
            }
        }
    }

    pub(super) fn grade_stored(&self, trial: &Trial, standing: Verdict) -> Verdict {
        let mut venue = self.venue();
        venue.take_up(trial);
        if venue.ready.task.judge.course.is_some() {
            let verdict = self.regrade_course(&venue, trial, &standing);
            self.commit(None, &verdict, true);
            return verdict;
        }
        if matches!(venue.ready.task.judge.method, Method::World(_)) {
            let amend =
                |it: Verdict| if it.status == Status::Pending { standing.clone() } else { it };
            return self.judge(&venue, || venue.replay_episode(trial.episode), None, &amend);
        }
        let amend = |verdict: Verdict| {
            let may_need_processes = trial.survivors > 0
                && standing.claimed.or(standing.score).is_none_or(|it| it == 0.0);
            match verdict.score {
                None if verdict.status == Status::Pending => standing.clone(),
                Some(score) if score < 1.0 && may_need_processes => crate::regrade::left_standing(
                    &standing,
                    "it left processes running, which the judge may need",
                ),
                _ => verdict,
            }
        };
        match venue.restored_whole() {
            Ok((scene, captured)) => {
                self.judge(&venue, self.sitting(&venue, scene, &captured), None, &amend)
            }
            Err(fault) => {
                let verdict = crate::regrade::left_standing(&standing, &fault.error.to_string());
                self.commit(None, &verdict, true);
                verdict
            }
        }
    }
}
