//! What is compared: the score, or a raw metric mapped to 0..1 with more being better.

use std::collections::{BTreeSet, HashSet};

use trialrun_core::{Direction, Error, Result, Status};
use trialrun_store::Store;

use super::CompareOptions;
use super::test::Pair;
use crate::{Brief, Mark};

pub struct Scale {
    metric: Option<String>,
    pub direction: Direction,
    low: f64,
    high: f64,
}

impl Scale {
    /// Drops the tasks that do not have the metric.
    pub fn new(store: &Store, pairs: &mut Vec<Pair>, options: &CompareOptions) -> Result<Self> {
        let Some(name) = &options.metric else {
            return Ok(Self { metric: None, direction: Direction::Maximize, low: 0.0, high: 1.0 });
        };
        let metrics = pairs.iter().flat_map(Pair::attempts).flat_map(|it| it.brief.metrics());
        let mut known = BTreeSet::new();
        known.extend(metrics.map(|it| it.0));
        if !known.contains(&**name) {
            let known = Vec::from_iter(known.into_iter().take(20)).join(", ");
            return Err(Error::new(format!("no trial has a metric `{name}`"))
                .hint(format!("they have: {known}")));
        }
        // A task without any verdict yet may turn out to have the metric.
        pairs.retain(|pair| {
            pair.attempts().any(|it| raw(it.brief, name).is_some())
                || pair.attempts().all(|it| it.basis().is_none())
        });
        let (mut directions, mut judges, mut ends) = (Vec::new(), HashSet::new(), Vec::new());
        for attempt in pairs.iter().flat_map(Pair::attempts) {
            // What a suspect reported must not stretch the scale.
            ends.extend(
                raw(attempt.brief, name).filter(|_| attempt.brief.status != Status::Suspect),
            );
            if judges.insert(attempt.task().judge)
                && let Some(declared) = attempt.task().load(store)?.judge.scoring.metrics.get(name)
            {
                directions.push(declared.direction);
                ends.extend(declared.range.into_iter().flat_map(|it| [it.0, it.1]));
            }
        }
        directions.extend(options.lower_is_better.then_some(Direction::Minimize));
        let direction = directions.first().copied().unwrap_or_default();
        if directions.iter().any(|it| *it != direction) {
            return Err(Error::new(format!("`{name}` is to be maximised in some places and minimised in others"))
                .hint("declare one direction in every task.toml; --lower-is-better is for tasks that declare none"));
        }
        if ends.iter().all(|it| (0.0..=1.0).contains(it)) {
            ends.push(1.0);
        }
        let (low, high) =
            ends.iter().fold((0.0_f64, 0.0_f64), |(low, high), it| (low.min(*it), high.max(*it)));
        Ok(Self { metric: Some(name.clone()), direction, low, high })
    }

    /// A suspect gets the worst value.
    pub fn mark(&self, brief: &Brief) -> Mark {
        match (&self.metric, brief.status) {
            (None, _) | (_, Status::Suspect) => brief.mark(),
            (_, status) => Mark::new(status, self.claimed(brief)),
        }
    }

    /// What a suspect would get if it were cleared.
    pub fn claimed(&self, brief: &Brief) -> Option<f64> {
        let Some(name) = &self.metric else { return brief.claimed() };
        Some(self.directed(((raw(brief, name)? - self.low) / self.span()).clamp(0.0, 1.0)))
    }

    pub fn span(&self) -> f64 {
        self.high - self.low
    }

    pub fn raw(&self, value: f64) -> f64 {
        self.low + self.directed(value) * self.span()
    }

    pub fn raw_difference(&self, difference: f64) -> f64 {
        let sign = if self.direction == Direction::Minimize { -1.0 } else { 1.0 };
        sign * difference * self.span() + 0.0
    }

    fn directed(&self, share: f64) -> f64 {
        if self.direction == Direction::Minimize { 1.0 - share } else { share }
    }
}

fn raw(brief: &Brief, name: &str) -> Option<f64> {
    brief.metrics().find(|it| it.0 == name).map(|it| it.1)
}
