//! What a run has spent. A try's usage is committed when the try ends, so it is also written down
//! as it grows, for the tries that a kill cuts short.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use trialrun_core::{Digest, Event, History, Result, Run, Slot, Timestamp, Trial, Usage, Verdict};
use trialrun_plumbing::lock;
use trialrun_store::Store;

use crate::plan::Plan;

const INTERVAL: Duration = Duration::from_millis(100);

/// A trial's number, and when one of its tries started.
type TryId = (u32, Timestamp);
type Meter = Box<dyn Fn() -> Usage + Send>;

/// Of the tries that are not committed yet.
#[derive(Default)]
pub struct Meters(Mutex<BTreeMap<TryId, Meter>>);

impl Meters {
    pub fn watch(&self, slot: Slot, trial: &Trial, meter: impl Fn() -> Usage + Send + 'static) {
        self.lock().insert((slot.number, trial.started), Box::new(meter));
    }

    pub fn forget(&self, committed: &[Event]) {
        for event in committed {
            if let Event::Judged { slot, trial: Some(trial), .. } = event {
                self.lock().remove(&(slot.number, trial.started));
            }
        }
    }

    pub fn read(&self) -> Vec<(TryId, Usage)> {
        self.lock().iter().map(|(id, meter)| (*id, meter())).filter(|it| it.1.calls > 0).collect()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<TryId, Meter>> {
        lock(&self.0)
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Tally {
    total_usd: f64,
    under_way: Vec<(TryId, Usage)>,
}

impl Tally {
    fn key(run: &Run) -> Digest {
        Digest::of_value(&("spent", &run.id, run.created))
    }

    fn load(store: &Store, run: &Run) -> Result<Self> {
        store.memo(Self::key(run)).map(Option::unwrap_or_default)
    }
}

pub struct Spent {
    pub total_usd: f64,
    /// The part that no trial shows.
    pub unrecorded_usd: f64,
}

pub fn spent(store: &Store, run: &Run, histories: &[History]) -> Result<Spent> {
    with_tally(store, run, histories.iter().map(own_cost_usd).sum())
}

/// The same, with few histories in memory at once.
fn spent_in_store(store: &Store, run: &Run) -> Result<Spent> {
    let costs = store.trials(&run.id, run.slots()).map(|it| it.map(|it| own_cost_usd(&it.1)));
    with_tally(store, run, costs.sum::<Result<f64>>()?)
}

fn own_cost_usd(history: &History) -> f64 {
    let own_tries = history.tries.iter().filter(|it| it.reused_from.is_none());
    let grading = history.verdicts.iter().map(|it| it.usage);
    own_tries.map(|it| it.usage).chain(grading).flat_map(|it| it.cost_usd).sum()
}

fn with_tally(store: &Store, run: &Run, recorded: f64) -> Result<Spent> {
    let total_usd = Tally::load(store, run)?.total_usd.max(recorded);
    Ok(Spent { total_usd, unrecorded_usd: total_usd - recorded })
}

/// Commits each try that a kill cut short, with what it had used. The caller holds the lease.
pub fn recover(store: &Store, run: &Run) -> Result<()> {
    let mut events = Vec::new();
    for ((number, started), usage) in Tally::load(store, run)?.under_way {
        let history = store.history(&run.id, number)?;
        if history.score().is_none() && history.tries.iter().all(|it| it.started != started) {
            let notes = vec!["trialrun was killed while it ran".into()];
            events.push(Event::Judged {
                slot: run.slot(number)?,
                trial: Some(Trial { started, usage, ..Trial::default() }.into()),
                verdict: Verdict { at: Timestamp::now(), notes, ..Verdict::default() }.into(),
                last: true,
            });
        }
    }
    store.record(&run.id, &events)
}

pub fn tallied(plan: &Plan, meters: &Meters, work: impl FnOnce()) {
    let read = || Tally { total_usd: plan.gateway.spent_usd(), under_way: meters.read() };
    let (key, mut written) = (Tally::key(&plan.run), read());
    let write = |_| {
        let tally = read();
        // A store that cannot be written to fails the trials' commits too, which say so.
        if tally != written && plan.engine.store.keep_memo(key, &tally).is_ok() {
            written = tally;
        }
    };
    meanwhile(INTERVAL, write, work);
}

/// Calls `look` at intervals during `work`, and once more, with `true`, when that is over.
pub fn meanwhile(interval: Duration, mut look: impl FnMut(bool) + Send, work: impl FnOnce()) {
    let (working, done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while done.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                look(false);
            }
            look(true);
        });
        let _working = working;
        work();
    });
}

/// Takes in a total that was counted on other machines, and gives the part of it that no trial
/// shows. The caller holds the lease.
pub fn keep_spent(store: &Store, run: &Run, total_usd: f64) -> Result<f64> {
    let kept = Tally::load(store, run)?;
    if total_usd > kept.total_usd {
        store.keep_memo(Tally::key(run), &Tally { total_usd, ..kept })?;
    }
    spent_in_store(store, run).map(|it| it.unrecorded_usd)
}

/// All that counts against the budget of the run of that name.
pub fn spent_usd(store: &Store, name: &str) -> Result<f64> {
    let run = store.run(Some(name))?;
    spent_in_store(store, &run).map(|it| it.total_usd)
}
