//! The activity that rules on outcomes by the engine's own rules, and files them in the bucket.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use trialrun_core::{Digest, Error, Fault, Result};
use trialrun_engine::remote::{Referee, Streak, VerdictSummary};

use super::{Failure, with_heartbeats};
use crate::bucket::Bucket;
use crate::bundle::Bundle;
use crate::layout::{End, OrderStatus, Outcome, Page, Race, Stop, StoredOrder};
use crate::lock;
use crate::tallies::{Tallies, each, pulse};

const ORDERS_KEPT: usize = 16;
const PAGES_AT_ONCE: u32 = 256;

#[derive(Serialize, Deserialize)]
pub struct SteerInput {
    pub order: Digest,
    pub page: u32,
    pub outcomes: Vec<Outcome>,
    pub streak: Streak,
    pub stop: Option<Stop>,
    pub is_last: bool,
}

#[derive(Serialize, Deserialize)]
pub struct SteerOutput {
    pub streak: Streak,
    pub stop: Option<Stop>,
    pub running: u32,
    pub pulse: Duration,
}

pub struct SteerActivity {
    bucket: Bucket,
    known: Mutex<HashMap<Digest, Arc<Mutex<OrderCache>>>>,
}

/// All of it can be read from the bucket again.
struct OrderCache {
    stored: StoredOrder,
    referee: Option<Referee>,
    /// How many the referee has heard.
    pages: u32,
    tallies: Tallies,
    read: Option<Instant>,
}

#[activities]
impl SteerActivity {
    #[activity(name = "trialrun.steer")]
    pub async fn steer(
        self: Arc<Self>,
        context: ActivityContext,
        steer_input: SteerInput,
    ) -> Result<SteerOutput, ActivityError> {
        with_heartbeats(&context, move |_, _| {
            let bucket = self.bucket.with(|_| false);
            let known = self.know(steer_input.order, &bucket);
            let steered = known.and_then(|it| lock(&it).rule(steer_input, &bucket));
            steered.map_err(|error| Failure::of(error, &bucket))
        })
        .await
    }
}

impl SteerActivity {
    pub fn new(bucket: Bucket) -> Self {
        Self { bucket, known: Mutex::default() }
    }

    fn know(&self, order: Digest, bucket: &Bucket) -> Result<Arc<Mutex<OrderCache>>> {
        if let Some(known) = lock(&self.known).get(&order) {
            return Ok(known.clone());
        }
        let (stored, mut referee) = (StoredOrder::fetch(order, bucket)?, None);
        if let Some(race) = stored.order.race {
            let Race { run, settled } = Bundle::fetch(race, bucket)?.record()?;
            referee = Referee::of(&run);
            for referee in referee.iter_mut() {
                settled.iter().for_each(|(number, summary)| referee.note(*number, *summary));
            }
        }
        let fresh =
            OrderCache { stored, referee, pages: 0, tallies: Tallies::default(), read: None };
        let mut known = lock(&self.known);
        if known.len() >= ORDERS_KEPT {
            known.clear();
        }
        Ok(known.entry(order).or_insert(Arc::new(fresh.into())).clone())
    }
}

impl OrderCache {
    /// The same input always writes the same page, however often it comes.
    fn rule(&mut self, steer_input: SteerInput, bucket: &Bucket) -> Result<SteerOutput> {
        let SteerInput { page, outcomes, mut streak, stop: before, is_last, .. } = steer_input;
        let mut stop = before;
        if stop.is_none() && !outcomes.is_empty() && self.is_decided(page, &outcomes, bucket)? {
            stop = Some(Stop::Decided);
        }
        stop = stop.or(halt(&mut streak, &outcomes));
        let is_due = self.read.is_none_or(|it| it.elapsed() >= pulse(self.tallies.all().len()) / 2);
        if !is_last && (is_due || stop != before) {
            self.tallies.refresh(&self.stored, bucket)?;
            let status = OrderStatus { pages: page, stop, ..self.tallies.summed() };
            bucket.put_json(&self.stored.key("status"), &status)?;
            self.read = Some(Instant::now());
        }
        if is_last || !outcomes.is_empty() {
            bucket.put_json(&self.stored.page(page), &Page { outcomes, stop, is_last })?;
        }
        let running = self.tallies.running();
        Ok(SteerOutput { streak, stop, running, pulse: pulse(self.tallies.all().len()) })
    }

    /// Other workers may have ruled on the pages before this one.
    fn is_decided(&mut self, page: u32, outcomes: &[Outcome], bucket: &Bucket) -> Result<bool> {
        let (Some(referee), stored) = (&mut self.referee, &self.stored) else { return Ok(false) };
        let mut note = |outcomes: &[Outcome]| {
            for (job, summary) in outcomes.iter().filter_map(|it| Some((it.job, summary(&it.end)?)))
            {
                referee.note(stored.job(job, bucket)?.number, summary);
            }
            Ok::<_, Error>(())
        };
        while self.pages < page {
            let missed = Vec::from_iter(self.pages..page.min(self.pages + PAGES_AT_ONCE));
            let read = |number| {
                let key = stored.page(number);
                bucket.get_json::<Page>(&key)?.ok_or_else(|| bucket.damaged(&key))
            };
            for missed in each(missed, read)? {
                note(&missed.outcomes)?;
                self.pages += 1;
            }
        }
        note(outcomes)?;
        self.pages = self.pages.max(page + 1);
        Ok(referee.is_decided())
    }
}

fn summary(end: &End) -> Option<VerdictSummary> {
    match end {
        End::Ran { summary, .. } => Some(*summary),
        End::Skipped { .. } => None,
        End::Failed(why) => Some(VerdictSummary::of(&Fault::from(Error::new(why)).into())),
    }
}

fn halt(streak: &mut Streak, outcomes: &[Outcome]) -> Option<Stop> {
    outcomes.iter().find_map(|Outcome { job, end }| match end {
        End::Skipped { is_broke: true, .. } => Some(Stop::Budget),
        end => summary(end).is_some_and(|it| streak.extend(it)).then_some(Stop::Streak(*job)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_streak_runs_across_pages_and_past_trials_that_did_not_start() {
        let failed = |job| Outcome { job, end: End::Failed(format!("disk {job} is full")) };
        let skipped =
            |is_broke| Outcome { job: 0, end: End::Skipped { is_broke, is_untouched: true } };
        let mut streak = Streak::default();
        assert_eq!(halt(&mut streak, &[1, 2, 3, 4, 5, 6].map(failed)), None);
        assert_eq!(halt(&mut streak.clone(), &[skipped(true)]), Some(Stop::Budget));
        let page = [failed(7), skipped(false), failed(8), failed(9)];
        assert_eq!(halt(&mut streak, &page), Some(Stop::Streak(8)));
    }
}
