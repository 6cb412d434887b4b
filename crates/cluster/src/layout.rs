//! What the bucket holds.
//!
//! ```text
//! blobs/DIGEST                       orders, tasks, lists of jobs, layers and large blobs
//! orders/ORDER/accounts/JOB/ATTEMPT  what one worker did with one trial; ATTEMPT.open meanwhile
//! orders/ORDER/pages/NUMBER          the outcomes that count, in the order of their coming
//! orders/ORDER/tallies/WORKER        what a worker has spent, and is running
//! orders/ORDER/status                what all have spent, and whether to stop
//! ```

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use trialrun_core::{Digest, Error, Result, Run, Slot, Timestamp};
use trialrun_engine::remote::{Account, Image, VerdictSummary};

use crate::bucket::Bucket;
use crate::bundle::Bundle;
use crate::lock;

pub const JOBS_IN_A_LIST: usize = 1000;
const LISTS_KEPT: usize = 128;
const OPEN: &str = ".open";

/// The trials of one `run` or `resume`.
#[derive(Serialize, Deserialize)]
pub struct Order {
    /// [`build`] of its sender.
    pub build: String,
    pub sent: Timestamp,
    /// Without its tasks.
    pub run: Run,
    /// For each task that has a job.
    pub sent_tasks: Vec<Option<Digest>>,
    /// For each agent.
    pub installs: Vec<Option<Image>>,
    pub lists: Vec<Digest>,
    pub jobs: u32,
    /// So many jobs end before any later one starts.
    pub first: u32,
    pub at_once: Option<u32>,
    pub max_retries: u32,
    pub patience_sec: u32,
    /// Before this order.
    pub spent_usd: f64,
    /// A [`Race`].
    pub race: Option<Digest>,
}

