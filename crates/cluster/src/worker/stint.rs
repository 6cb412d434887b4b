//! A worker's part in one order: it tells what it spends, and hears what the others do.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use trialrun_core::{Digest, Error, Result, Timestamp};
use trialrun_engine::remote::{Host, Shared};

use crate::bucket::Bucket;
use crate::lock;
use crate::papers::{Page, Papers, Standing, Stop, build};
use crate::tallies::{Tally, pulse};

/// How long one with no trials keeps its connections and its CAD kernels.
const LINGERING: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Stints(Mutex<HashMap<Digest, Arc<Stint>>>);

pub struct Stint {
    pub papers: Papers,
    pub shared: Shared,
    /// Of its tally. No other stint has it, here or elsewhere.
    name: String,
    running: Mutex<BTreeMap<u32, Timestamp>>,
    used: Mutex<Instant>,
    stop: Mutex<Option<Stop>>,
    books: Mutex<Books>,
    /// As last heard.
    pages: AtomicU32,
    answered: Mutex<VecDeque<Answered>>,
}

#[derive(Default)]
struct Books {
    /// What the gateway was told of the other workers.
    others_usd: f64,
    written: Tally,
    workers: usize,
    heard: Option<Instant>,
    tried: Option<Instant>,
}

/// A job whose outcome was lately given to Temporal.
struct Answered {
    job: u32,
    at: Instant,
    /// It is on none before this.
    page: u32,
}

/// Held while a job runs.
pub struct Running<'a>(&'a Stint, u32);

impl Stints {
    pub fn of(
        &self,
        order: Digest,
        worker: &str,
        host: &Host,
        bucket: &Bucket,
    ) -> Result<Arc<Stint>> {
        if let Some(known) = lock(&self.0).get(&order) {
            *lock(&known.used) = Instant::now();
            return Ok(known.clone());
        }
        let papers = Papers::fetch(order, bucket)?;
        if papers.order.build != build() {
            let theirs = &papers.order.build;
            return Err(Error::new(format!("the run is of trialrun {theirs}, not {}", build())));
        }
        let stint = Stint {
            shared: host.share(&papers.order.run.settings, papers.order.spent_usd),
            papers,
            name: Digest::of_value(&(worker, std::process::id(), Timestamp::now())).short(),
            running: Mutex::default(),
            used: Instant::now().into(),
            stop: Mutex::default(),
            books: Mutex::default(),
            pages: 0.into(),
            answered: Mutex::default(),
        };
        Ok(lock(&self.0).entry(order).or_insert(stint.into()).clone())
    }

    /// Whether the outcomes that this worker gave have reached pages, where submitters find them.
    pub fn are_filed(&self, bucket: &Bucket) -> bool {
        let all = Vec::from_iter(lock(&self.0).values().cloned());
        all.iter().all(|it| it.is_filed(bucket).unwrap_or(false))
    }

    /// What cannot be told now is told at the next pulse.
    pub fn tend(&self, bucket: &Bucket, is_last: bool) {
        let all = Vec::from_iter(lock(&self.0).values().cloned());
        for stint in all {
            let mut books = lock(&stint.books);
            let is_due =
                is_last || books.tried.is_none_or(|it| it.elapsed() >= pulse(books.workers));
            let is_told = stint.tally(&books) == books.written;
            if is_due && !(is_told && books.written.running.is_empty()) {
                let _ = stint.exchange(&mut books, bucket);
            } else if is_told && lock(&stint.used).elapsed() > LINGERING {
                // The list and this loop hold it, and no trial does.
                lock(&self.0).retain(|_, it| !Arc::ptr_eq(it, &stint) || Arc::strong_count(it) > 2);
            }
        }
    }
}

impl Stint {
    /// No trial starts on old news.
    pub fn catch_up(&self, bucket: &Bucket) -> Result<()> {
        let mut books = lock(&self.books);
        let is_fresh = books.heard.is_some_and(|it| it.elapsed() < 2 * pulse(books.workers));
        if is_fresh { Ok(()) } else { self.exchange(&mut books, bucket) }
    }

    pub fn stop(&self) -> Option<Stop> {
        *lock(&self.stop)
    }

    pub fn begin(&self, job: u32) -> Running<'_> {
        lock(&self.running).insert(job, Timestamp::now());
        Running(self, job)
    }

    pub fn answer(&self, job: u32) {
        let mut answered = lock(&self.answered);
        while answered.pop_front_if(|it| it.at.elapsed() > LINGERING).is_some() {}
        answered.push_back(Answered { job, at: Instant::now(), page: self.pages.load(Relaxed) });
    }

    fn is_filed(&self, bucket: &Bucket) -> Result<bool> {
        let mut answered = lock(&self.answered);
        while let Some(number) = answered.iter().map(|it| it.page).min() {
            let Some(page) = bucket.get_json::<Page>(&self.papers.page(number))? else {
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

    fn tally(&self, books: &Books) -> Tally {
        let own = self.shared.gateway.spent_usd() - self.papers.order.spent_usd - books.others_usd;
        // What rounding leaves of the others' spending is no news.
        let is_news = own > books.written.spent_usd + 1e-10;
        let spent_usd = if is_news { own } else { books.written.spent_usd };
        Tally { spent_usd, running: lock(&self.running).clone() }
    }

    fn exchange(&self, books: &mut Books, bucket: &Bucket) -> Result<()> {
        let tally = self.tally(books);
        books.tried = Some(Instant::now());
        if tally != books.written {
            bucket.put_json(&self.papers.key(format_args!("tallies/{}", self.name)), &tally)?;
            books.written = tally;
        }
        let standing: Standing = bucket.get_json(&self.papers.key("standing"))?.unwrap_or_default();
        let others = standing.spent_usd.iter().filter(|it| *it.0 != self.name);
        let more = (others.map(|it| it.1).sum::<f64>() - books.others_usd).max(0.0);
        self.shared.gateway.add_spent(more);
        books.others_usd += more;
        (books.workers, books.heard) = (standing.workers, Some(Instant::now()));
        self.pages.fetch_max(standing.pages, Relaxed);
        let mut stop = lock(&self.stop);
        *stop = standing.stop.or(*stop);
        Ok(())
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        lock(&self.0.running).remove(&self.1);
        *lock(&self.0.used) = Instant::now();
    }
}
