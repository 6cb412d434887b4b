//! Tasks of several phases in one workspace: what comes next, and what it all adds up to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Collect, Diff, Digest, Health, Judge, Metrics, Network, Solution, Status, Task, Verdict,
};

/// What an agent sees of a task's phases.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Phases {
    pub list: Vec<Phase>,
    /// Each phase begins a new conversation, and the judge sees what the last one left running.
    pub fresh: bool,
    /// An agent that crashes or runs out of time ends the trial, and that work is not graded.
    pub strict: bool,
}

/// What is absent here is as the task has it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Phase {
    pub name: String,
    pub instruction: String,
    /// Each but the first comes with the judge's output on the one before. At least 1.
    pub attempts: u32,
    /// For all its attempts together. The task's own limit is for all phases together.
    pub timeout_sec: Option<f64>,
    pub user: Option<String>,
    pub network: Option<Network>,
    /// Laid into the working directory first. A `setup.sh` among them is then run.
    pub files: Option<Digest>,
    pub ready: Option<Health>,
    /// Beside the task's.
    pub collect: Collect,
}

/// How a task's phases are graded.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Course {
    /// One for each phase.
    pub hurdles: Vec<Hurdle>,
    pub total: Total,
    /// Taken off a phase's points for each failed attempt.
    pub penalty: f64,
    /// The least that a passed phase earns.
    pub floor: f64,
    /// An attempt passes only if the earlier phases that passed still do.
    pub retest: bool,
    /// A folder that the judge keeps from one attempt to the next, and that the agent never sees.
    pub notebook: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hurdle {
    pub judge: Judge,
    pub points: f64,
    /// The least of each metric with which it is passed. With none, that takes a score of 1.
    pub least: Metrics,
    /// Later phases are reached only by passing it.
    pub required: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Total {
    /// The share of the points that were earned, as `reward`, and their sum as `points`.
    #[default]
    Points,
    /// Each metric's mean over the phases.
    Mean,
    /// The metrics of the last phase.
    Final,
}

/// What one attempt at one phase left behind.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub phase: usize,
    pub diff: Diff,
    pub artifacts: BTreeMap<String, Digest>,
    /// It was graded among its running processes.
    pub live: bool,
    /// The phase had no time left for another attempt.
    pub is_final: bool,
}

/// What the judge said of one [`Turn`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub phase: usize,
    pub passed: bool,
    pub verdict: Verdict,
}

impl Task {
    /// The phase as a task of its own, on the same environment.
    pub fn phase(&self, index: usize) -> Self {
        let (phase, mut task) = (&self.phases.list[index], self.clone());
        task.collect.hooks.extend(phase.collect.hooks.clone());
        task.collect.artifacts.extend(phase.collect.artifacts.clone());
        Self {
            instruction: phase.instruction.clone(),
            agent_user: phase.user.clone().or(task.agent_user),
            agent_network: phase.network.clone().or(task.agent_network),
            judge: self.judges().nth(index).unwrap_or(&self.judge).clone(),
            solution: self.solutions().nth(index).cloned().or(task.solution),
            phases: Phases::default(),
            later_solutions: Vec::new(),
            ..task
        }
    }

    /// Those that run: one for each phase, or the task's own.
    pub fn judges(&self) -> impl Iterator<Item = &Judge> {
        let hurdles = self.judge.course.iter().flat_map(|it| &it.hurdles);
        hurdles.map(|it| &it.judge).chain(self.judge.course.is_none().then_some(&self.judge))
    }

    pub fn solutions(&self) -> impl Iterator<Item = &Solution> {
        self.solution.iter().chain(&self.later_solutions)
    }
}

impl Hurdle {
    /// A suspect goes on as it claims to, so that clearing it needs nothing run again.
    pub fn is_passed_by(&self, verdict: &Verdict) -> bool {
        let reaches = |(name, least)| verdict.metrics.get(name).is_some_and(|it| it >= least);
        match self.least.is_empty() {
            true => verdict.claimed.or(verdict.score).is_some_and(|it| it >= 1.0 - 1e-9),
            false => self.least.iter().all(reaches),
        }
    }
}

impl Course {
    /// The phase of the next turn. `is_final` is that of the last one.
    pub fn next(&self, phases: &Phases, marks: &[Mark], is_final: bool) -> Option<usize> {
        let Some(last) = marks.last() else { return Some(0) };
        let tried = marks.iter().filter(|it| it.phase == last.phase).count();
        match last.verdict.status {
            Status::Fault | Status::Pending => None,
            _ if !last.passed && !is_final && tried < phases.list[last.phase].attempts as usize => {
                Some(last.phase)
            }
            _ if !last.passed && self.hurdles[last.phase].required => None,
            _ => Some(last.phase + 1).filter(|it| *it < self.hurdles.len()),
        }
    }

    /// `attempts` are all those at one phase.
    pub fn points(&self, attempts: &[Mark]) -> f64 {
        let Some(last) = attempts.last().filter(|it| it.passed) else { return 0.0 };
        let penalty = (attempts.len() - 1) as f64 * self.penalty;
        (self.hurdles[last.phase].points - penalty).max(self.floor)
    }

    /// How many phases the total is of. Stopping early must not pay, so that is all of them, but
    /// for Harbor's own rule that those after a missed `min_reward` are left out.
    fn counted(&self, marks: &[Mark]) -> usize {
        let is_cut_off = |last: &&Mark| {
            let hurdle = &self.hurdles[last.phase];
            let is_missed = !last.passed && !last.verdict.metrics.is_empty();
            is_missed && hurdle.required && !hurdle.least.is_empty()
        };
        marks.last().filter(is_cut_off).map_or(self.hurdles.len(), |last| last.phase + 1)
    }

    /// A phase that counts and lacks a metric has the `worst` value of it.
    pub fn metrics(&self, marks: &[Mark], worst: impl Fn(&str) -> f64) -> Metrics {
        let phases: Vec<_> = marks.chunk_by(|a, b| a.phase == b.phase).collect();
        let (finals, counted) = (phases.iter().flat_map(|it| it.last()), self.counted(marks));
        match self.total {
            Total::Points => {
                let points: f64 = phases.iter().map(|it| self.points(it)).sum();
                let most = self.most();
                let passed = finals.filter(|it| it.passed).count() as f64;
                let share =
                    if most > 0.0 { points / most } else { passed / self.hurdles.len() as f64 };
                [("reward".into(), share + 0.0), ("points".into(), points + 0.0)].into()
            }
            Total::Final => {
                let last = marks.last().filter(|it| it.phase + 1 == counted);
                last.map(|it| it.verdict.metrics.clone()).unwrap_or_default()
            }
            Total::Mean => {
                let mut given = BTreeMap::<&String, Vec<f64>>::new();
                for (name, value) in finals.flat_map(|it| &it.verdict.metrics) {
                    given.entry(name).or_default().push(*value);
                }
                let mean = |(name, mut values): (&String, Vec<f64>)| {
                    values.resize(counted, worst(name));
                    (name.clone(), values.iter().sum::<f64>() / counted as f64)
                };
                given.into_iter().map(mean).collect()
            }
        }
    }

    /// The points of all phases together.
    pub fn most(&self) -> f64 {
        self.hurdles.iter().map(|it| it.points.max(self.floor)).sum()
    }
}
