//! A run that stops once it is decided. The scheduler follows it live, and readers replay it.

use serde::Serialize;
use trialrun_core::{History, Run, Slot, Status};
use trialrun_stats::{Decision, Observation, Paired, Sequential, shuffle};

use crate::summary::{clusters, mean};
use crate::{Brief, Results};

/// Each task's place in the order that the run's seed fixes.
pub fn task_places(run: &Run) -> Vec<usize> {
    let mut places: Vec<usize> = (0..run.tasks.len()).collect();
    shuffle(&mut places, run.seed);
    places
}

/// What one trial gives a comparison.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mark {
    Pending,
    /// It is over, and has no value.
    Missing,
    /// In 0..=1; more is better.
    Value(f64),
}

impl Mark {
    pub fn new(status: Status, value: Option<f64>) -> Self {
        value.map_or(
            if status == Status::Pending { Self::Pending } else { Self::Missing },
            Self::Value,
        )
    }

    pub fn of(history: &History) -> Self {
        Self::new(history.status(), history.score())
    }

    pub fn value(self) -> Option<f64> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }
}

/// The sequential test of a run's second agent against its first.
#[derive(Clone)]
pub struct Race {
    /// Each task's cluster and trials, in the seeded order.
    tasks: Vec<(u32, Vec<Slot>)>,
    test: Sequential,
}

/// Where a run was decided.
#[derive(Debug, Serialize)]
pub struct Stop {
    pub winner: String,
    pub tasks_used: usize,
}

impl Race {
    /// Nothing for an ordinary run, or for one that was extended, which is tested at its full size.
    pub fn of(run: &Run) -> Option<Self> {
        if !run.settings.until_decided || run.agents.len() != 2 || run.waves.len() != 1 {
            return None;
        }
        let places = task_places(run);
        let mut tasks = vec![(0, Vec::new()); places.len()];
        for (place, cluster) in places.iter().zip(clusters(run.tasks.iter())) {
            tasks[*place].0 = cluster;
        }
        let slots = run.slots().into_iter().filter(|slot| !run.tasks[slot.task].review_only);
        slots.for_each(|slot| tasks[places[slot.task]].1.push(slot));
        Some(Self { test: Sequential::new(tasks.len()), tasks })
    }

    /// Takes tasks in order, up to the first that still has a pending trial.
    pub fn advance(&mut self, mut mark: impl FnMut(Slot) -> Mark) {
        while !self.test.is_finished() {
            let (cluster, slots) = &self.tasks[self.test.tasks_used()];
            let mut values = [Vec::new(), Vec::new()];
            for slot in slots {
                match mark(*slot) {
                    Mark::Pending => return,
                    mark => values[slot.agent].extend(mark.value()),
                }
            }
            match values.map(mean) {
                [Some(a), Some(b)] => {
                    self.test.push(Observation { value: b - a, cluster: *cluster })
                }
                _ => self.test.skip(),
            };
        }
    }

    /// The number of tasks that it took to find a winner, if one has been found.
    pub fn decided_after(&self) -> Option<usize> {
        (self.test.decision() != Decision::Undecided).then(|| self.test.tasks_used())
    }

    /// The comparison at the latest look, and the number of tasks that it rests on.
    pub(crate) fn latest(&self) -> (Option<Paired>, usize) {
        (self.test.result(), self.test.tasks_at_look())
    }
}

impl Results {
    /// Present when `--until-decided` found a winner.
    pub fn stop(&self) -> Option<Stop> {
        let mut race = Race::of(&self.run)?;
        race.advance(|slot| self.brief(slot).mark());
        let winner = &self.run.agents[usize::from(race.test.decision() == Decision::B)];
        Some(Stop { winner: winner.name.clone(), tasks_used: race.decided_after()? })
    }

    /// Every trial but those that a decision left without a score and without a purpose.
    pub fn needed(&self) -> impl Iterator<Item = &(Slot, Brief)> {
        let stop = self.stop().map(|stop| (stop.tasks_used, task_places(&self.run)));
        self.trials.iter().filter(move |(slot, brief)| {
            brief.score.is_some()
                || stop.as_ref().is_none_or(|(used, places)| places[slot.task] < *used)
        })
    }

    pub(crate) fn brief(&self, slot: Slot) -> &Brief {
        &self.trials[slot.number as usize - 1].1
    }
}
