//! The middle of a trial's life: the agent's turn, and how that ended.

use std::time::Instant;

use trialrun_agents::{Acted, Assignment, Dialogue, needs_model};
use trialrun_core::{BestOf, Cause, Ended, Error, Fault, Mark, Result, Trial, Usage};
use trialrun_gateway::{Budget, Exceeded, Metered, Session, Terms};
use trialrun_judge::Scene;

use super::{Driver, Stop};
use crate::course::Journey;
use crate::replay::answers;
use crate::venue::Venue;

const MAX_MESSAGE_CHARS: usize = 8000;

/// How an agent is put to its task.
pub(super) enum Way<'a, 'j> {
    /// Phase by phase, each of which is marked.
    Course(&'a mut Vec<Mark>),
    World(&'a mut Journey<'j>),
    BestOf(&'a BestOf),
    Alone,
}

/// Its failures wait until the model calls are accounted for.
pub(super) struct Turn {
    pub acted: Result<Acted, Fault>,
    pub closed: Result<(), Fault>,
}

impl Driver<'_> {
    /// For an agent that has a model. `spent` is by earlier tries.
    pub(super) fn open_session(
        &self,
        venue: &Venue,
        spent: Usage,
    ) -> Result<Option<Session>, Stop> {
        let (plan, task) = (self.plan, &venue.ready.task);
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
        Ok(terms.map(|terms| plan.gateway.session(terms)).transpose()?)
    }

    pub(super) fn take_turn(
        &self,
        way: Way,
        venue: &Venue,
        scene: &mut Scene,
        mut assignment: Assignment,
        trial: &mut Trial,
        lap: &mut impl FnMut() -> f64,
    ) -> Result<Turn, Fault> {
        if !matches!(way, Way::Alone) {
            trial.timing.start_ms = lap();
        }
        let acted = match way {
            Way::Course(marks) => self.follow_course(venue, scene, assignment, trial, marks),
            Way::World(journey) => journey.travel(venue, scene, assignment, trial),
            Way::BestOf(best_of) => {
                assignment.began = Instant::now();
                crate::best_of::try_each(best_of, venue, scene, &assignment)
            }
            Way::Alone => return converse(venue, scene, assignment, trial, lap),
        };
        // A course has had its phases judged on the way.
        trial.timing.agent_ms = lap() - trial.timing.judge_ms;
        Ok(Turn { acted, closed: Ok(()) })
    }
}

/// The agent's clock starts once its program is ready.
fn converse(
    venue: &Venue,
    scene: &mut Scene,
    mut assignment: Assignment,
    trial: &mut Trial,
    lap: &mut impl FnMut() -> f64,
) -> Result<Turn, Fault> {
    let mut dialogue = Dialogue::open(venue.agent, &mut *scene.sandbox, &assignment)?;
    assignment.began = Instant::now();
    trial.timing.start_ms = lap();
    let acted = speak(&mut dialogue, &venue.ready.task.instruction, scene, &assignment);
    trial.timing.agent_ms = lap();
    Ok(Turn { acted, closed: dialogue.close(&mut *scene.sandbox, &assignment) })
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

pub(super) fn note_calls(trial: &mut Trial, metered: &Metered) {
    (trial.usage, trial.calls) = (metered.usage, metered.calls);
    trial.tool_calls = metered.tool_calls;
    trial.timing.waited_ms = metered.waited.as_secs_f64() * 1000.0;
    trial.notes.extend(metered.refused.iter().map(|it| format!("{} a call: {it}", Trial::REFUSED)));
    trial.notes.extend(metered.unrecorded.iter().map(Error::to_string));
    trial.diverged = metered.diverged.clone();
}

/// Stops the trial unless the ending was the agent's own doing. `has_run` is of an earlier try.
pub(super) fn note_ending(
    venue: &Venue,
    scene: &mut Scene,
    trial: &mut Trial,
    acted: Acted,
    metered: Metered,
    has_run: bool,
) -> Result<(), Stop> {
    match (metered.failure, metered.over_budget) {
        _ if venue.plan.engine.is_cancelled() => return Err(Stop::Postponed("interrupted")),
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
    Ok(())
}
