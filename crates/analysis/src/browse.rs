//! Filters, orders and pages, for faces that show a little of a lot.

use serde::{Deserialize, Serialize};
use trialrun_core::{Claim, History, Slot, Status};

use crate::summary::is_pass;
use crate::{Brief, Quality, Report, Results, RunListing, TaskRow};

/// A trace reads every step, so a page goes without that of a longer trajectory until it is asked.
pub const MAX_TRACED_STEPS: usize = 3000;

#[derive(Debug, Clone, Serialize)]
pub struct Page<T> {
    /// How many there are on all pages.
    pub total: usize,
    pub offset: usize,
    pub items: Vec<T>,
}

impl<T> Page<T> {
    pub fn of(all: impl IntoIterator<Item = T>, offset: usize, limit: usize) -> Self {
        let mut page = Self { total: 0, offset, items: Vec::new() };
        for item in all {
            if page.total >= offset && page.items.len() < limit {
                page.items.push(item);
            }
            page.total += 1;
        }
        page
    }

    pub fn map<U>(self, change: impl FnMut(T) -> U) -> Page<U> {
        let Self { total, offset, items } = self;
        Page { total, offset, items: items.into_iter().map(change).collect() }
    }
}

/// A trial's status, with the scored ones told apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Partial,
    Failed,
    Suspect,
    Fault,
    Pending,
}

impl Outcome {
    pub const ALL: [Self; 6] =
        [Self::Passed, Self::Partial, Self::Failed, Self::Suspect, Self::Fault, Self::Pending];

    pub fn new(status: Status, score: Option<f64>) -> Self {
        match (status, score) {
            (Status::Scored, Some(score)) if is_pass(score) => Self::Passed,
            (Status::Scored, Some(score)) if score > 0.0 => Self::Partial,
            (Status::Scored, _) => Self::Failed,
            (Status::Suspect, _) => Self::Suspect,
            (Status::Fault, _) => Self::Fault,
            (Status::Pending, _) => Self::Pending,
        }
    }

    pub fn of(history: &History) -> Self {
        Self::new(history.status(), history.score())
    }
}

/// The agent said that it had succeeded, and the verdict says otherwise.
pub fn is_overclaim(history: &History) -> bool {
    overclaims(history.tries.last().and_then(|it| it.claim), history.score())
}

pub(crate) fn overclaims(claim: Option<Claim>, score: Option<f64>) -> bool {
    claim == Some(Claim::Success) && score.is_some_and(|it| !is_pass(it))
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    #[default]
    Number,
    Newest,
    Lowest,
    Slowest,
    Dearest,
}

impl Order {
    pub const ALL: [Self; 5] =
        [Self::Number, Self::Newest, Self::Lowest, Self::Slowest, Self::Dearest];

    /// The least comes first.
    fn key(self, brief: &Brief) -> f64 {
        let key = match self {
            Self::Number => None,
            Self::Newest => brief.judged_at.map(|it| -(it.as_microsecond() as f64)),
            Self::Lowest => brief.score,
            Self::Slowest => brief.agent_seconds.map(|it| -it),
            Self::Dearest => brief.usage.cost_usd.map(|it| -it),
        };
        key.unwrap_or(f64::INFINITY)
    }
}

#[derive(Debug, Clone, Default)]
pub struct TrialFilter {
    pub agent: Option<String>,
    pub task: Option<String>,
    /// Part of the task's name, in any case.
    pub text: String,
    pub outcome: Option<Outcome>,
    pub order: Order,
}

fn holds(name: &str, lowered: &str) -> bool {
    lowered.is_empty() || name.to_lowercase().contains(lowered)
}

impl Results {
    pub fn select(&self, filter: &TrialFilter) -> Vec<Slot> {
        let is = |wanted: &Option<String>, name: &str| wanted.as_ref().is_none_or(|it| it == name);
        let (run, text) = (&self.run, filter.text.to_lowercase());
        let agents = Vec::from_iter(run.agents.iter().map(|it| is(&filter.agent, &it.name)));
        let tasks = run.tasks.iter().map(|it| is(&filter.task, &it.name) && holds(&it.name, &text));
        let tasks = Vec::from_iter(tasks);
        let chosen = self.trials.iter().filter(|(slot, brief)| {
            agents[slot.agent]
                && tasks[slot.task]
                && filter.outcome.is_none_or(|it| it == brief.outcome())
        });
        let mut keyed = Vec::from_iter(chosen.map(|it| (filter.order.key(&it.1), it)));
        keyed.sort_by(|a, b| a.0.total_cmp(&b.0));
        keyed.into_iter().map(|it| it.1.0).collect()
    }
}

/// What is left to do about a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Complete,
    Pending,
    Faults,
    Suspects,
}

impl RunState {
    pub const ALL: [Self; 4] = [Self::Complete, Self::Pending, Self::Faults, Self::Suspects];
}

#[derive(Debug, Clone, Default)]
pub struct RunFilter {
    /// Part of the run's name, or of one of its models', in any case.
    pub text: String,
    pub agent: Option<String>,
    pub state: Option<RunState>,
}

impl RunFilter {
    pub fn admits(&self, run: &RunListing) -> bool {
        let text = self.text.to_lowercase();
        [&run.run].into_iter().chain(&run.models).any(|it| holds(it, &text))
            && self.agent.as_ref().is_none_or(|it| run.agents.contains(it))
            && self.state.is_none_or(|state| match state {
                RunState::Complete => run.pending + run.faults == 0,
                RunState::Pending => run.pending > 0,
                RunState::Faults => run.faults > 0,
                RunState::Suspects => run.suspect > 0,
            })
    }
}

impl Report {
    /// The rows of the task by agent table whose names hold `text`, in any case.
    pub fn tasks_with(
        &self,
        text: &str,
        quality: Option<Quality>,
    ) -> impl Iterator<Item = &TaskRow> {
        let text = text.to_lowercase();
        self.tasks.iter().filter(move |row| {
            holds(&row.task, &text) && quality.is_none_or(|it| row.quality == Some(it))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Page;

    #[test]
    fn a_page_counts_what_it_leaves_out() {
        let page = Page::of(1..=10, 8, 5);
        assert_eq!((page.total, page.items), (10, vec![9, 10]));
        assert!(Page::of(1..=10, usize::MAX, 5).items.is_empty());
    }
}
