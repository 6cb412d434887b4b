//! The one life of a trial: start, act, close, capture, judge, commit.

mod acting;
mod judging;

use std::time::Instant;

use trialrun_analysis::Trajectory;
use trialrun_core::{Cause, Event, Fault, Mark, Result, Slot, Timestamp, Trial, Usage, Verdict};
use trialrun_judge::Scene;
use trialrun_sandbox::Captured;

pub use self::acting::speak;
use self::acting::{Turn, Way, note_calls, note_ending};
use crate::course::Journey;
use crate::plan::Plan;
use crate::stream::Emitter;
use crate::venue::Venue;

pub struct Job {
    pub slot: Slot,
    pub work: Work,
}

pub enum Work {
    /// `spent` is by earlier tries.
    Attempt { spent: Usage },
    /// Judges a stored try again. `standing` stays if only the try's processes could show more.
    Grade { trial: Box<Trial>, standing: Box<Verdict> },
}

/// Why an agent's turn gave nothing to judge.
enum Stop {
    Fault(Fault),
    /// Through no one's failure; the trial is still to be run.
    Postponed(&'static str),
}

impl<T: Into<Fault>> From<T> for Stop {
    fn from(fault: T) -> Self {
        Self::Fault(fault.into())
    }
}

pub struct Driver<'a> {
    pub plan: &'a Plan<'a>,
    pub emitter: &'a Emitter<'a>,
    pub slot: Slot,
    pub max_retries: u32,
}

impl Driver<'_> {
    /// Emits every try, and gives the verdict that counts.
    pub fn drive(&self, work: Work) -> Verdict {
        self.emitter.emit(Event::Started(self.slot));
        match work {
            Work::Attempt { spent } => self.attempt(spent),
            Work::Grade { trial, standing } => self.grade_stored(&trial, *standing),
        }
    }

    fn venue(&self) -> Venue<'_> {
        Venue::new(
            self.plan,
            &self.plan.tasks[self.slot.task],
            &self.plan.run.agents[self.slot.agent],
        )
    }

    fn attempt(&self, mut spent: Usage) -> Verdict {
        let mut retries = self.max_retries;
        loop {
            let (mut venue, mut trial) =
                (self.venue(), Trial { started: Timestamp::now(), ..Trial::default() });
            let mut marks = Vec::new();
            let mut verdict = match self.act(&venue, &mut trial, &mut marks, spent) {
                Ok(_) if venue.ready.task.judge.course.is_some() => {
                    return self.conclude(&venue, trial, marks);
                }
                Ok(staged) if venue.ready.task.world.is_some() => {
                    drop(staged);
                    let log = trial.episode;
                    return self.judge(&venue, || venue.replay_episode(log), Some(trial), &|it| it);
                }
                Ok((scene, captured)) => {
                    venue.take_up(&trial);
                    venue.has_survivors = captured.survivors > 0;
                    let grade = self.sitting(&venue, scene, &captured);
                    return self.judge(&venue, grade, Some(trial), &|it| it);
                }
                _ if self.plan.engine.is_cancelled() => postponed("interrupted"),
                Err(Stop::Postponed(why)) => postponed(why),
                Err(Stop::Fault(fault)) => fault.into(),
            };
            spent += trial.usage;
            verdict.usage = marks.iter().map(|it| it.verdict.usage).sum();
            trial.hosts = venue.contacts();
            let last = !self.will_retry(&verdict, &mut retries);
            self.commit(Some(trial), &verdict, last);
            if last {
                return verdict;
            }
        }
    }

    fn act(
        &self,
        venue: &Venue,
        trial: &mut Trial,
        marks: &mut Vec<Mark>,
        spent: Usage,
    ) -> Result<(Scene, Captured), Stop> {
        let (plan, task, mut lap) = (self.plan, &venue.ready.task, stopwatch());
        // No agent is paid for when its judge could not run.
        let mut needed = venue.ready.judge_image.iter().chain(&venue.ready.sidecar_images);
        needed.try_for_each(|image| image.as_ref().map(drop).map_err(Clone::clone))?;
        let ready = venue.ready;
        let open = || ready.open_world(plan);
        let journey = task.world.as_ref().map(|it| Journey::take_up(self, it, &open));
        let mut journey = journey.transpose()?;
        let mut scene = venue.scene_to_act_in(journey.as_ref().and_then(|it| it.workspace))?;
        trial.isolation = scene.sandbox.isolation();
        let session = self.open_session(venue, spent)?;
        session.iter().for_each(|it| self.emitter.meters.watch(self.slot, trial, it.meter()));
        let mut assignment = venue.assign(venue.agent, &mut scene, session.as_ref())?;
        assignment.timeout_sec = plan.run.settings.agent_seconds(task);
        if let Some((session, protocols)) = &mut assignment.model {
            protocols.splice(..0, session.recorded_protocol(session.model()));
        }
        let way = match (&task.judge.course, &mut journey, &venue.agent.setup.best_of) {
            (Some(_), ..) => Way::Course(marks),
            (_, Some(journey), _) => Way::World(journey),
            (.., Some(best_of)) => Way::BestOf(best_of),
            _ => Way::Alone,
        };
        let Turn { acted, closed } =
            self.take_turn(way, venue, &mut scene, assignment, trial, &mut lap)?;
        let metered = session.map(trialrun_gateway::Session::close).unwrap_or_default();
        note_calls(trial, &metered);
        let acted = acted?;
        trial.log = Some(acted.output.store(&*plan.blobs)?);
        closed?;
        let has_run = journey.as_ref().is_some_and(|it| it.was_played);
        note_ending(venue, &mut scene, trial, acted, metered, has_run)?;

        if task.judge.course.is_none() {
            trial.notes.extend(venue.collect(&mut scene)?);
            // So that the diff is what a separate judge is given.
            task.judge.separate.iter().try_for_each(|_| scene.sandbox.kill_all())?;
        }
        trial.artifacts = scene.around.artifacts.clone();
        let (diff, captured) = venue.capture(&mut scene)?;
        journey.map(|it| it.close(trial, &*plan.blobs)).transpose()?;
        (trial.diff, trial.survivors) = (Some(diff), captured.survivors);
        trial.timing.capture_ms = lap();
        Ok((scene, captured))
    }

    /// An image that is missing, or a value that is out of range, would only be so again.
    pub fn will_retry(&self, verdict: &Verdict, retries: &mut u32) -> bool {
        let may_pass = verdict.fault.as_ref().is_some_and(|it| it.cause != Cause::Image)
            && verdict.metrics.is_empty();
        let will = may_pass && *retries > 0 && !self.emitter.is_halted();
        *retries -= u32::from(will);
        will
    }

    fn commit(&self, mut trial: Option<Trial>, verdict: &Verdict, last: bool) {
        let blobs = &self.plan.blobs;
        trial.iter_mut().for_each(|it| Trajectory::store(&**blobs, it));
        let verdict = Box::new(blobs.blot(Verdict { at: Timestamp::now(), ..verdict.clone() }));
        self.emitter.emit(Event::Judged {
            slot: self.slot,
            trial: trial.map(|it| Box::new(blobs.blot(it))),
            verdict,
            last,
        });
    }
}

pub fn postponed(why: &str) -> Verdict {
    Verdict { notes: vec![why.into()], ..Verdict::default() }
}

/// Each call gives the milliseconds since the one before.
fn stopwatch() -> impl FnMut() -> f64 {
    let mut mark = Instant::now();
    move || std::mem::replace(&mut mark, Instant::now()).elapsed().as_micros() as f64 / 1000.0
}
