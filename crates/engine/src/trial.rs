//! The one life of a trial: start, act, close, capture, judge, commit.

mod judging;

use std::time::Instant;

use trialrun_agents::{Acted, Assignment, Dialogue, needs_model};
use trialrun_analysis::Trajectory;
use trialrun_core::{
    Cause, Ended, Error, Event, Fault, Mark, Result, Slot, Timestamp, Trial, Usage, Verdict,
};
use trialrun_gateway::{Budget, Exceeded, Metered, Terms};
use trialrun_judge::Scene;
use trialrun_sandbox::Captured;

use crate::course::Journey;
use crate::court::Venue;
use crate::plan::Plan;
use crate::replay::answers;
use crate::stream::Emitter;

const MAX_MESSAGE_CHARS: usize = 8000;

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
        let settings = &plan.run.settings;
        let is_priced = || venue.agent.models().all(|it| plan.gateway.check_price(it).is_ok());
        let tasks_cap = task.max_cost_usd().filter(|_| is_priced());
        let budget = Budget {
            max_tokens: settings.max_tokens,
            max_cost_usd: settings.max_cost_usd.into_iter().chain(tasks_cap).reduce(f64::min),
            max_calls: settings.max_calls,
        };
        let (replay, spent_then) = answers(plan, self.slot.number)?.unzip();
        let terms = venue.agent.model.as_ref().map(|model| Terms {
            auxiliary: venue.agent.setup.auxiliary_models.clone(),
            reserved: venue.agent.reserved_models().cloned().collect(),
            budget,
            spent: spent_then.unwrap_or(spent),
            replay,
            ..venue.terms(model)
        });
        let session = terms.map(|terms| plan.gateway.session(terms)).transpose()?;
        session.iter().for_each(|it| self.emitter.meters.watch(self.slot, trial, it.meter()));
        let mut assignment = venue.assign(venue.agent, &mut scene, session.as_ref())?;
        assignment.timeout_sec = settings.agent_seconds(task);
        if let Some((session, protocols)) = &mut assignment.model {
            protocols.splice(..0, session.recorded_protocol(session.model()));
        }
        let (acted, closed) = if task.judge.course.is_some() {
            trial.timing.start_ms = lap();
            let acted = self.follow_course(venue, &mut scene, assignment, trial, marks);
            trial.timing.agent_ms = lap() - trial.timing.judge_ms;
            (acted, Ok(()))
        } else if let Some(journey) = &mut journey {
            trial.timing.start_ms = lap();
            let acted = journey.travel(venue, &mut scene, assignment, trial);
            trial.timing.agent_ms = lap();
            (acted, Ok(()))
        } else if let Some(best_of) = &venue.agent.setup.best_of {
            (assignment.began, trial.timing.start_ms) = (Instant::now(), lap());
            let acted = crate::best_of::try_each(best_of, venue, &mut scene, &assignment);
            trial.timing.agent_ms = lap();
            (acted, Ok(()))
        } else {
            let mut dialogue = Dialogue::open(venue.agent, &mut *scene.sandbox, &assignment)?;
            assignment.began = Instant::now();
            trial.timing.start_ms = lap();
            let acted = speak(&mut dialogue, &task.instruction, &mut scene, &assignment);
            trial.timing.agent_ms = lap();
            (acted, dialogue.close(&mut *scene.sandbox, &assignment))
        };
        let metered = session.map(trialrun_gateway::Session::close).unwrap_or_default();
        note_calls(trial, &metered);
        let acted = acted?;
        trial.log = Some(acted.output.store(&*plan.blobs)?);
        closed?;
        match (metered.failure, metered.over_budget) {
            _ if plan.engine.is_cancelled() => return Err(Stop::Postponed("interrupted")),
            (Some(error), _) => return Err(Cause::Provider.fault(error).into()),
            (_, Some(Exceeded::Run)) => {
                return Err(Stop::Postponed("the run's budget was spent before it ended"));
            }
            _ => {}
        }
        let (exceeded, peak) = scene.sandbox.gauge();
        trial.notes.extend(exceeded.map(|it| format!("it ran into the limit on {it}")));
        trial.peak = peak;
        // A program that cannot run on this image says nothing of the agent.
        let is_installed = venue.agent.setup.install.is_some() && needs_model(venue.agent);
        let has_run = journey.as_ref().is_some_and(|it| it.was_played);
        let is_stillborn = acted.ended == Ended::Crashed && metered.calls.is_none() && !has_run;
        if is_installed && is_stillborn && exceeded.is_none() && metered.over_budget.is_none() {
            let said = acted.last_message.unwrap_or_default();
            let error = Error::new(format!("the agent ended before it called its model: {said}"));
            let hint = "installed agents need an image with glibc and bash; check its settings too";
            return Err(Cause::Image.fault(error.hint(hint)).into());
        }
        trial.ended = Some(match acted.ended {
            _ if metered.over_budget.is_some() => Ended::Budget,
            Ended::Crashed if exceeded.is_some() => Ended::Limit,
            Ended::Timeout if metered.diverged.is_some() => Ended::Crashed,
            ended => ended,
        });
        trial.exit_code = acted.exit_code;
        trial.last_message = metered
            .last_message
            .or(acted.last_message)
            .map(|it| it.chars().take(MAX_MESSAGE_CHARS).collect());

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

/// One turn of an agent's. If that is cut short, so is all that it started.
pub fn speak(
    dialogue: &mut Dialogue,
    prompt: &str,
    scene: &mut Scene,
    assignment: &Assignment,
) -> Result<Acted, Fault> {
    let acted = dialogue.prompt(prompt, &mut *scene.sandbox, assignment)?;
    let is_cut_short =
        !assignment.go_on() || !matches!(acted.ended, Ended::Finished | Ended::Crashed);
    if is_cut_short && !assignment.task.services {
        scene.sandbox.kill_all()?;
    }
    Ok(acted)
}

fn note_calls(trial: &mut Trial, metered: &Metered) {
    (trial.usage, trial.calls) = (metered.usage, metered.calls);
    trial.tool_calls = metered.tool_calls;
    trial.timing.waited_ms = metered.waited.as_secs_f64() * 1000.0;
    trial
        .notes
        .extend(metered.refused.iter().map(|it| format!("the gateway refused a call: {it}")));
    trial.notes.extend(metered.unrecorded.iter().map(Error::to_string));
    trial.diverged = metered.diverged.clone();
}

pub fn postponed(why: &str) -> Verdict {
    Verdict { notes: vec![why.into()], ..Verdict::default() }
}

/// Each call gives the milliseconds since the one before.
fn stopwatch() -> impl FnMut() -> f64 {
    let mut mark = Instant::now();
    move || std::mem::replace(&mut mark, Instant::now()).elapsed().as_micros() as f64 / 1000.0
}
