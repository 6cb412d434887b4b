//! When a run stops early. A run on one machine and a run on a cluster are both held to these.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use trialrun_analysis::{Mark, Race};
use trialrun_core::{Cause, Digest, Error, Run, Slot, Status, Verdict, Warning};

/// So many trials in a row with the same fault halt the run.
const HALTING_STREAK: usize = 8;

/// All that these rules need of a verdict. It holds no text.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct VerdictSummary {
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    score: Option<f64>,
    /// With a hash of how its message begins, but for the digits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fault: Option<(Cause, [u8; 4])>,
}

impl VerdictSummary {
    pub fn of(verdict: &Verdict) -> Self {
        // A value out of range is kept, and needs nothing run again.
        let fault = verdict.fault.as_ref().filter(|_| verdict.metrics.is_empty()).map(|fault| {
            let words = fault.error.message.chars().filter(|it| !it.is_ascii_digit());
            let [a, b, c, d, ..] = Digest::of(String::from_iter(words.take(80)).as_bytes()).0;
            (fault.cause, [a, b, c, d])
        });
        Self { status: verdict.status, score: verdict.score, fault }
    }
}

pub fn budget_spent() -> Warning {
    Error::new("the run's budget is spent")
}

/// Follows an `--until-decided` run as its trials end, in whatever order they do.
pub struct Referee {
    race: Race,
    /// By number.
    marks: HashMap<u32, Mark>,
}

impl Referee {
    /// Nothing for a run that is no race.
    pub fn of(run: &Run) -> Option<Self> {
        Race::of(run).map(|race| Self { race, marks: HashMap::new() })
    }

    /// The trial is to be run, so whatever is stored of it does not count.
    pub(crate) fn expect(&mut self, number: u32) {
        self.marks.insert(number, Mark::Pending);
    }

    pub fn note(&mut self, number: u32, summary: VerdictSummary) {
        self.marks.insert(number, Mark::new(summary.status, summary.score));
    }

    /// By what it was told alone.
    pub fn is_decided(&mut self) -> bool {
        self.is_decided_with(|_| Mark::Pending)
    }

    pub(crate) fn is_decided_with(&mut self, stored: impl Fn(Slot) -> Mark) -> bool {
        let marks = &self.marks;
        self.race.advance(|slot| marks.get(&slot.number).copied().unwrap_or_else(|| stored(slot)));
        self.race.decided_after().is_some()
    }

    /// How many tasks a decision among the stored trials rests on, or else none.
    pub(crate) fn tasks_used(&self, stored: impl Fn(Slot) -> Mark) -> usize {
        let mut race = self.race.clone();
        race.advance(stored);
        race.decided_after().unwrap_or(0)
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Streak {
    kind: [u8; 4],
    length: usize,
    any_scored: bool,
}

impl Streak {
    /// Says whether the run should halt. A broken image or judge is its own task's trouble,
    /// so it halts only a run in which nothing has worked.
    pub fn extend(&mut self, summary: VerdictSummary) -> bool {
        self.any_scored |= summary.score.is_some();
        let Some((cause, kind)) = summary.fault else {
            self.length = 0;
            return false;
        };
        self.length = if kind == self.kind { self.length + 1 } else { 1 };
        self.kind = kind;
        let is_general = matches!(cause, Cause::Harness | Cause::Provider) || !self.any_scored;
        self.length >= HALTING_STREAK && is_general
    }

    pub fn explain(fault: Error) -> Warning {
        fault.during(format!("{HALTING_STREAK} trials in a row had the same fault"))
    }
}
