//! An agent's turns in one sandbox, under one clock and one budget.

use std::time::{Duration, Instant};

use trialrun_agents::{Acted, Assignment, Dialogue};
use trialrun_core::{Cause, Ended, Fault, Task};
use trialrun_judge::{Court, Scene};

use crate::trial::speak;
use crate::venue::Venue;

pub struct Talks<'a> {
    pub venue: &'a Venue<'a>,
    pub scene: &'a mut Scene,
    pub assignment: Assignment<'a>,
    dialogue: Option<Dialogue<'a>>,
    /// The agent's own time.
    pub spent: Duration,
    /// The turns as if they were one.
    whole: Acted,
}

impl<'a> Talks<'a> {
    pub fn new(venue: &'a Venue<'a>, scene: &'a mut Scene, assignment: Assignment<'a>) -> Self {
        let whole = Acted::new(Ended::Finished);
        Self { venue, scene, assignment, dialogue: None, spent: Duration::ZERO, whole }
    }

    /// In the conversation that is open, or else in a new one. `limit` is this turn's own.
    pub fn say(&mut self, task: &Task, prompt: &str, limit: Option<f64>) -> Result<Ended, Fault> {
        let timeout_sec = self.seconds_left().into_iter().chain(limit).reduce(f64::min);
        let mut assignment = Assignment { task, timeout_sec, ..self.assignment.clone() };
        // An assignment gives back all the time that the trial has spent on rate limits.
        let waited = || self.assignment.model.as_ref().map_or(Duration::ZERO, |it| it.0.waited());
        let start = || Instant::now().checked_sub(waited()).unwrap_or_else(Instant::now);
        assignment.began = start();
        let (agent, sandbox) = (self.venue.agent, &mut *self.scene.sandbox);
        let dialogue = match &mut self.dialogue {
            Some(open) => open,
            place => {
                if prompt != self.venue.ready.task.instruction {
                    trialrun_agents::restate(agent, sandbox, prompt)?;
                }
                place.insert(Dialogue::open(agent, sandbox, &assignment)?)
            }
        };
        assignment.began = start();
        let acted = speak(dialogue, prompt, self.scene, &assignment);
        self.spent += assignment.began.elapsed().saturating_sub(waited());
        let (acted, whole) = (acted?, &mut self.whole);
        whole.output.append(&acted.output);
        whole.last_message = acted.last_message.or(whole.last_message.take());
        if acted.ended != Ended::Finished || whole.ended == Ended::Finished {
            (whole.ended, whole.exit_code) = (acted.ended, acted.exit_code);
        }
        Ok(acted.ended)
    }

    pub fn hang_up(&mut self) -> Result<(), Fault> {
        self.assignment.began = Instant::now();
        let open = self.dialogue.take();
        open.map_or(Ok(()), |it| it.close(&mut *self.scene.sandbox, &self.assignment))
    }

    pub fn finish(mut self) -> Result<Acted, Fault> {
        self.hang_up().map(|()| self.whole)
    }

    /// Of the whole task's time.
    pub fn seconds_left(&self) -> Option<f64> {
        self.assignment.timeout_sec.map(|it| (it - self.spent.as_secs_f64()).max(0.0))
    }

    /// The time or the budget is gone, or the model is.
    pub fn is_spent(&self) -> bool {
        self.assignment.model.as_ref().is_some_and(|it| it.0.stopped())
            || self.seconds_left() == Some(0.0)
    }
}

/// An agent must not be able to turn a later turn into a fault by spoiling its ground.
pub fn is_agents_doing(fault: &Fault, view: &Venue) -> bool {
    matches!(fault.cause, Cause::Image | Cause::Service | Cause::Harness)
        && view.untouched().is_ok()
}
