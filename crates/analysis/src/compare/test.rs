//! The paired test, on the trials as they stand or as they might yet turn out.

use std::collections::HashSet;

use serde::Serialize;
use trialrun_core::Status;
use trialrun_stats::{self as stats, Estimate, Observation, Paired, TaskAttempts};

use super::scale::Scale;
use crate::pool::{Attempt, Source};
use crate::summary::mean;
use crate::{Mark, Race, Results, task_places};

/// With fewer, even winning every one is no proof.
const FEWEST_CLUSTERS: usize = 6;

/// Counts are totals, for the gap that was seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Remedy {
    MoreTemplates {
        templates: usize,
    },
    MoreAttempts {
        attempts: usize,
        or_tasks: usize,
    },
    OnlyMoreTasks {
        tasks: usize,
    },
    /// No task was repeated, so whether repeats would help is unknown.
    MoreTasks {
        tasks: usize,
    },
    NoGap,
}

/// Both sides' trials of one task.
pub struct Pair<'a> {
    pub cluster: u32,
    pub sides: [Vec<Attempt<'a>>; 2],
}

impl<'a> Pair<'a> {
    pub fn attempts(&self) -> impl Iterator<Item = Attempt<'a>> {
        self.sides.iter().flatten().copied()
    }
}

#[derive(Clone, Copy)]
pub enum What {
    AsItStands,
    /// This side's missing trials get the best value, and the other's the worst.
    MissingFavour(usize),
    /// This side's suspects get what they claimed.
    SuspectsCleared(usize),
}

pub struct Test<'a> {
    pub pairs: Vec<Pair<'a>>,
    pub scale: Scale,
    /// Present when the sides are the two agents of an `--until-decided` run, with A's index there.
    race: Option<(Race, &'a Results, usize)>,
}

impl<'a> Test<'a> {
    pub fn new(pairs: Vec<Pair<'a>>, scale: Scale, sources: &[Vec<Source<'a>>; 2]) -> Self {
        let race = match sources.each_ref().map(Vec::as_slice) {
            [[a], [b]] if a.run().id == b.run().id => {
                Race::of(a.run()).map(|race| (race, a.results, a.agent))
            }
            _ => None,
        };
        Self { pairs, scale, race }
    }

    pub fn is_sequential(&self) -> bool {
        self.race.is_some()
    }

    /// The result, and the tasks that it rests on. A sequential test has levels of its own.
    pub fn run(&self, what: What, alpha: f64) -> (Option<Paired>, Vec<&Pair<'a>>) {
        let scored = self.pairs.iter().filter_map(|pair| Some((self.gap(pair, what)?, pair)));
        let (gaps, mut used): (Vec<_>, Vec<_>) = scored.unzip();
        let Some((race, results, a)) = &self.race else {
            return (stats::paired(&gaps, alpha), used);
        };
        let task = |pair: &Pair| pair.sides[0][0].slot.task;
        let compared: HashSet<_> = self.pairs.iter().map(task).collect();
        let mut race = race.clone();
        race.advance(|slot| match results.brief(slot) {
            brief if compared.contains(&slot.task) => {
                self.mark(brief, usize::from(slot.agent != *a), what)
            }
            brief => Mark::new(brief.status, None),
        });
        let ((paired, tasks), places) = (race.latest(), task_places(&results.run));
        used.retain(|pair| places[task(pair)] < tasks);
        let reversed = |it: Paired| {
            let Estimate { value, low, high } = it.estimate;
            Paired { estimate: Estimate { value: -value, low: -high, high: -low }, ..it }
        };
        (if *a == 0 { paired } else { paired.map(reversed) }, used)
    }

    /// B - A, if both have a value.
    pub fn gap(&self, pair: &Pair, what: What) -> Option<Observation> {
        let value = mean(self.values(pair, 1, what))? - mean(self.values(pair, 0, what))?;
        Some(Observation { value, cluster: pair.cluster })
    }

    /// `alpha` is the level of the next look.
    pub fn remedy(&self, used: &[&Pair], clusters: usize, gap: f64, alpha: f64) -> Option<Remedy> {
        if (2..FEWEST_CLUSTERS).contains(&clusters) && clusters < used.len() {
            return Some(Remedy::MoreTemplates { templates: FEWEST_CLUSTERS });
        }
        let values = |pair: &&Pair| {
            [0, 1].map(|side| Vec::from_iter(self.values(pair, side, What::AsItStands)))
        };
        let values: Vec<_> = used.iter().map(values).collect();
        let tasks = values.iter().zip(used).map(|([a, b], pair)| TaskAttempts {
            a,
            b,
            cluster: pair.cluster,
        });
        Some(match stats::remedy(&Vec::from_iter(tasks), gap, alpha)? {
            stats::Remedy::MoreAttempts { attempts, or_tasks } => {
                Remedy::MoreAttempts { attempts, or_tasks }
            }
            stats::Remedy::OnlyMoreTasks { tasks } => Remedy::OnlyMoreTasks { tasks },
            stats::Remedy::MoreTasks { tasks } => Remedy::MoreTasks { tasks },
            stats::Remedy::NoGap => Remedy::NoGap,
        })
    }

    fn values(&self, pair: &Pair, side: usize, what: What) -> impl Iterator<Item = f64> {
        pair.sides[side].iter().filter_map(move |it| self.mark(it.brief, side, what).value())
    }

    fn mark(&self, brief: &crate::Brief, side: usize, what: What) -> Mark {
        let mark = self.scale.mark(brief);
        match what {
            What::MissingFavour(favoured) if mark.value().is_none() => {
                Mark::Value(f64::from(side == favoured))
            }
            What::SuspectsCleared(cleared)
                if cleared == side && brief.status == Status::Suspect =>
            {
                Mark::Value(self.scale.claimed(brief).unwrap_or(1.0))
            }
            _ => mark,
        }
    }
}
