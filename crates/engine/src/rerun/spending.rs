//! What a run has spent. A try's usage is committed when the try ends, so the run's total is also
//! written down as it grows, for the tries that a kill cuts short.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use trialrun_core::{Digest, History, Result, Run};
use trialrun_store::Store;

use crate::plan::Plan;

const INTERVAL: Duration = Duration::from_millis(100);

pub struct Spent {
    pub total_usd: f64,
    /// The part that no trial shows.
    pub unrecorded_usd: f64,
}

pub fn spent(store: &Store, run: &Run, histories: &[History]) -> Result<Spent> {
    let own_tries = histories.iter().flat_map(|it| &it.tries).filter(|it| it.reused_from.is_none());
    let grading = histories.iter().flat_map(|it| &it.verdicts).map(|it| it.usage);
    let recorded: f64 =
        own_tries.map(|it| it.usage).chain(grading).flat_map(|it| it.cost_usd).sum();
    let total_usd = store.memo(key(run))?.unwrap_or(0.0_f64).max(recorded);
    Ok(Spent { total_usd, unrecorded_usd: total_usd - recorded })
}

pub fn tallied(plan: &Plan, work: impl FnOnce()) {
    let (working, done) = mpsc::channel::<()>();
    let mut written = plan.gateway.spent_usd();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            loop {
                let is_over = done.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout);
                let spent = plan.gateway.spent_usd();
                // A store that cannot be written to fails the trials' commits too, which say so.
                if spent > written && plan.engine.store.keep_memo(key(&plan.run), &spent).is_ok() {
                    written = spent;
                }
                if is_over {
                    break;
                }
            }
        });
        let _working = working;
        work();
    });
}

fn key(run: &Run) -> Digest {
    Digest::of_value(&("spent", &run.id, run.created))
}

/// All that counts against the budget of the run of that name.
pub fn spent_usd(store: &Store, name: &str) -> Result<f64> {
    let run = store.run(Some(name))?;
    spent(store, &run, &store.histories(&run)?).map(|it| it.total_usd)
}
