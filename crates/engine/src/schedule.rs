//! Which trial runs when, how many at once, and when a run gives up.

use std::sync::Mutex;

use trialrun_core::{Cause, Error, Event, Fault, Verdict};

use crate::plan::Plan;
use crate::stream::{Emitter, cores, in_parallel};
use crate::trial::{Driver, Job};

/// So many trials in a row with the same fault halt the run.
const HALTING_STREAK: usize = 8;

/// A model-driven agent mostly waits, and a provider's limits are waited out in the gateway.
const WAITING_PER_CORE: usize = 4;
const MAX_WAITING: usize = 32;

/// What changes how fast a run goes, but not what it finds.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    pub concurrency: Option<usize>,
    pub max_retries: u32,
}

impl Plan<'_> {
    /// Announces the plan, then does the jobs: round by round of attempts, the tasks in a seeded
    /// order and the agents side by side, so that a run stopped at any point still compares.
    pub fn carry_out(&self, mut jobs: Vec<Job>, pace: Pace, emitter: &Emitter) {
        let mut places: Vec<usize> = (0..self.tasks.len()).collect();
        trialrun_stats::shuffle(&mut places, self.run.seed);
        jobs.sort_by_key(|job| (job.slot.attempt, places[job.slot.task], job.slot.agent));
        emitter.emit(Event::Began { run: Box::new(self.run.clone()), trials: jobs.len() });
        let threads =
            pace.concurrency.unwrap_or_else(|| self.default_concurrency()).min(jobs.len());
        let streak = Mutex::new(Streak::default());
        in_parallel(jobs.into_iter(), threads, |Job { slot, work }| {
            if self.gateway.budget_spent() {
                emitter.halt(Error::new("the run's budget is spent"));
            }
            if self.engine.is_cancelled() || emitter.is_halted() {
                return false;
            }
            let verdict =
                Driver { plan: self, emitter, slot, max_retries: pace.max_retries }.drive(work);
            if let Some(fault) =
                streak.lock().expect("nothing panics under this lock").extend(&verdict)
            {
                emitter.halt(
                    fault.error.clone().during(format_args!(
                        "{HALTING_STREAK} trials in a row had the same fault"
                    )),
                );
            }
            true
        });
    }

    fn default_concurrency(&self) -> usize {
        let by_cores = match self.run.agents.iter().any(|agent| agent.model.is_some()) {
            true => (cores() * WAITING_PER_CORE).min(MAX_WAITING.max(cores())),
            false => cores() * 2,
        };
        let largest = self.tasks.iter().filter_map(|it| it.task.environment.limits.memory_mb).max();
        let by_memory = largest.and_then(|largest| available_mb()?.checked_div(largest));
        by_memory.map_or(by_cores, |it| by_cores.min(it as usize)).max(1)
    }
}

fn available_mb() -> Option<u64> {
    let table = std::fs::read_to_string("/proc/meminfo").ok()?;
    let row = table.lines().find_map(|row| row.strip_prefix("MemAvailable:"))?;
    Some(row.split_whitespace().next()?.parse::<u64>().ok()? / 1024)
}

#[derive(Default)]
struct Streak {
    kind: String,
    length: usize,
    any_scored: bool,
}

impl Streak {
    /// Gives the fault if the run should halt. A broken image or judge is its own task's trouble,
    /// so it halts only a run in which nothing has worked.
    fn extend<'v>(&mut self, verdict: &'v Verdict) -> Option<&'v Fault> {
        self.any_scored |= verdict.score.is_some();
        // A value out of range is kept, and needs nothing run again.
        let Some(fault) = verdict.fault.as_ref().filter(|_| verdict.metrics.is_empty()) else {
            self.length = 0;
            return None;
        };
        let kind = fault.error.message.chars().filter(|it| !it.is_ascii_digit()).take(80).collect();
        self.length = if kind == self.kind { self.length + 1 } else { 1 };
        self.kind = kind;
        let is_general =
            matches!(fault.cause, Cause::Harness | Cause::Provider) || !self.any_scored;
        (self.length >= HALTING_STREAK && is_general).then_some(fault)
    }
}