#[derive(Serialize, Deserialize)]
pub struct Race {
    pub run: Run,
    pub settled: Vec<(u32, VerdictSummary)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Job {
    pub number: u32,
    pub task: usize,
    pub agent: usize,
    pub attempt: u32,
    /// Its history so far, and how many judges' verdicts that has.
    pub past: Option<(Digest, usize)>,
}

impl Job {
    pub fn slot(&self) -> Slot {
        Slot { number: self.number, task: self.task, agent: self.agent, attempt: self.attempt }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub job: u32,
    pub end: End,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    /// That attempt's account counts.
    Ran { attempt: u32, summary: VerdictSummary },
    /// The run had stopped, or the budget was spent. Earlier attempts may have left accounts.
    Skipped { is_broke: bool, is_untouched: bool },
    /// No account could be given.
    Failed(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Decided,
    Budget,
    /// With the job that completed it.
    Streak(u32),
    Cancelled,
}

#[derive(Serialize, Deserialize)]
pub struct Page {
    pub outcomes: Vec<Outcome>,
    pub stop: Option<Stop>,
    pub is_last: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OrderStatus {
    /// By the name of each tally.
    pub spent_usd: BTreeMap<String, f64>,
    pub workers: usize,
    /// At least so many are written.
    pub pages: u32,
    pub stop: Option<Stop>,
    /// Only compared with itself, to tell whether anyone still writes this.
    pub written: Timestamp,
    /// The names of two tallies whose workers are at work, so that one is not the reader's.
    pub busy: Vec<String>,
}

/// A trial is the same only under the same program.
pub fn build() -> String {
    format!("{}-{}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH)
}

/// One order, and the places of all that belongs to it.
pub struct StoredOrder {
    pub digest: Digest,
    pub order: Order,
    lists: Mutex<HashMap<usize, Arc<[Job]>>>,
}

impl StoredOrder {
    pub fn fetch(digest: Digest, bucket: &Bucket) -> Result<Self> {
        let order: Order = Bundle::fetch(digest, bucket)?.record()?;
        Ok(Self { digest, order, lists: Mutex::default() })
    }

    pub fn job(&self, job: u32, bucket: &Bucket) -> Result<Job> {
        let (list, place) = (job as usize / JOBS_IN_A_LIST, job as usize % JOBS_IN_A_LIST);
        let (order, unknown) = (&self.order, || Error::new(format!("the run has no job {job}")));
        let mut lists = lock(&self.lists);
        if !lists.contains_key(&list) {
            let bundle = Bundle::fetch(*order.lists.get(list).ok_or_else(unknown)?, bucket)?;
            if lists.len() >= LISTS_KEPT {
                lists.clear();
            }
            lists.insert(list, bundle.record::<Vec<Job>>()?.into());
        }
        let agents = order.run.agents.len().min(order.installs.len());
        let is_sound = |it: &Job| {
            order.sent_tasks.get(it.task).is_some_and(Option::is_some) && it.agent < agents
        };
        lists[&list].get(place).copied().filter(is_sound).ok_or_else(unknown)
    }

    pub fn key(&self, rest: impl std::fmt::Display) -> String {
        format!("orders/{:.24}/{rest}", self.digest.to_string())
    }

    pub fn page(&self, number: u32) -> String {
        self.key(format_args!("pages/{number}"))
    }

    /// A write that was given up may still arrive, so an open one is not in a closed one's place.
    pub fn account(&self, job: u32, attempt: u32, is_closed: bool) -> String {
        self.key(format_args!("accounts/{job}/{attempt}{}", if is_closed { "" } else { OPEN }))
    }

    /// The attempts at the job that have left an account, oldest first.
    pub fn attempts(&self, job: u32, bucket: &Bucket) -> Result<Vec<u32>> {
        let names = bucket.list(&self.key(format_args!("accounts/{job}")))?;
        let attempts = names.iter().filter_map(|it| it.0.trim_end_matches(OPEN).parse().ok());
        Ok(Vec::from_iter(BTreeSet::<u32>::from_iter(attempts)))
    }

    pub fn accounts(
        &self,
        job: u32,
        attempts: &[u32],
        bucket: &Bucket,
    ) -> Result<(Vec<Bundle>, Vec<Account>)> {
        let fetch = |attempt: &u32| {
            let keys = [true, false].map(|is_closed| self.account(job, *attempt, is_closed));
            for key in &keys {
                let Some(bundle) = Bundle::fetch_from(key, bucket)? else { continue };
                let account: Account = bundle.record().map_err(|_| bucket.damaged(key))?;
                return Ok((bundle, account));
            }
            Err(bucket.damaged(&keys[0]))
        };
        attempts.iter().map(fetch).collect()
    }

    /// The one history of these attempts, with its blobs in `store`. The account of the attempt
    /// that was `accepted` counts, or else the leading one.
    pub fn settle(
        &self,
        job: u32,
        attempts: &[u32],
        accepted: Option<u32>,
        store: &trialrun_store::Store,
        bucket: &Bucket,
    ) -> Result<Account> {
        let (bundles, all) = self.accounts(job, attempts, bucket)?;
        let place = match accepted {
            Some(accepted) => attempts.iter().position(|it| *it == accepted),
            None => Account::leading(&all),
        };
        place.iter().try_for_each(|it| bundles[*it].unpack(store, bucket))?;
        let counts = place.map(|it| &all[it]);
        let is_closed = counts.is_some_and(|it| it.is_closed);
        // So that the agent gets no fresh start at a world that it has seen.
        let journal = all.last().and_then(|it| it.journal).filter(|_| accepted.is_none());
        journal.and(bundles.last()).map_or(Ok(()), |it| it.unpack(store, bucket))?;
        let steps = Account::settle(counts, &all);
        Ok(Account { steps, journal, is_closed, ..Account::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_arrives_late_does_not_undo_a_finished_trial() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let (bucket, folder) = (Bucket::in_memory(&runtime), tempfile::tempdir().unwrap());
        let store = trialrun_store::Store::create(folder.path()).unwrap();
        let now = Timestamp::now();
        let order = serde_json::json!({
            "build": "", "sent": now, "sent_tasks": [], "installs": [], "lists": [], "jobs": 1,
            "first": 0, "max_retries": 0, "patience_sec": 60, "spent_usd": 0,
            "run": {
                "id": "r", "created": now, "version": "", "tasks": [], "agents": [], "waves": [],
                "seed": 0, "settings": trialrun_core::Settings::default(),
            },
        });
        let (digest, order) = (Digest::of(b""), serde_json::from_value(order).unwrap());
        let stored = StoredOrder { digest, order, lists: Mutex::default() };
        for (attempt, is_closed) in [(1, false), (2, true), (2, false)] {
            let account = Account { is_closed, ..Account::default() };
            let bundle = Bundle::pack(&account, &BTreeSet::new(), &store, &bucket).unwrap();
            bundle.send_to(&stored.account(0, attempt, is_closed), &bucket).unwrap();
        }
        let all = stored.accounts(0, &stored.attempts(0, &bucket).unwrap(), &bucket).unwrap().1;
        assert_eq!(Vec::from_iter(all.iter().map(|it| it.is_closed)), [false, true]);
    }
}
