//! One agent's figures. The task is the unit: attempts are averaged first.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;
use trialrun_core::{Basis, Claim, LockedTask, Slot, Status, Usage};
use trialrun_stats::{
    Estimate, Observation, TaskProgress, coverage_bounds, mean_interval, pass_all_k, pass_at_k,
    rate_interval,
};

use crate::{Brief, Results};

/// The k of pass@k and pass^k, beside the number of attempts.
const USUAL_K: [usize; 4] = [1, 2, 5, 10];

#[derive(Debug, Serialize)]
pub struct Summary {
    pub agent: String,
    /// Absent while fewer than half of the trials have a score.
    pub mean: Option<f64>,
    pub ci: Option<[f64; 2]>,
    /// The lowest and highest mean that the missing trials leave open, if any are missing.
    pub bounds: Option<[f64; 2]>,
    pub pass: Vec<PassRate>,
    pub tasks: usize,
    pub planned: usize,
    pub scored: usize,
    pub suspect: usize,
    pub faults: usize,
    pub pending: usize,
    /// Of the faults and pending trials, those that came after `--until-decided` found a winner.
    pub not_needed: usize,
    /// How many of the scores are a model's or a person's.
    pub model_graded: usize,
    pub human: usize,
    /// The mean of each raw metric over the tasks that have it, suspects left out.
    pub metrics: BTreeMap<String, f64>,
    pub overclaim: Option<Overclaim>,
    pub usage: Usage,
    pub judge_usage: Usage,
}

/// Means over the tasks. Both are absent if a task has fewer than `k` scores.
#[derive(Debug, Serialize)]
pub struct PassRate {
    pub k: usize,
    /// pass@k: at least one of `k` attempts gets the full score.
    pub pass_at_k: Option<f64>,
    /// pass^k: all of them do.
    pub pass_all_k: Option<f64>,
}

/// How often an agent said that it had succeeded when the verdict says otherwise.
#[derive(Debug, Serialize)]
pub struct Overclaim {
    /// Of the trials that have a score and a last message.
    pub rate: f64,
    pub ci: [f64; 2],
    pub count: usize,
    pub unclear: usize,
    pub messages: usize,
    /// Some messages were read by rules, which err far more often than a model.
    pub by_rules: bool,
}

/// One agent's attempts at one task.
pub struct TaskScores<'a> {
    pub task: usize,
    pub cluster: u32,
    pub attempts: Vec<&'a Brief>,
}

impl TaskScores<'_> {
    pub fn scores(&self) -> impl Iterator<Item = f64> {
        self.attempts.iter().filter_map(|it| it.score)
    }

    pub fn mean(&self) -> Option<f64> {
        mean(self.scores())
    }

    pub(crate) fn graded(&self) -> impl Iterator<Item = &Brief> {
        self.attempts.iter().copied().filter(|it| it.score.is_some())
    }

    pub(crate) fn observation(&self) -> Option<Observation> {
        Some(Observation { value: self.mean()?, cluster: self.cluster })
    }
}

impl Results {
    pub fn summary(&self) -> Vec<Summary> {
        let is_stopped = self.stop().is_some();
        let summarise = |(index, agent): (usize, &trialrun_core::Agent)| {
            let all = Summary::of(&agent.name, &self.of_kind(false, self.by_task(index)));
            if !is_stopped {
                return all;
            }
            let Summary { mean, ci, bounds, pass, planned, .. } =
                Summary::of(&agent.name, &self.of_kind(false, self.grouped(index, self.needed())));
            Summary { mean, ci, bounds, pass, not_needed: all.planned - planned, ..all }
        };
        self.run.agents.iter().enumerate().map(summarise).collect()
    }

    /// Each agent on the review-only tasks, which [`Self::summary`] leaves out. Empty with none.
    pub fn reviews(&self) -> Vec<Summary> {
        let agents = self.run.agents.iter().enumerate();
        let tasks = agents.map(|(index, agent)| (agent, self.of_kind(true, self.by_task(index))));
        tasks.filter(|it| !it.1.is_empty()).map(|it| Summary::of(&it.0.name, &it.1)).collect()
    }

    fn of_kind<'a>(
        &self,
        review_only: bool,
        mut tasks: Vec<TaskScores<'a>>,
    ) -> Vec<TaskScores<'a>> {
        tasks.retain(|it| self.run.tasks[it.task].review_only == review_only);
        tasks
    }

    /// One for each of the run's tasks, in order.
    pub fn by_task(&self, agent: usize) -> Vec<TaskScores<'_>> {
        self.grouped(agent, self.trials.iter())
    }

    fn grouped<'a>(
        &self,
        agent: usize,
        trials: impl Iterator<Item = &'a (Slot, Brief)>,
    ) -> Vec<TaskScores<'a>> {
        let empty = |(task, cluster)| TaskScores { task, cluster, attempts: Vec::new() };
        let mut tasks: Vec<_> =
            clusters(self.run.tasks.iter()).into_iter().enumerate().map(empty).collect();
        for (slot, brief) in trials.filter(|(slot, _)| slot.agent == agent) {
            tasks[slot.task].attempts.push(brief);
        }
        tasks
    }
}

