//! From outcomes to the ledger. A trial's steps are committed together, and only if the ledger
//! has nothing newer than what the trial was sent with, so collecting twice changes nothing.

use std::collections::BTreeSet;

use trialrun_core::{Error, Event, Fault, History, Result, Run, Slot, Status, Timestamp, Verdict};
use trialrun_engine::remote::{Account, Step};
use trialrun_store::Store;

use crate::bucket::Bucket;
use crate::layout::{End, Outcome, StoredOrder};
use crate::tallies::each;

pub struct Collector<'a> {
    pub store: &'a Store,
    pub run: &'a Run,
    pub stored: &'a StoredOrder,
    pub bucket: &'a Bucket,
}

/// How many of its verdicts are no reviewer's.
pub fn judged(history: &History) -> usize {
    history.verdicts.iter().filter(|it| it.reviewer.is_none()).count()
}

impl Collector<'_> {
    /// Gives the events that it committed.
    pub fn commit(&self, outcomes: Vec<Outcome>) -> Result<Vec<Event>> {
        let events = each(outcomes, |it| self.events(it))?.concat();
        self.store.record(&self.run.id, &events).map(|()| events)
    }

    /// For an order whose workflow is gone: every job that has left an account.
    pub fn leftovers(&self) -> Result<Vec<Outcome>> {
        let names = self.bucket.list(&self.stored.key("accounts"))?;
        let jobs =
            BTreeSet::from_iter(names.iter().filter_map(|it| it.0.split('/').next()?.parse().ok()));
        let end = End::Skipped { is_broke: false, is_untouched: false };
        Ok(jobs.into_iter().map(|job| Outcome { job, end: end.clone() }).collect())
    }

    pub fn slot(&self, job: u32) -> Result<Slot> {
        self.stored.job(job, self.bucket).map(|it| it.slot())
    }

    pub fn has(&self, index: u32) -> Result<bool> {
        let job = self.stored.job(index, self.bucket)?;
        Ok(judged(&self.store.history(&self.run.id, job.number)?) > job.past.map_or(0, |it| it.1))
    }

    /// Whether a worker that was given up may still be running this job, which is committed.
    pub fn is_unsettled(&self, Outcome { job, end }: &Outcome) -> Result<bool> {
        Ok(match end {
            End::Ran { attempt, .. } => *attempt > 1,
            End::Failed(_) => true,
            End::Skipped { is_untouched: true, .. } => false,
            End::Skipped { .. } => {
                let history = self.store.history(&self.run.id, self.slot(*job)?.number)?;
                history.verdicts.iter().any(|it| it.status == Status::Pending)
            }
        })
    }

    pub fn add_late_spending(&self, jobs: &BTreeSet<u32>) -> Result<()> {
        let add = |job: &u32| {
            let (stored, bucket) = (self.stored, &self.bucket.with(|_| false));
            let all = match stored.accounts(*job, &stored.attempts(*job, bucket)?, bucket) {
                Err(_) if bucket.saw_damage() => return Ok(()),
                found => found?.1,
            };
            let number = self.slot(*job)?.number;
            self.store.amend(&self.run.id, number, |it| Account::add_late_spending(&all, it))
        };
        each(Vec::from_iter(jobs), add).map(drop)
    }

    fn events(&self, Outcome { job: index, end }: Outcome) -> Result<Vec<Event>> {
        let (store, stored, bucket) = (self.store, self.stored, &self.bucket.with(|_| false));
        let job = stored.job(index, bucket)?;
        if matches!(end, End::Skipped { is_untouched: true, .. }) || self.has(index)? {
            return Ok(Vec::new());
        }
        let accepted = if let End::Ran { attempt, .. } = end { Some(attempt) } else { None };
        let settle = || {
            let mut attempts =
                if accepted == Some(1) { vec![] } else { stored.attempts(index, bucket)? };
            attempts.extend(accepted.filter(|it| !attempts.contains(it)));
            stored.settle(index, &attempts, accepted, store, bucket)
        };
        let fault = |error: Error| {
            let verdict = Verdict { at: Timestamp::now(), ..Fault::from(error).into() };
            Step { trial: None, verdict }
        };
        let steps = match (settle(), end) {
            // An outage or a full disk passes, and the result is still there.
            (Err(error), _) if !bucket.saw_damage() => return Err(error),
            (Err(error), _) => vec![fault(error.during("cannot collect it"))],
            (Ok(account), End::Failed(why)) if !account.is_final() => {
                [account.steps, vec![fault(Error::new(why))]].concat()
            }
            (Ok(account), _) => account.steps,
        };
        Ok(Step::events(steps, job.slot()).collect())
    }
}
