//! How far a run has come, going by the store alone, so that any process can follow it.

use serde::Serialize;
use trialrun_core::{Timestamp, Usage};
use trialrun_store::Running;

use crate::{Outcome, Results};

/// The pace is that of so many of the newest verdicts.
const PACE_WINDOW: usize = 50;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Progress {
    /// A process is writing the run now.
    pub live: bool,
    /// The trials under way, by number, and since when. Each keeps its outcome until it ends.
    pub running: Running,
    pub planned: usize,
    /// Those that are no longer pending.
    pub done: usize,
    /// How many trials have each outcome, in the order of [`Outcome::ALL`].
    pub outcomes: Vec<(Outcome, usize)>,
    /// Of agents and judges together.
    pub usage: Usage,
    /// Of a live run, at its recent pace.
    pub seconds_left: Option<f64>,
}

impl Progress {
    pub fn count(&self, outcome: Outcome) -> usize {
        self.outcomes.iter().find(|it| it.0 == outcome).map_or(0, |it| it.1)
    }
}

impl Results {
    pub fn progress(&self, live: bool) -> Progress {
        let (mut counts, mut usage) = ([0; Outcome::ALL.len()], Usage::default());
        for (_, brief) in &self.trials {
            counts[brief.outcome() as usize] += 1;
            usage += brief.usage;
            usage += brief.judge_usage();
        }
        let (planned, pending) = (self.trials.len(), counts[Outcome::Pending as usize]);
        let pace = live.then(|| self.seconds_a_trial()).flatten();
        Progress {
            live,
            running: Running::new(),
            planned,
            done: planned - pending,
            outcomes: Outcome::ALL.into_iter().zip(counts).collect(),
            usage,
            seconds_left: pace.map(|it| it * pending as f64),
        }
    }

    fn seconds_a_trial(&self) -> Option<f64> {
        let mut times: Vec<Timestamp> =
            self.trials.iter().filter_map(|it| it.1.judged_at).collect();
        times.sort_unstable();
        let recent = &times[times.len().saturating_sub(PACE_WINDOW)..];
        let span = recent.last()?.duration_since(*recent.first()?).as_secs_f64();
        (recent.len() > 4).then(|| span / (recent.len() - 1) as f64)
    }
}
