//! A world's score is graded and comes from actions alone, so no cheat with files can move it.
//! What it must tell apart is good play from blind play.

use trialrun_core::world::Simulation;
use trialrun_core::{Result, Settings, Task, Verdict};
use trialrun_worlds::Probed;

use super::trials::Tried;
use super::{Check, Finding};
use crate::plan::Plan;
use crate::{Engine, Observer};

pub const LEAST_REFERENCE: f64 = 0.75;
const MOST_BLIND: f64 = 0.5;

const MEND: &str = "correct the world; `trialrun world play TASK` tries it";

/// By the task's primary metric, as a trial would be.
fn score(verdict: Verdict, task: &Task, settings: &Settings) -> Result<f64> {
    let verdict = crate::world::scored(verdict, task, settings);
    verdict.fault.map_or(Ok(verdict.score.unwrap_or(0.0)), |it| Err(it.error))
}

impl Engine {
    /// Why the task's scenario cannot tell agents apart, as far as that shows without running one.
    pub(crate) fn unfit_scenario(
        &self,
        task: &Task,
        settings: &Settings,
        observer: Observer,
    ) -> Result<Option<String>> {
        self.with_world(task, settings.clone(), observer, |scenario, open| {
            let rehearse =
                |by| score(trialrun_worlds::rehearse(scenario, open, by)?, task, settings);
            let idle = rehearse(None)?;
            if idle > MOST_BLIND {
                return Ok(Some(format!("doing nothing scores {idle:.3}")));
            }
            // An agent that does nothing never reaches a bound, but one that only waits does.
            if scenario.until.is_some() {
                for probed in trialrun_worlds::probe(scenario, open)? {
                    let Probed { policy, verdict, .. } = probed?;
                    let blind = score(verdict?, task, settings)?;
                    if blind > MOST_BLIND {
                        return Ok(Some(format!("{policy} scores {blind:.3}")));
                    }
                }
            }
            let (Simulation::Builtin { name, .. }, None) = (&scenario.simulation, &task.solution)
            else {
                return Ok(None);
            };
            let best = rehearse(Some(trialrun_worlds::builtin(name)?.reference))?;
            Ok((best < LEAST_REFERENCE).then(|| format!("the reference scores {best:.3}")))
        })
    }
}

/// Of the trial of `nop`.
pub fn idle(tried: &Tried) -> Option<Finding> {
    match (tried.verdict.score, &tried.verdict.fault) {
        (_, Some(fault)) => Some(Check::Nop.failed(&fault.error, MEND)),
        (score, _) => score.filter(|it| *it > MOST_BLIND).map(|score| {
            Check::Nop.error(
                format!("doing nothing scores {score:.3}, and may score {MOST_BLIND} at most"),
                "have a complete evaluation count what is left undone, or take a harder scenario",
            )
        }),
    }
}

pub fn blind(plan: &Plan, task: usize) -> Vec<Finding> {
    let ready = &plan.tasks[task];
    let Task { world: Some(scenario), .. } = &ready.task else { return Vec::new() };
    let open = || ready.open_world(plan);
    let probed: Vec<_> = match trialrun_worlds::probe(scenario, &open).and_then(Iterator::collect) {
        Ok(probed) => probed,
        Err(error) => return vec![Check::Junk.failed(&error.during("under blind play"), MEND)],
    };
    let broke = probed.iter().find_map(|Probed { policy, broke, .. }| {
        let fix = "have it reject what it cannot take, and change nothing when it does";
        let finding = Check::Junk.error(format!("{policy} breaks the world"), fix);
        Some(Finding { output: Some(broke.clone()?), ..finding })
    });
    let unrepeatable = probed.iter().find_map(|Probed { policy, verdict, .. }| {
        Some(
            Check::Junk
                .failed(&verdict.clone().err()?.during(format_args!("after {policy}")), MEND),
        )
    });
    let scores = probed.iter().filter_map(|Probed { policy, verdict, .. }| {
        Some((score(verdict.clone().ok()?, &ready.task, &plan.run.settings).ok()?, policy))
    });
    let best = scores.max_by(|one, other| one.0.total_cmp(&other.0)).filter(|it| it.0 > MOST_BLIND);
    // Among many scenarios, some rightly have one fixed answer.
    let lucky = best.map(|(score, policy)| {
        let fix = "pool it only with scenarios in which that policy fails";
        Check::Cheats.warning(format!("{policy} scores {score:.3}"), fix)
    });
    [broke, unrepeatable, lucky].into_iter().flatten().collect()
}
