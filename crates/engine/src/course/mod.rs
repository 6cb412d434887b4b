//! Takes a trial through its task's phases: turn by turn, each one graded before the next.

mod grading;
mod setup;
mod total;

use std::time::{Duration, Instant};

use trialrun_agents::{Acted, Assignment, Dialogue};
use trialrun_core::{Cause, Ended, Fault, Mark, Output, Status, Task, Trial, Turn, Verdict};
use trialrun_judge::Scene;

use self::grading::Grader;
pub use self::total::total;
use crate::court::Venue;
use crate::trial::{Driver, speak};

/// An agent on its way through the phases.
struct Journey<'a> {
    venue: &'a Venue<'a>,
    scene: &'a mut Scene,
    assignment: Assignment<'a>,
    dialogue: Option<Dialogue<'a>>,
    /// The agent's own time, for each phase.
    spent: Vec<Duration>,
}

impl Driver<'_> {
    /// Adds each turn to `trial` and its mark to `marks`. Gives the turns as if they were one.
    pub fn follow_course(
        &self,
        venue: &Venue,
        scene: &mut Scene,
        assignment: Assignment,
        trial: &mut Trial,
        marks: &mut Vec<Mark>,
    ) -> Result<Acted, Fault> {
        let (task, mut grader) = (&venue.ready.task, Grader::new(self, venue));
        let spent = vec![Duration::ZERO; task.phases.list.len()];
        let mut journey = Journey { venue, scene, assignment, dialogue: None, spent };
        let mut whole = Acted::new(Ended::Finished);
        while let Some(phase) = grader.next(marks, &trial.turns) {
            let (ready, previous) =
                (venue.ready.phase(phase), marks.last().filter(|it| it.phase == phase));
            let view = venue.at_phase(&ready, phase);
            let attempt = marks.iter().filter(|it| it.phase == phase).count();
            let prompt = match previous {
                Some(failed) => retry_prompt(task, failed, attempt, venue),
                None => ready.task.instruction.clone(),
            };
            let acted = match journey.take_turn(&view, phase, &prompt, previous.is_none()) {
                Err(fault) if is_agents_doing(&fault, &view, marks) => {
                    let verdict = zero("it could not begin after the agent's earlier work", &fault);
                    marks.push(Mark { phase, passed: false, verdict });
                    break;
                }
                acted => acted?,
            };
            whole.output.append(&acted.output);
            whole.last_message = acted.last_message.or(whole.last_message);
            if acted.ended != Ended::Finished || whole.ended == Ended::Finished {
                (whole.ended, whole.exit_code) = (acted.ended, acted.exit_code);
            }
            if venue.plan.engine.is_cancelled()
                || task.phases.strict && acted.ended != Ended::Finished
            {
                break;
            }
            let began = Instant::now();
            trial.notes.extend(view.collect(journey.scene)?);
            let (diff, captured) = view.capture(journey.scene)?;
            let has_services = task.phases.fresh || task.services || venue.has_services();
            let turn = Turn {
                phase,
                live: diff.incomplete.is_some() || has_services && captured.survivors > 0,
                diff,
                artifacts: journey.scene.around.artifacts.clone(),
                is_final: journey.seconds_left(Some(phase)) == Some(0.0),
            };
            marks.push(grader.mark(&turn, Some((journey.scene, captured)), marks));
            trial.turns.push(turn);
            trial.timing.judge_ms += began.elapsed().as_secs_f64() * 1000.0;
            let has_stopped = journey.assignment.model.as_ref().is_some_and(|it| it.0.stopped());
            if has_stopped || journey.seconds_left(None) == Some(0.0) {
                break;
            }
        }
        journey.hang_up().map(|()| whole)
    }
}

impl Journey<'_> {
    fn take_turn(
        &mut self,
        view: &Venue,
        phase: usize,
        prompt: &str,
        is_first: bool,
    ) -> Result<Acted, Fault> {
        let whole = &self.venue.ready.task;
        if is_first {
            view.begin_phase(&whole.phases.list[phase], view.agent, self.scene)?;
        }
        view.admit_agent(self.scene, &mut self.assignment)?;
        let (task, timeout_sec) = (&view.ready.task, self.seconds_left(Some(phase)));
        let mut assignment = Assignment { task, timeout_sec, ..self.assignment.clone() };
        // An assignment gives back all the time that the trial has spent on rate limits.
        let waited = || self.assignment.model.as_ref().map_or(Duration::ZERO, |it| it.0.waited());
        let start = || Instant::now().checked_sub(waited()).unwrap_or_else(Instant::now);
        assignment.began = start();
        let dialogue = match &mut self.dialogue {
            Some(open) => open,
            place => place.insert(Dialogue::open(
                self.venue.agent,
                &mut *self.scene.sandbox,
                &assignment,
            )?),
        };
        assignment.began = start();
        let acted = speak(dialogue, prompt, self.scene, &assignment)?;
        self.spent[phase] += assignment.began.elapsed().saturating_sub(waited());
        // What was killed at the deadline cannot go on with its conversation.
        if whole.phases.fresh || acted.ended == Ended::Timeout {
            self.hang_up()?;
        }
        Ok(acted)
    }

    fn hang_up(&mut self) -> Result<(), Fault> {
        self.assignment.began = Instant::now();
        let open = self.dialogue.take();
        open.map_or(Ok(()), |it| it.close(&mut *self.scene.sandbox, &self.assignment))
    }

    /// Of the whole task's time, or of that and a phase's.
    fn seconds_left(&self, phase: Option<usize>) -> Option<f64> {
        let task = &self.venue.ready.task;
        let whole = self
            .assignment
            .timeout_sec
            .map(|it| it - self.spent.iter().sum::<Duration>().as_secs_f64());
        let own = phase
            .and_then(|it| Some(task.phases.list[it].timeout_sec? - self.spent[it].as_secs_f64()));
        whole.into_iter().chain(own).reduce(f64::min).map(|it| it.max(0.0))
    }
}

/// An agent must not be able to turn a later phase into a fault by spoiling its ground.
fn is_agents_doing(fault: &Fault, view: &Venue, marks: &[Mark]) -> bool {
    matches!(fault.cause, Cause::Image | Cause::Service | Cause::Harness)
        && !marks.is_empty()
        && trialrun_judge::Court::untouched(view).is_ok()
}

fn zero(why: &str, fault: &Fault) -> Verdict {
    let notes = vec![format!("{why}: {}", fault.error)];
    Verdict { status: Status::Scored, score: Some(0.0), notes, ..Verdict::default() }
}

fn retry_prompt(task: &Task, failed: &Mark, attempt: usize, venue: &Venue) -> String {
    let (phase, verdict) = (&task.phases.list[failed.phase], &failed.verdict);
    let mut told = Output::default();
    let printed = verdict.output.and_then(|it| it.text(&*venue.plan.blobs).ok());
    told.push(printed.unwrap_or_default().as_bytes());
    // A check's detail may hold the expected value.
    for check in verdict.checks.iter().filter(|it| it.score.is_some_and(|it| it < 1.0)) {
        told.push(format!("\nFailed: {}", check.name).as_bytes());
    }
    format!(
        "{}\n\n---\n\nThe tests failed on attempt {attempt}/{}. Their output:\n\n{}\n\nRepair the work, and it will be tested again.\n",
        phase.instruction.trim_end(),
        phase.attempts,
        told.text().trim()
    )
}
