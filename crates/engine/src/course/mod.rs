//! Trials of several turns. Here, those of a task's phases, each one graded before the next.

mod grading;
mod journey;
mod learning;
mod setup;
mod talks;
mod total;

use std::time::{Duration, Instant};

use trialrun_agents::{Acted, Assignment};
use trialrun_core::{Ended, Fault, Mark, Output, Phase, Status, Task, Trial, Turn, Verdict};
use trialrun_judge::Scene;

use self::grading::Grader;
pub use self::journey::Journey;
pub use self::learning::SELF_EDITS;
use self::talks::{Talks, is_agents_doing};
pub use self::total::total;
use crate::trial::Driver;
use crate::venue::Venue;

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
        let mut talks = Talks::new(venue, scene, assignment);
        let mut spent = vec![Duration::ZERO; task.phases.list.len()];
        let left = |phase: usize, spent: Duration| {
            task.phases.list[phase].timeout_sec.map(|it| (it - spent.as_secs_f64()).max(0.0))
        };
        while let Some(phase) = grader.next(marks, &trial.turns) {
            let (ready, previous) =
                (venue.ready.phase(phase), marks.last().filter(|it| it.phase == phase));
            let view = venue.at_phase(&ready, phase);
            let attempt = marks.iter().filter(|it| it.phase == phase).count();
            let prompt = match previous {
                Some(failed) => retry_prompt(task, failed, attempt, venue),
                None => ready.task.instruction.clone(),
            };
            let (before, limit) = (talks.spent, left(phase, spent[phase]));
            let begun = previous.is_none().then_some(&task.phases.list[phase]);
            let ended = match take_turn(&mut talks, &view, begun, &prompt, limit) {
                Err(fault) if !marks.is_empty() && is_agents_doing(&fault, &view) => {
                    let verdict = zero("it could not begin after the agent's earlier work", &fault);
                    marks.push(Mark { phase, passed: false, verdict });
                    break;
                }
                ended => ended?,
            };
            spent[phase] += talks.spent - before;
            if venue.plan.engine.is_cancelled() || task.phases.strict && ended != Ended::Finished {
                break;
            }
            let began = Instant::now();
            trial.notes.extend(view.collect(talks.scene)?);
            let (diff, captured) = view.capture(talks.scene)?;
            let has_services = task.phases.fresh || task.services || venue.has_services();
            let turn = Turn {
                phase,
                live: diff.incomplete.is_some() || has_services && captured.survivors > 0,
                diff,
                artifacts: talks.scene.around.artifacts.clone(),
                is_final: [talks.seconds_left(), left(phase, spent[phase])].contains(&Some(0.0)),
            };
            marks.push(grader.mark(&turn, Some((talks.scene, captured)), marks));
            trial.turns.push(turn);
            trial.timing.judge_ms += began.elapsed().as_secs_f64() * 1000.0;
            if talks.is_spent() {
                break;
            }
        }
        talks.finish()
    }
}

/// `begun` is the phase, if this is its first turn.
fn take_turn(
    talks: &mut Talks,
    view: &Venue,
    begun: Option<&Phase>,
    prompt: &str,
    limit: Option<f64>,
) -> Result<Ended, Fault> {
    begun.map(|it| view.begin_phase(it, view.agent, talks.scene)).transpose()?;
    view.admit_agent(talks.scene, &mut talks.assignment)?;
    let ended = talks.say(&view.ready.task, prompt, limit)?;
    // What was killed at the deadline cannot go on with its conversation.
    if talks.venue.ready.task.phases.fresh || ended == Ended::Timeout {
        talks.hang_up()?;
    }
    Ok(ended)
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
