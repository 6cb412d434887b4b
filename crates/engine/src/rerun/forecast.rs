//! What earlier trials say of a run to come.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use trialrun_analysis::mean;
use trialrun_core::{Agent, Digest, Result, Run, Slot, Usage};
use trialrun_stats::{ALPHA, TaskAttempts, detectable_difference, split_variance};
use trialrun_store::Store;

use super::is_same_agent;

/// For each agent, only so many of its newest runs are read, and about so many trials.
const MAX_RUNS: usize = 20;
const ENOUGH_TRIALS: usize = 20_000;

/// Fewer tasks than this give a variance that is mostly noise.
const MIN_MEASURED_TASKS: usize = 10;

/// Two pass-or-fail agents that disagree on a quarter of their attempts, half of that by luck.
const ASSUMED_BETWEEN: f64 = 0.125;
const ASSUMED_WITHIN: f64 = 0.125;

#[derive(Debug, Serialize, Deserialize)]
pub struct ExpectedCost {
    pub agent: String,
    pub model: Option<String>,
    /// Not counting those that a baseline has.
    pub trials: usize,
    /// With grading. Absent when unknown.
    pub cost_usd: Option<f64>,
    pub tokens: Option<u64>,
    /// How many earlier trials the figures rest on.
    pub from_trials: usize,
    /// Those were of other agents with the same model.
    pub from_other_agents: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Detectable {
    /// With an 80% chance. Absent when not even winning every task would do.
    pub difference: Option<f64>,
    pub independent_tasks: usize,
    /// Of B - A per task.
    pub variance: f64,
    /// How many tasks the variance was measured on; with none, it is assumed.
    pub measured_on: usize,
}

/// An agent's finished trials, by the task's digest and name.
#[derive(Default)]
pub struct Precedent {
    trials: HashMap<(Digest, String), Vec<Past>>,
    of_others: bool,
}

struct Past {
    score: f64,
    /// Of the agent and the judge together.
    usage: Usage,
}

/// One for each of the run's agents.
pub fn precedents(store: &Store, run: &Run) -> Result<Vec<Precedent>> {
    let runs = store.runs()?.into_iter().rev().map(|it| it.plan);
    let runs: Vec<_> = runs.filter(|it| it.settings.replay_of.is_none()).collect();
    let gather = |is_alike: &dyn Fn(&Run, &Agent) -> bool, of_others| {
        let mut found = Precedent { of_others, ..Precedent::default() };
        let has_it = |past: &&Run| past.agents.iter().any(|it| is_alike(past, it));
        for past in runs.iter().filter(has_it).take(MAX_RUNS) {
            let alike: Vec<_> = past.agents.iter().map(|it| is_alike(past, it)).collect();
            let past = store.run(Some(&past.id))?;
            // Every task, and two attempts at least, to tell luck from the difference between tasks.
            let attempts = (ENOUGH_TRIALS / past.tasks.len().max(1)).max(2);
            let is_read =
                |it: &Slot| alike.get(it.agent) == Some(&true) && it.attempt as usize <= attempts;
            let slots = past.slots_from(1).filter(is_read);
            for trial in store.trials(&past.id, slots) {
                let (slot, history) = trial?;
                let is_own = history.tries.iter().all(|it| it.reused_from.is_none());
                if let Some(score) = history.score().filter(|_| is_own) {
                    let usage = [history.usage(), history.judge_usage()].into_iter().sum();
                    found
                        .trials
                        .entry(key(&past, slot.task))
                        .or_default()
                        .push(Past { score, usage });
                }
            }
            if found.trials.values().map(Vec::len).sum::<usize>() >= ENOUGH_TRIALS {
                break;
            }
        }
        Ok(found)
    };
    let precedent = |agent: &Agent| {
        let own = gather(&|past, it| is_same_agent((past, it), (run, agent)), false)?;
        match own.trials.is_empty() && agent.model.is_some() {
            true => gather(&|_, it| it.model == agent.model, true),
            false => Ok(own),
        }
    };
    run.agents.iter().map(precedent).collect()
}

fn key(run: &Run, task: usize) -> (Digest, String) {
    (run.tasks[task].digest, run.tasks[task].name.clone())
}

/// A task costs what it did before, and a new one what the agent's other tasks did.
pub fn cost(run: &Run, agent: usize, slots: &[Slot], past: &Precedent) -> ExpectedCost {
    let slots: Vec<_> = slots.iter().filter(|it| it.agent == agent).collect();
    let agent = &run.agents[agent];
    let total = |of: fn(&Usage) -> Option<f64>| {
        let of_trial = |it: &Past| if it.usage.calls == 0 { Some(0.0) } else { of(&it.usage) };
        let of_task = |trials: &Vec<Past>| mean(trials.iter().filter_map(of_trial));
        let is_free = agent.model.is_none() && run.settings.judge_model.is_none();
        let usual = mean(past.trials.values().filter_map(of_task)).or(is_free.then_some(0.0));
        let of_slot =
            |slot: &&Slot| past.trials.get(&key(run, slot.task)).and_then(of_task).or(usual);
        slots.iter().map(of_slot).sum::<Option<f64>>().map(f64::abs)
    };
    let tokens =
        total(|it| (it.unmetered_calls == 0).then(|| (it.input_tokens + it.output_tokens) as f64));
    let from_trials = past.trials.values().map(Vec::len).sum();
    ExpectedCost {
        agent: agent.name.clone(),
        model: agent.model.as_ref().map(ToString::to_string),
        trials: slots.len(),
        cost_usd: total(|it| it.cost_usd),
        tokens: tokens.map(|it| it.round() as u64),
        from_trials,
        from_other_agents: past.of_others && from_trials > 0,
    }
}

/// Between the first two agents, or between the only one and some other.
pub fn detectable(run: &Run, past: &[Precedent]) -> Detectable {
    let measured = match past {
        [a, b, ..] if !a.of_others && !b.of_others => measure(run, a, b),
        _ => None,
    };
    let (between, within, measured_on) = measured.unwrap_or((ASSUMED_BETWEEN, ASSUMED_WITHIN, 0));
    let share = |task| Some(f64::from(run.waves.last()?.attempts_at(task)).recip());
    let luck = within * mean(compared(run).filter_map(share)).unwrap_or(1.0);
    let (variance, units) = (between + luck, independent_tasks(run));
    // The test allows for tasks unlike any seen, however little the seen ones vary.
    let unseen = (ALPHA / 2.0).powf(-1.0 / units as f64) - 1.0;
    let difference =
        Some(detectable_difference(units, variance).max(unseen)).filter(|it| *it <= 1.0);
    Detectable { difference, independent_tasks: units, variance, measured_on }
}

/// The variance between tasks and within them, and the number of tasks that both agents did.
fn measure(run: &Run, a: &Precedent, b: &Precedent) -> Option<(f64, f64, usize)> {
    let scores = |past: &Precedent, task| {
        Some(past.trials.get(&key(run, task))?.iter().map(|it| it.score).collect::<Vec<_>>())
    };
    let both: Vec<_> = compared(run).flat_map(|it| scores(a, it).zip(scores(b, it))).collect();
    if both.len() < MIN_MEASURED_TASKS {
        return None;
    }
    let tasks: Vec<_> =
        (0..).zip(&both).map(|(cluster, (a, b))| TaskAttempts { a, b, cluster }).collect();
    if let Some(split) = split_variance(&tasks) {
        return Some((split.between, split.within, both.len()));
    }
    let gap =
        |(a, b): &(Vec<f64>, Vec<f64>)| Some(mean(b.iter().copied())? - mean(a.iter().copied())?);
    let middle = mean(both.iter().flat_map(gap))?;
    let squares: f64 = both.iter().flat_map(gap).map(|it| (it - middle).powi(2)).sum();
    Some((squares / (both.len() - 1) as f64, 0.0, both.len()))
}

/// Kish's effective number of clusters; the instances of a lone template count one by one.
fn independent_tasks(run: &Run) -> usize {
    let mut sizes = HashMap::<_, usize>::new();
    for index in compared(run) {
        *sizes.entry(run.tasks[index].cluster.as_ref().ok_or(index)).or_default() += 1;
    }
    match sizes.len() {
        0 | 1 => compared(run).count(),
        _ => compared(run).count().pow(2) / sizes.values().map(|it| it * it).sum::<usize>(),
    }
}

fn compared(run: &Run) -> impl Iterator<Item = usize> {
    (0..run.tasks.len()).filter(|it| !run.tasks[*it].review_only)
}
