//! A worker's part in one order: it tells what it spends, and hears what the others do.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use trialrun_core::{Digest, Error, Result, Timestamp};
use trialrun_engine::remote::{Host, Shared};

use crate::bucket::Bucket;
use crate::layout::{OrderStatus, Page, Stop, StoredOrder, build};
use crate::lock;
use crate::tallies::{Tallies, Tally, pulse};

/// How long one with no trials keeps its connections and its CAD kernels.
const LINGERING: Duration = Duration::from_secs(60);
/// How long after a good trial a worker still counts as at work.
const BETWEEN_TRIALS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct ActiveOrders(Mutex<HashMap<Digest, Arc<ActiveOrder>>>);

pub struct ActiveOrder {
    pub stored: StoredOrder,
    pub shared: Shared,
    /// Of its tally. No other has it, here or elsewhere.
    name: String,
    running: Mutex<BTreeMap<u32, Timestamp>>,
    used: Mutex<Instant>,
    succeeded: Mutex<Option<Instant>>,
    stop: Mutex<Option<Stop>>,
    tally_state: Mutex<TallyState>,
    /// As last heard.
    pages: AtomicU32,
    answered: Mutex<VecDeque<Answered>>,
}

#[derive(Default)]
struct TallyState {
    /// What the gateway was told of the other workers.
    others_usd: f64,
    written: Tally,
    workers: usize,
    heard: Option<Instant>,
    tried: Option<Instant>,
    /// The status's own time, and when that last changed.
    status: Option<(Timestamp, Instant)>,
    /// Read only when the status will not do.
    tallies: Tallies,
    busy: Vec<String>,
}

/// A job whose outcome was lately given to Temporal.
struct Answered {
    job: u32,
    at: Instant,
    /// It is on none before this.
    page: u32,
}

/// Held while a job runs.
pub struct Running<'a>(&'a ActiveOrder, u32);

impl ActiveOrders {
    pub fn of(
        &self,
        order: Digest,
        worker: &str,
        host: &Host,
        bucket: &Bucket,
    ) -> Result<Arc<ActiveOrder>> {
        if let Some(known) = lock(&self.0).get(&order) {
            *lock(&known.used) = Instant::now();
            return Ok(known.clone());
        }
        let stored = StoredOrder::fetch(order, bucket)?;
        if stored.order.build != build() {
            let theirs = &stored.order.build;
            return Err(Error::new(format!("the run is of trialrun {theirs}, not {}", build())));
        }
        let active = ActiveOrder {
            shared: host.share(&stored.order.run.settings, stored.order.spent_usd),
            stored,
            name: Digest::of_value(&(worker, std::process::id(), Timestamp::now())).short(),
            running: Mutex::default(),
            used: Instant::now().into(),
            succeeded: Mutex::default(),
            stop: Mutex::default(),
            tally_state: Mutex::default(),
            pages: 0.into(),
            answered: Mutex::default(),
        };
        Ok(lock(&self.0).entry(order).or_insert(active.into()).clone())
    }

    /// Whether the outcomes that this worker gave have reached pages, where submitters find them.
    pub fn are_filed(&self, bucket: &Bucket) -> bool {
        let all = Vec::from_iter(lock(&self.0).values().cloned());
        all.iter().all(|it| it.is_filed(bucket).unwrap_or(false))
    }

    /// What cannot be told now is told at the next pulse.
    pub fn tend(&self, bucket: &Bucket, is_last: bool) {
        let all = Vec::from_iter(lock(&self.0).values().cloned());
        for active in all {
            lock(&active.succeeded).take_if(|it| is_last || it.elapsed() > BETWEEN_TRIALS);
            let mut tally_state = lock(&active.tally_state);
            let is_due = is_last
                || tally_state.tried.is_none_or(|it| it.elapsed() >= pulse(tally_state.workers));
            let is_told = active.tally(&tally_state) == tally_state.written;
            if is_due && !(is_told && tally_state.written.running.is_empty()) {
                let _ = active.exchange(&mut tally_state, bucket);
            } else if is_told && lock(&active.used).elapsed() > LINGERING {
                // The list and this loop hold it, and no trial does.
                lock(&self.0)
                    .retain(|_, it| !Arc::ptr_eq(it, &active) || Arc::strong_count(it) > 2);
            }
        }
    }
}

