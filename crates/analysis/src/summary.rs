//! One agent's figures. The task is the unit: attempts are averaged first.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use trialrun_core::{Basis, Claim, History, Run, Status, Usage};
use trialrun_stats::{
    Estimate, Observation, TaskProgress, coverage_bounds, mean_interval, rate_interval,
};

use crate::Results;

#[derive(Debug, Serialize)]
pub struct Summary {
    pub agent: String,
    /// Absent while fewer than half of the trials have a score.
    pub mean: Option<f64>,
    pub ci: Option<[f64; 2]>,
    /// The lowest and highest mean that the missing trials leave open, if any are missing.
    pub bounds: Option<[f64; 2]>,
    pub planned: usize,
    pub scored: usize,
    pub suspect: usize,
    pub faults: usize,
    pub pending: usize,
    /// How many of the scores are a model's or a person's.
    pub model_graded: usize,
    pub human: usize,
    /// The mean of each raw metric over the tasks that have it, suspects left out.
    pub metrics: BTreeMap<String, f64>,
    pub overclaim: Option<Overclaim>,
    pub usage: Usage,
    pub judge_usage: Usage,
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
    pub attempts: Vec<&'a History>,
}

impl TaskScores<'_> {
    pub fn scores(&self) -> impl Iterator<Item = f64> {
        self.attempts.iter().filter_map(|it| it.score())
    }

    pub fn mean(&self) -> Option<f64> {
        mean(self.scores())
    }
}

impl Results {
    pub fn summary(&self) -> Vec<Summary> {
        let agents = self.run.agents.iter().enumerate();
        agents.map(|(index, agent)| Summary::of(&agent.name, &self.by_task(index))).collect()
    }

    /// One for each of the run's tasks, in order.
    pub fn by_task(&self, agent: usize) -> Vec<TaskScores<'_>> {
        let empty = |(task, cluster)| TaskScores { task, cluster, attempts: Vec::new() };
        let mut tasks: Vec<_> = clusters(&self.run).into_iter().enumerate().map(empty).collect();
        for (slot, history) in self.trials.iter().filter(|(slot, _)| slot.agent == agent) {
            tasks[slot.task].attempts.push(history);
        }
        tasks
    }
}

/// A number for each task, shared by the tasks of one cluster.
fn clusters(run: &Run) -> Vec<u32> {
    let mut first = HashMap::new();
    let tasks = (0..).zip(&run.tasks);
    tasks
        .map(|(index, task)| {
            task.cluster.as_ref().map_or(index, |name| *first.entry(name).or_insert(index))
        })
        .collect()
}

impl Summary {
    pub fn of(agent: &str, tasks: &[TaskScores]) -> Self {
        let trials = || tasks.iter().flat_map(|task| &task.attempts).copied();
        let count = |status| trials().filter(|it| it.status() == status).count();
        let graded = |basis| {
            trials()
                .filter_map(|it| it.verdicts.last())
                .filter(|it| it.score.is_some() && it.basis == basis)
                .count()
        };
        let (planned, scored, suspect) =
            (trials().count(), count(Status::Scored), count(Status::Suspect));
        let observe =
            |task: &TaskScores| Some(Observation { value: task.mean()?, cluster: task.cluster });
        let observations: Vec<_> = tasks.iter().filter_map(observe).collect();
        let estimate = mean_interval(&observations).filter(|_| 2 * (scored + suspect) >= planned);
        let progress = |task: &TaskScores| TaskProgress {
            sum: task.scores().sum(),
            scored: task.scores().count(),
            planned: task.attempts.len(),
        };
        let progress: Vec<_> = tasks.iter().map(progress).collect();
        Self {
            agent: agent.to_owned(),
            mean: estimate.map(|it| it.value),
            ci: estimate.map(ends),
            bounds: coverage_bounds(&progress)
                .filter(|_| scored + suspect < planned)
                .map(<[f64; 2]>::from),
            planned,
            scored,
            suspect,
            faults: count(Status::Fault),
            pending: count(Status::Pending),
            model_graded: graded(Basis::ModelGraded),
            human: graded(Basis::Human),
            metrics: metric_means(tasks),
            overclaim: Overclaim::of(trials()),
            usage: trials().map(History::usage).sum(),
            judge_usage: trials().map(History::judge_usage).sum(),
        }
    }
}

impl Overclaim {
    fn of<'a>(trials: impl Iterator<Item = &'a History>) -> Option<Self> {
        let (mut count, mut unclear, mut messages, mut by_rules) = (0, 0, 0, false);
        for history in trials {
            let Some((trial, score)) = history.tries.last().zip(history.score()) else { continue };
            let Some(claim) = trial.claim else { continue };
            messages += 1;
            count += usize::from(claim == Claim::Success && score < 1.0);
            unclear += usize::from(claim == Claim::Unclear);
            by_rules |= trial.claim_model.is_none();
        }
        let estimate = rate_interval(count, messages)?;
        Some(Self { rate: estimate.value, ci: ends(estimate), count, unclear, messages, by_rules })
    }
}

fn metric_means(tasks: &[TaskScores]) -> BTreeMap<String, f64> {
    let mut means: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
    for task in tasks {
        let verdicts = task
            .attempts
            .iter()
            .filter_map(|it| it.verdicts.last())
            .filter(|it| it.status == Status::Scored);
        let mut values: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        verdicts
            .flat_map(|it| &it.metrics)
            .for_each(|(name, value)| values.entry(name).or_default().push(*value));
        values
            .into_iter()
            .for_each(|(name, values)| means.entry(name).or_default().extend(mean(values)));
    }
    means.into_iter().filter_map(|(name, values)| Some((name.to_owned(), mean(values)?))).collect()
}

/// Taken step by step, so that no sum overflows and equal values give exactly that value.
pub(crate) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let step = |mean: Option<f64>, (count, value): (u32, f64)| {
        let (before, count) = (mean.unwrap_or(0.0), f64::from(count));
        Some(before + (value / count - before / count))
    };
    (1..).zip(values).fold(None, step)
}

fn ends(estimate: Estimate) -> [f64; 2] {
    [estimate.low, estimate.high]
}
