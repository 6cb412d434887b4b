//! Takes a trial through its world: conversation by conversation, with the host's controls between.

use std::time::Duration;

use trialrun_agents::{Acted, Assignment};
use trialrun_core::world::{Scenario, Simulation};
use trialrun_core::{Blobs, Cause, Digest, Ended, Error, Fault, Program, Task, Trial};
use trialrun_judge::Scene;
use trialrun_worlds::{Host, Opener};

use super::learning::Learning;
use super::talks::{Talks, is_agents_doing};
use crate::trial::Driver;
use crate::venue::Venue;
use crate::world::door::{self, Door};
use crate::world::journal::Snapshot;

pub struct Journey<'a> {
    scenario: &'a Scenario,
    host: Host<'a>,
    snapshot: Snapshot<'a>,
    /// The agent's files when the last try stopped, as a diff.
    pub workspace: Option<Digest>,
    /// By an earlier try.
    pub was_played: bool,
}

fn worlds(error: Error) -> Fault {
    Cause::Service.fault(error)
}

impl<'a> Journey<'a> {
    /// From where the trial's last try stopped, however it did. A try that began at the start again
    /// would be a second chance.
    pub fn take_up(
        driver: &'a Driver,
        scenario: &'a Scenario,
        open: Opener<'a>,
    ) -> Result<Self, Fault> {
        driver.plan.tasks[driver.slot.task].image.as_ref().map_err(Clone::clone)?;
        let (log, journal, snapshot) = driver.emitter.journals.open(driver.plan, driver.slot)?;
        let is_resumed = !log.is_empty();
        let mut host = Host::open(scenario, open, log, Box::new(journal)).map_err(worlds)?;
        // A kill may have come between the log's naming newer files and the snapshot's removal.
        let newer = if host.tally().is_saved { None } else { snapshot.left()? };
        let (workspace, was_played) = (newer.or(host.tally().workspace), host.tally().is_played());
        if is_resumed {
            driver.plan.engine.store.save_blobs()?;
            host.resume(workspace)?;
            snapshot.discard()?;
        }
        Ok(Self { scenario, host, snapshot, workspace, was_played })
    }

    /// Gives the conversations as if they were one.
    pub fn travel(
        &mut self,
        venue: &Venue,
        scene: &mut Scene,
        mut assignment: Assignment,
        trial: &mut Trial,
    ) -> Result<Acted, Fault> {
        let mut door = Door::open(scene, &mut assignment, &mut trial.notes, self.snapshot.clone())?;
        let mut talks = Talks::new(venue, scene, assignment);
        talks.spent = Duration::from_secs_f64(self.host.tally().seconds);
        let went = self.go(&mut talks, &mut door, &mut trial.notes);
        trial.episode = Some(venue.plan.blobs.put(self.host.log())?);
        went.and_then(|()| talks.finish())
    }

    fn go(
        &mut self,
        talks: &mut Talks,
        door: &mut Door,
        notes: &mut Vec<String>,
    ) -> Result<(), Fault> {
        let engine = talks.venue.plan.engine;
        let mut learning = match Learning::begin(talks, self.host.tally().edits) {
            Err(fault) if self.is_spoiled(&fault, talks, notes) => return Ok(()),
            learning => learning?,
        };
        if learning.as_ref().is_some_and(|it| it.has_transgressed(notes)) {
            return Ok(());
        }
        loop {
            let is_anew = self.host.tally().is_talking;
            if !self.host.begin().map_err(worlds)? {
                return Ok(());
            }
            let spoken = self.converse(talks, door, is_anew);
            self.host.failure().map_err(worlds)?;
            if spoken.as_ref().is_err_and(|it| self.is_spoiled(it, talks, notes)) {
                return Ok(());
            }
            // What it has written is kept for the next try, whatever stopped this one.
            let settled = self.boundary(talks).and_then(|()| match &mut learning {
                Some(learning) => learning.settle(talks, &mut self.host, notes),
                None => Ok(true),
            });
            if !spoken.and(settled)? {
                return Ok(());
            }
            if engine.is_cancelled() || talks.is_spent() || !self.host.leave().map_err(worlds)? {
                return Ok(());
            }
        }
    }

    /// Whether the fault is owed to an earlier conversation or try. If so, it is noted, and the
    /// episode is judged as it stands.
    fn is_spoiled(&self, fault: &Fault, talks: &Talks, notes: &mut Vec<String>) -> bool {
        let (number, error) = (self.host.tally().left + 1, &fault.error);
        let is_spoiled = (number > 1 || self.was_played) && is_agents_doing(fault, talks.venue);
        if is_spoiled {
            notes.push(format!("conversation {number} failed on what the agent had left: {error}"));
        }
        is_spoiled
    }

    fn converse(&mut self, talks: &mut Talks, door: &mut Door, is_anew: bool) -> Result<(), Fault> {
        let (venue, task) = (talks.venue, &talks.venue.ready.task);
        if let (Program::Oracle, None, Simulation::Builtin { name, .. }) =
            (&venue.agent.program, &task.solution, &self.scenario.simulation)
        {
            let mut controller = (trialrun_worlds::builtin(name)?.reference)();
            self.host.follow(&mut *controller, &|| !venue.plan.engine.is_cancelled());
            return Ok(());
        }
        let instruction = door::prompt(&task.instruction, &self.host, is_anew);
        let task = Task { instruction, ..task.clone() };
        let session = talks.assignment.model.as_ref().map(|it| it.0);
        door.attend(&mut self.host, session, || {
            let said = talks.say(&task, &task.instruction, None);
            said.and(talks.hang_up())
        })?
    }

    /// The boundary between two conversations, and the end of the last. The agent is silent here,
    /// and all that the next conversation or the next try inherits from it is settled.
    fn boundary(&mut self, talks: &mut Talks) -> Result<(), Fault> {
        let venue = talks.venue;
        if !venue.ready.task.services {
            talks.scene.sandbox.kill_all()?;
        }
        let (workspace, _) = venue.capture(talks.scene)?;
        venue.plan.engine.store.save_blobs()?;
        self.host.save(workspace.blob, talks.spent.as_secs_f64())?;
        Ok(self.snapshot.discard()?)
    }

    /// The try stands, so no later one will hold another conversation.
    pub fn close(mut self, trial: &mut Trial, blobs: &dyn Blobs) -> Result<(), Fault> {
        trial.ended = Some(self.host.close(trial.ended.unwrap_or(Ended::Finished))?);
        trial.episode = Some(blobs.put(self.host.log())?);
        Ok(())
    }
}
