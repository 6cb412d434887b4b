//! How many jobs are out at a time: enough that no worker waits, and few enough to keep the order.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trialrun_core::Digest;
use trialrun_engine::remote::Streak;

use crate::layout::{Order, Outcome, Stop};

/// Far below Temporal's 2,000 pending activities, and about 7,000 events of history at most.
const MAX_BATCH: u32 = 500;
const MIN_WINDOW: u32 = 32;
const MAX_WINDOW: u32 = 50_000;
/// About 400 kB.
pub const MAX_PAGE: usize = 2000;
/// Results count towards the window for about this long.
const MEMORY_MS: u64 = 3000;

/// All of a run's state. It goes from each of the workflow's histories to the next.
#[derive(Clone, Serialize, Deserialize)]
pub struct Dealer {
    pub order: Digest,
    pub patience_sec: u32,
    pub has_budget: bool,
    jobs: u32,
    first: u32,
    at_once: Option<u32>,
    dealt: u32,
    /// By each batch's first job: how many of its jobs are out, and how often it has reported.
    open: BTreeMap<u32, (u32, u32)>,
    pub inbox: Vec<Outcome>,
    pub pages: u32,
    pub streak: Streak,
    pub stop: Option<Stop>,
    window: u32,
    /// How many results have come lately, and when that was.
    recent: (u64, u64),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BatchInput {
    pub order: Digest,
    pub jobs: std::ops::Range<u32>,
    pub patience_sec: u32,
    /// How long an outcome waits for others to share its report.
    pub gathering_ms: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Report {
    pub batch: u32,
    pub number: u32,
    pub outcomes: Vec<Outcome>,
}

impl Dealer {
    pub fn of(digest: Digest, order: &Order) -> Self {
        Self {
            patience_sec: order.patience_sec,
            has_budget: order.run.settings.budget_usd.is_some(),
            ..Self::new(digest, order.jobs, order.first, order.at_once)
        }
    }

    fn new(order: Digest, jobs: u32, first: u32, at_once: Option<u32>) -> Self {
        Self {
            order,
            patience_sec: 0,
            has_budget: false,
            jobs,
            first,
            at_once,
            dealt: 0,
            open: BTreeMap::new(),
            inbox: Vec::new(),
            pages: 0,
            streak: Streak::default(),
            stop: None,
            window: at_once.unwrap_or(MIN_WINDOW).min(MAX_WINDOW),
            recent: (0, 0),
        }
    }

    /// A signal may come twice.
    pub fn hear(&mut self, report: Report) {
        let batch = self.open.get_mut(&report.batch).filter(|it| it.1 == report.number);
        let Some((out, reports)) = batch else { return };
        (*out, *reports) = (out.saturating_sub(report.outcomes.len() as u32), *reports + 1);
        if *out == 0 {
            self.open.remove(&report.batch);
        }
        self.inbox.extend(report.outcomes);
    }

    pub fn batches(&self) -> Vec<u32> {
        self.open.keys().copied().collect()
    }

    pub fn write_off(&mut self, batch: u32) {
        self.open.remove(&batch);
    }

    /// Keeps as many jobs queued as are running, and some seconds' worth more. Says whether
    /// the workers may still be short of them.
    pub fn adapt(&mut self, running: u32, ended: usize, now_ms: u64) -> bool {
        let (count, then_ms) = self.recent;
        let count = count * MEMORY_MS / (MEMORY_MS + now_ms.saturating_sub(then_ms)) + ended as u64;
        let wanted = u64::from(MIN_WINDOW) + 2 * u64::from(running) + count;
        let (before, wanted) = (self.window, self.at_once.map_or(wanted, u64::from));
        (self.recent, self.window) = ((count, now_ms), wanted.min(MAX_WINDOW.into()) as u32);
        self.window > before || self.dealt == 0
    }

    /// The next batch, if there is room for one that is worth a workflow.
    pub fn deal(&mut self) -> Option<BatchInput> {
        let out: u32 = self.open.values().map(|it| it.0).sum();
        let is_mending = self.dealt < self.first
            || (self.dealt == self.first && (out > 0 || !self.inbox.is_empty()));
        let left = if is_mending { self.first } else { self.jobs } - self.dealt;
        let count = self.window.saturating_sub(out).min(left).min(MAX_BATCH);
        let least = self.window / if self.at_once.is_some() { 32 } else { 4 };
        // A backlog must drain, since the workflow cannot continue as new with it.
        let is_held = self.stop.is_some() || self.inbox.len() > MAX_PAGE;
        if is_held || count < least.min(left).clamp(1, MAX_BATCH) {
            return None;
        }
        let jobs = self.dealt..self.dealt + count;
        self.open.insert(jobs.start, (count, 0));
        self.dealt = jobs.end;
        let gathering_ms = (self.window * 8).clamp(50, 500).max(self.window / 5);
        Some(BatchInput { order: self.order, jobs, patience_sec: self.patience_sec, gathering_ms })
    }

    pub fn is_over(&self) -> bool {
        let has_more = self.stop.is_none() && self.dealt < self.jobs;
        self.open.is_empty() && self.inbox.is_empty() && !has_more
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::End;

    fn dealer(jobs: u32, first: u32, at_once: Option<u32>) -> Dealer {
        Dealer::new(Digest::of(b""), jobs, first, at_once)
    }

    fn batches(dealer: &mut Dealer) -> Vec<(u32, u32)> {
        std::iter::from_fn(|| dealer.deal()).map(|it| (it.jobs.start, it.jobs.end)).collect()
    }

    fn report(batch: u32, number: u32, jobs: std::ops::Range<u32>) -> Report {
        let end = End::Skipped { is_broke: false, is_untouched: true };
        Report {
            batch,
            number,
            outcomes: jobs.map(|job| Outcome { job, end: end.clone() }).collect(),
        }
    }

    #[test]
    fn a_straggler_holds_nothing_up_and_a_repeated_report_counts_once() {
        let mut dealer = dealer(10, 0, Some(4));
        assert_eq!(batches(&mut dealer), [(0, 4)]);
        dealer.hear(report(0, 0, 1..4));
        dealer.hear(report(0, 0, 1..4));
        assert_eq!((dealer.inbox.len(), batches(&mut dealer)), (3, vec![(4, 7)]));
    }

    #[test]
    fn nothing_is_dealt_before_the_faults_of_a_decision_are_mended_or_after_a_stop() {
        let mut dealer = dealer(100, 2, None);
        assert_eq!(batches(&mut dealer), [(0, 2)]);
        dealer.hear(report(0, 0, 0..2));
        assert_eq!(batches(&mut dealer), []);
        dealer.inbox.clear();
        assert_eq!(batches(&mut dealer.clone()), [(2, 34)]);
        dealer.stop = Some(Stop::Decided);
        assert!(batches(&mut dealer).is_empty() && dealer.is_over());
    }

    #[test]
    fn nothing_is_dealt_while_results_come_faster_than_they_are_filed() {
        let mut dealer = dealer(100_000, 0, Some(5000));
        for (first, end) in batches(&mut dealer) {
            dealer.hear(report(first, 0, first..end));
        }
        assert_eq!(batches(&mut dealer), []);
        dealer.inbox.truncate(MAX_PAGE);
        assert_eq!(batches(&mut dealer).len(), 10);
    }

    /// 1,000 workers with 16 places each, and trials that all take a minute.
    #[test]
    fn ten_million_jobs_fill_a_large_fleet_within_temporals_limits() {
        let (mut dealer, places) = (dealer(10_000_000, 0, None), 16_000);
        let (mut queued, mut running) = (std::collections::VecDeque::new(), Vec::new());
        let (mut ended, mut idle_seconds) = (0, 0);
        for second in 0.. {
            let busy = |running: &[(u64, BatchInput)]| {
                running.iter().map(|it| it.1.jobs.len()).sum::<usize>()
            };
            for (_, batch) in running.extract_if(.., |it: &mut (u64, BatchInput)| it.0 <= second) {
                dealer.hear(report(batch.jobs.start, 0, batch.jobs));
            }
            let heard = std::mem::take(&mut dealer.inbox).len();
            ended += heard;
            if dealer.is_over() {
                break;
            }
            dealer.adapt(busy(&running) as u32, heard, second * 1000);
            queued.extend(std::iter::from_fn(|| dealer.deal()));
            let mut free = places - busy(&running) as i64;
            while let Some(batch) = queued.pop_front_if(|_| free > 0) {
                assert!(batch.jobs.len() <= 500);
                free -= batch.jobs.len() as i64;
                running.push((second + 60, batch));
            }
            idle_seconds += u32::from(free > 0 && dealer.dealt < dealer.jobs);
            assert!(dealer.open.len() < 200);
        }
        assert_eq!(ended, 10_000_000);
        assert!(idle_seconds <= 10, "{idle_seconds}");
    }
}
