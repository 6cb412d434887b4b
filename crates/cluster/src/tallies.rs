//! What each worker says of its own part in an order.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use trialrun_core::{Result, Timestamp};
use trialrun_engine::remote::in_parallel;

use crate::bucket::Bucket;
use crate::layout::{OrderStatus, StoredOrder};
use crate::lock;

const REQUESTS_AT_ONCE: usize = 16;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub spent_usd: f64,
    /// By job, with since when.
    pub running: BTreeMap<u32, Timestamp>,
    /// A trial has lately been scored here, so the worker is at most between two.
    pub is_lately_well: bool,
}

/// By name, each with the tag of the object that it was read from.
#[derive(Default)]
pub struct Tallies(BTreeMap<String, (Option<String>, Tally)>);

impl Tallies {
    pub fn refresh(&mut self, stored: &StoredOrder, bucket: &Bucket) -> Result<()> {
        let mut changed = bucket.list(&stored.key("tallies"))?;
        changed
            .retain(|(name, tag)| tag.is_none() || self.0.get(name).is_none_or(|it| it.0 != *tag));
        let read = each(changed, |(name, tag)| {
            let tally = bucket.get_json(&stored.key(format_args!("tallies/{name}")))?;
            Ok((name, (tag, tally.unwrap_or_default())))
        })?;
        self.0.extend(read);
        Ok(())
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = (&String, &Tally)> {
        self.0.iter().map(|it| (it.0, &it.1.1))
    }

    pub fn running(&self) -> u32 {
        self.all().map(|it| it.1.running.len() as u32).sum()
    }

    pub fn summed(&self) -> OrderStatus {
        let spenders = self.all().filter(|it| it.1.spent_usd > 0.0);
        OrderStatus {
            spent_usd: spenders.map(|it| (it.0.clone(), it.1.spent_usd)).collect(),
            workers: self.0.len(),
            written: Timestamp::now(),
            busy: self
                .all()
                .filter(|it| !it.1.running.is_empty() || it.1.is_lately_well)
                .map(|it| it.0.clone())
                .take(2)
                .collect(),
            ..OrderStatus::default()
        }
    }
}

/// How often tallies are written and read, so that the requests of many workers stay few.
pub fn pulse(workers: usize) -> Duration {
    Duration::from_millis(500) * workers.div_ceil(100).clamp(1, 60) as u32
}

/// Requests side by side, with their answers in order. The first error ends them.
pub fn each<T: Send, U: Send>(
    items: Vec<T>,
    work: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let (threads, answers) = (items.len().min(REQUESTS_AT_ONCE), Mutex::new(BTreeMap::new()));
    in_parallel(items.into_iter().enumerate(), threads, |(place, item)| {
        let answer = work(item);
        let goes_on = answer.is_ok();
        lock(&answers).insert(place, answer);
        goes_on
    });
    std::mem::take(&mut *lock(&answers)).into_values().collect()
}