/// A number for each task, shared by the tasks of one cluster.
pub(crate) fn clusters<'a>(tasks: impl Iterator<Item = &'a LockedTask>) -> Vec<u32> {
    let mut first = HashMap::new();
    let number = |(index, task): (u32, &'a LockedTask)| {
        task.cluster.as_ref().map_or(index, |name| *first.entry(name).or_insert(index))
    };
    (0..).zip(tasks).map(number).collect()
}

pub(crate) fn is_pass(score: f64) -> bool {
    score >= 1.0
}

/// They are withheld whenever the mean is.
pub(crate) fn pass_rates(
    tasks: &[TaskScores],
    ks: impl Iterator<Item = usize>,
    has_mean: bool,
) -> Vec<PassRate> {
    let count = |task: &TaskScores| {
        (task.scores().count(), task.scores().filter(|it| is_pass(*it)).count())
    };
    let counts: Vec<_> = tasks.iter().map(count).filter(|it| has_mean && it.0 > 0).collect();
    let rate = |k, of_task: fn(usize, usize, usize) -> Option<f64>| {
        mean(counts.iter().map(|(n, c)| of_task(*n, *c, k)).collect::<Option<Vec<_>>>()?)
    };
    let rates = |k| PassRate { k, pass_at_k: rate(k, pass_at_k), pass_all_k: rate(k, pass_all_k) };
    BTreeSet::from_iter(ks).into_iter().map(rates).collect()
}

impl Summary {
    pub fn of(agent: &str, tasks: &[TaskScores]) -> Self {
        let trials = || tasks.iter().flat_map(|task| &task.attempts).copied();
        let count = |status| trials().filter(|it| it.status == status).count();
        let graded = |basis| trials().filter(|it| it.score.is_some() && it.basis == basis).count();
        let (planned, scored, suspect) =
            (trials().count(), count(Status::Scored), count(Status::Suspect));
        let observations: Vec<_> = tasks.iter().filter_map(TaskScores::observation).collect();
        let estimate = mean_interval(&observations).filter(|_| 2 * (scored + suspect) >= planned);
        let progress = |task: &TaskScores| TaskProgress {
            sum: task.scores().sum(),
            scored: task.scores().count(),
            planned: task.attempts.len(),
        };
        let progress: Vec<_> = tasks.iter().map(progress).collect();
        let attempts = tasks.iter().map(|it| it.attempts.len()).filter(|it| *it > 0).min();
        Self {
            agent: agent.to_owned(),
            mean: estimate.map(|it| it.value),
            ci: estimate.map(ends),
            bounds: coverage_bounds(&progress)
                .filter(|_| scored + suspect < planned)
                .map(<[f64; 2]>::from),
            pass: pass_rates(tasks, USUAL_K.into_iter().chain(attempts), estimate.is_some()),
            tasks: tasks.len(),
            planned,
            scored,
            suspect,
            faults: count(Status::Fault),
            pending: count(Status::Pending),
            not_needed: 0,
            model_graded: graded(Basis::ModelGraded),
            human: graded(Basis::Human),
            metrics: metric_means(tasks),
            overclaim: Overclaim::of(trials()),
            usage: trials().map(|it| it.usage).sum(),
            judge_usage: trials().map(Brief::judge_usage).sum(),
        }
    }
}

impl Overclaim {
    pub(crate) fn of<'a>(trials: impl Iterator<Item = &'a Brief>) -> Option<Self> {
        let (mut count, mut unclear, mut messages, mut by_rules) = (0, 0, 0, false);
        for brief in trials {
            let Some((claim, _)) = brief.claim.zip(brief.score) else { continue };
            messages += 1;
            count += usize::from(brief.is_overclaim());
            unclear += usize::from(claim == Claim::Unclear);
            by_rules |= brief.is_claim_by_rules;
        }
        let estimate = rate_interval(count, messages)?;
        Some(Self { rate: estimate.value, ci: ends(estimate), count, unclear, messages, by_rules })
    }
}

fn metric_means(tasks: &[TaskScores]) -> BTreeMap<String, f64> {
    let mut means: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
    for task in tasks {
        let scored = task.attempts.iter().filter(|it| it.status == Status::Scored);
        let mut values: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        scored
            .flat_map(|it| it.metrics())
            .for_each(|(name, value)| values.entry(name).or_default().push(value));
        values
            .into_iter()
            .for_each(|(name, values)| means.entry(name).or_default().extend(mean(values)));
    }
    means.into_iter().filter_map(|(name, values)| Some((name.to_owned(), mean(values)?))).collect()
}

/// Taken step by step, so that no sum overflows and equal values give exactly that value.
pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let step = |mean: Option<f64>, (count, value): (u32, f64)| {
        let (before, count) = (mean.unwrap_or(0.0), f64::from(count));
        Some(before + (value / count - before / count))
    };
    (1..).zip(values).fold(None, step)
}

fn ends(estimate: Estimate) -> [f64; 2] {
    [estimate.low, estimate.high]
}
