//! The activity that rules on outcomes by the engine's own rules, and files them in the bucket.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use trialrun_core::{Digest, Error, Fault, Result};
use trialrun_engine::remote::{Gist, Referee, Streak};

use super::{Setback, beating};
use crate::bucket::Bucket;
use crate::lock;
use crate::papers::{End, Outcome, Page, Papers, Race, Standing, Stop};
use crate::parcel::Parcel;
use crate::tallies::{Tallies, each, pulse};

const ORDERS_KEPT: usize = 16;
const PAGES_AT_ONCE: u32 = 256;

#[derive(Serialize, Deserialize)]
pub struct Question {
    pub order: Digest,
    pub page: u32,
    pub outcomes: Vec<Outcome>,
    pub streak: Streak,
    pub stop: Option<Stop>,
    pub is_last: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Ruling {
    pub streak: Streak,
    pub stop: Option<Stop>,
    pub running: u32,
    pub pulse: Duration,
}

pub struct Helm {
    bucket: Bucket,
    known: Mutex<HashMap<Digest, Arc<Mutex<Knowledge>>>>,
}

/// All of it can be read from the bucket again.
struct Knowledge {
    papers: Papers,
    referee: Option<Referee>,
    /// How many the referee has heard.
    pages: u32,
    tallies: Tallies,
    read: Option<Instant>,
}

#[activities]
impl Helm {
    #[activity(name = "trialrun.steer")]
    pub async fn steer(
        self: Arc<Self>,
        context: ActivityContext,
        question: Question,
    ) -> Result<Ruling, ActivityError> {
        beating(&context, move |_, _| {
            let bucket = self.bucket.with(|_| false);
            let known = self.know(question.order, &bucket);
            let ruling = known.and_then(|it| lock(&it).rule(question, &bucket));
            ruling.map_err(|error| Setback::of(error, &bucket))
        })
        .await
    }
}

impl Helm {
    pub fn new(bucket: Bucket) -> Self {
        Self { bucket, known: Mutex::default() }
    }

    fn know(&self, order: Digest, bucket: &Bucket) -> Result<Arc<Mutex<Knowledge>>> {
        if let Some(known) = lock(&self.known).get(&order) {
            return Ok(known.clone());
        }
        let (papers, mut referee) = (Papers::fetch(order, bucket)?, None);
        if let Some(race) = papers.order.race {
            let Race { run, settled } = Parcel::fetch(race, bucket)?.record()?;
            referee = Referee::of(&run);
            for referee in referee.iter_mut() {
                settled.iter().for_each(|(number, gist)| referee.note(*number, *gist));
            }
        }
        let fresh =
            Knowledge { papers, referee, pages: 0, tallies: Tallies::default(), read: None };
        let mut known = lock(&self.known);
        if known.len() >= ORDERS_KEPT {
            known.clear();
        }
        Ok(known.entry(order).or_insert(Arc::new(fresh.into())).clone())
    }
}

impl Knowledge {
    /// The same question always writes the same page, however often it is asked.
    fn rule(&mut self, question: Question, bucket: &Bucket) -> Result<Ruling> {
        let Question { page, outcomes, mut streak, stop: before, is_last, .. } = question;
        let mut stop = before;
        if stop.is_none() && !outcomes.is_empty() && self.is_decided(page, &outcomes, bucket)? {
            stop = Some(Stop::Decided);
        }
        stop = stop.or(halt(&mut streak, &outcomes));
        let is_due = self.read.is_none_or(|it| it.elapsed() >= pulse(self.tallies.all().len()) / 2);
        if !is_last && (is_due || stop != before) {
            self.tallies.refresh(&self.papers, bucket)?;
            let spenders = self.tallies.all().filter(|it| it.1.spent_usd > 0.0);
            let spent_usd = spenders.map(|it| (it.0.clone(), it.1.spent_usd)).collect();
            let standing =
                Standing { spent_usd, workers: self.tallies.all().len(), pages: page, stop };
            bucket.put_json(&self.papers.key("standing"), &standing)?;
            self.read = Some(Instant::now());
        }
        if is_last || !outcomes.is_empty() {
            bucket.put_json(&self.papers.page(page), &Page { outcomes, stop, is_last })?;
        }
        let running = self.tallies.all().map(|it| it.1.running.len() as u32).sum();
        Ok(Ruling { streak, stop, running, pulse: pulse(self.tallies.all().len()) })
    }

    /// Other workers may have ruled on the pages before this one.
    fn is_decided(&mut self, page: u32, outcomes: &[Outcome], bucket: &Bucket) -> Result<bool> {
        let (Some(referee), papers) = (&mut self.referee, &self.papers) else { return Ok(false) };
        let mut note = |outcomes: &[Outcome]| {
            for (job, gist) in outcomes.iter().filter_map(|it| Some((it.job, gist(&it.end)?))) {
                referee.note(papers.job(job, bucket)?.number, gist);
            }
            Ok::<_, Error>(())
        };
        while self.pages < page {
            let missed = Vec::from_iter(self.pages..page.min(self.pages + PAGES_AT_ONCE));
            let read = |number| {
                let key = papers.page(number);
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

fn gist(end: &End) -> Option<Gist> {
    match end {
        End::Ran { gist, .. } => Some(*gist),
        End::Skipped { .. } => None,
        End::Failed(why) => Some(Gist::of(&Fault::from(Error::new(why)).into())),
    }
}

fn halt(streak: &mut Streak, outcomes: &[Outcome]) -> Option<Stop> {
    outcomes.iter().find_map(|Outcome { job, end }| match end {
        End::Skipped { is_broke: true, .. } => Some(Stop::Budget),
        end => gist(end).is_some_and(|it| streak.extend(it)).then_some(Stop::Streak(*job)),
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