impl ActiveOrder {
    /// No trial starts on old news.
    pub fn catch_up(&self, bucket: &Bucket) -> Result<()> {
        let mut tally_state = lock(&self.tally_state);
        let is_fresh =
            tally_state.heard.is_some_and(|it| it.elapsed() < 2 * pulse(tally_state.workers));
        if is_fresh { Ok(()) } else { self.exchange(&mut tally_state, bucket) }
    }

    pub fn stop(&self) -> Option<Stop> {
        *lock(&self.stop)
    }

    pub fn others_are_busy(&self, bucket: &Bucket) -> bool {
        let TallyState { busy, tallies, .. } = &mut *lock(&self.tally_state);
        let has_other = |names: &[String]| names.iter().any(|it| *it != self.name);
        // The status can be seconds old.
        has_other(busy)
            || (tallies.refresh(&self.stored, bucket).is_ok() && has_other(&tallies.summed().busy))
    }

    pub fn begin(&self, job: u32) -> Running<'_> {
        lock(&self.running).insert(job, Timestamp::now());
        Running(self, job)
    }

    pub fn succeed(&self) {
        *lock(&self.succeeded) = Some(Instant::now());
    }

    pub fn answer(&self, job: u32) {
        let mut answered = lock(&self.answered);
        while answered.pop_front_if(|it| it.at.elapsed() > LINGERING).is_some() {}
        answered.push_back(Answered { job, at: Instant::now(), page: self.pages.load(Relaxed) });
    }

    fn is_filed(&self, bucket: &Bucket) -> Result<bool> {
        let mut answered = lock(&self.answered);
        while let Some(number) = answered.iter().map(|it| it.page).min() {
            let Some(page) = bucket.get_json::<Page>(&self.stored.page(number))? else {
                return Ok(false);
            };
            // A run that stops takes another page or more to end.
            let awaits_end = page.stop.is_some();
            let is_on_it = |job| page.outcomes.iter().any(|it| it.job == job);
            answered.retain(|it| !page.is_last && (awaits_end || !is_on_it(it.job)));
            answered.iter_mut().for_each(|it| it.page = it.page.max(number + 1));
        }
        Ok(true)
    }

    fn tally(&self, tally_state: &TallyState) -> Tally {
        let own =
            self.shared.gateway.spent_usd() - self.stored.order.spent_usd - tally_state.others_usd;
        // What rounding leaves of the others' spending is no news.
        let is_news = own > tally_state.written.spent_usd + 1e-10;
        let spent_usd = if is_news { own } else { tally_state.written.spent_usd };
        let running = lock(&self.running).clone();
        Tally { spent_usd, running, is_lately_well: lock(&self.succeeded).is_some() }
    }

    fn exchange(&self, tally_state: &mut TallyState, bucket: &Bucket) -> Result<()> {
        let tally = self.tally(tally_state);
        tally_state.tried = Some(Instant::now());
        if tally != tally_state.written {
            bucket.put_json(&self.stored.key(format_args!("tallies/{}", self.name)), &tally)?;
            tally_state.written = tally;
        }
        let mut status: OrderStatus =
            bucket.get_json(&self.stored.key("status"))?.unwrap_or_default();
        tally_state.status.take_if(|it| it.0 != status.written);
        let (_, changed) = *tally_state.status.get_or_insert((status.written, Instant::now()));
        // Without Temporal nobody adds the tallies up, and each worker would spend the whole budget.
        let has_budget = self.stored.order.run.settings.budget_usd.is_some();
        if has_budget && changed.elapsed() > 2 * pulse(status.workers) {
            tally_state.tallies.refresh(&self.stored, bucket)?;
            status.spent_usd = tally_state.tallies.summed().spent_usd;
        }
        tally_state.busy = status.busy;
        let others = status.spent_usd.iter().filter(|it| *it.0 != self.name);
        let more = (others.map(|it| it.1).sum::<f64>() - tally_state.others_usd).max(0.0);
        self.shared.gateway.add_spent(more);
        tally_state.others_usd += more;
        (tally_state.workers, tally_state.heard) = (status.workers, Some(Instant::now()));
        self.pages.fetch_max(status.pages, Relaxed);
        let mut stop = lock(&self.stop);
        *stop = status.stop.or(*stop);
        Ok(())
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        lock(&self.0.running).remove(&self.1);
        *lock(&self.0.used) = Instant::now();
    }
}
