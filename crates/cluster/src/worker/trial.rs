//! The activity of one trial: fetch what it needs, drive it, and leave an account in the bucket.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::de::IgnoredAny;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use trialrun_core::{Digest, Error, Fault, History, Result, Timestamp, Verdict};
use trialrun_engine::remote::{Account, Errand, Gist, Kit, Seat, Step, meanwhile};

use super::door::Arrival;
use super::scratch::Shelf;
use super::stint::Stint;
use super::{Setback, Shop, TICK, beating};
use crate::bucket::Bucket;
use crate::papers::{End, Job, Stop};
use crate::parcel::{Parcel, fetch_blob};

/// A trial under which so many workers fell silent may be the cause, and is not started again.
const MAX_LOST: u32 = 4;
/// How long a finished trial waits for the bucket, before it is left to another worker.
const OUTAGE: Duration = Duration::from_secs(3600);
/// How long a worker that cannot reach the bucket keeps from taking another trial.
const RESPITE: Duration = Duration::from_secs(3);

pub struct Hands(pub Arc<Shop>);

#[activities]
impl Hands {
    #[activity(name = "trialrun.trial")]
    pub async fn trial(
        self: Arc<Self>,
        context: ActivityContext,
        input: (Digest, u32),
    ) -> Result<End, ActivityError> {
        let ((order, job), attempt) = (input, context.info().attempt);
        beating(&context, move |cancelled, lost| {
            let (shop, bucket) = (&self.0, self.0.bucket.with(|_| false));
            let mut arrival = Some(shop.door.arrival());
            let mut attend = || {
                let stint = shop.stints.of(order, &shop.name, &shop.host, &bucket)?;
                let shelf = shop.scratch.shelf()?;
                let (index, job) = (job, stint.papers.job(job, &bucket)?);
                let (stint, shelf, bucket, cancelled) = (&*stint, &*shelf, &bucket, &cancelled);
                let visit = Visit { shop, stint, shelf, bucket, index, job, attempt, cancelled };
                let end = visit.attend(&mut arrival, lost)?;
                Ok(end.inspect(|_| stint.answer(index)))
            };
            let end = attend().map_err(|error| Setback::of(error, &bucket)).flatten();
            if let Err(Setback::Passing(why) | Setback::Lasting(why)) = &end {
                (shop.log)(&format!("a trial is given back: {why}"));
                if arrival.is_some() && bucket.was_out() {
                    std::thread::sleep(RESPITE);
                }
            }
            end
        })
        .await
    }
}

/// One attempt of Temporal's at one job.
struct Visit<'a> {
    shop: &'a Arc<Shop>,
    stint: &'a Stint,
    shelf: &'a Shelf,
    bucket: &'a Bucket,
    index: u32,
    job: Job,
    attempt: u32,
    cancelled: &'a Arc<AtomicBool>,
}

impl<'a> Visit<'a> {
    fn attend(&self, arrival: &mut Option<Arrival>, lost: u32) -> Result<Result<End, Setback>> {
        let Self { shop, stint, shelf, bucket, index, .. } = *self;
        stint.catch_up(bucket)?;
        let earlier = match self.attempt {
            1 => Vec::new(),
            _ => stint.papers.attempts(index, bucket)?,
        };
        let mut account = stint.papers.settle(index, &earlier, None, &shelf.store, bucket)?;
        let (inherited, was_final) = (account.steps.len(), account.is_final());
        (account.worker, account.is_closed) = (shop.name.clone(), false);
        let driven = match self.skipped() {
            _ if was_final => Ok(()),
            Some(end) => return Ok(Ok(end)),
            None if lost >= MAX_LOST => {
                Err(Error::new(format!("{lost} workers were lost while they ran this trial"))
                    .hint("it may need more memory than its task declares; see their logs"))
            }
            None => self.drive(arrival, &mut account),
        };
        let is_pending = |it: &Step| it.verdict.score.is_none() && it.verdict.fault.is_none();
        match driven {
            Err(error) if bucket.was_out() => return Err(error),
            Err(error) if !self.is_interrupted() => {
                let place = error.place.or(Some(format!("worker {}", shop.name)));
                let fault = Fault::from(Error { place, ..error });
                let verdict = Verdict { at: Timestamp::now(), ..fault.into() };
                account.steps.push(Step { trial: None, verdict });
            }
            _ => {}
        }
        let has_news = was_final || account.steps.len() > inherited;
        let Some(last) = account.steps.last().filter(|_| has_news) else {
            return Ok(self.skipped().ok_or_else(leaving));
        };
        let (gist, is_pending) = (Gist::of(&last.verdict), is_pending(last));
        account.is_closed = true;
        let (began, patient) = (Instant::now(), Arc::clone(shop));
        let has_told = AtomicBool::new(false);
        let bucket = bucket.with(move |error| {
            if !has_told.swap(true, Relaxed) {
                (patient.log)(&format!("a result waits for the bucket: {error}"));
            }
            began.elapsed() < OUTAGE && !patient.is_leaving.load(Relaxed)
        });
        if let Err(error) = self.file(&account, &bucket) {
            return Ok(Err(Setback::of(error, &bucket)));
        }
        self.log(&format!("{:?}", gist.status).to_lowercase());
        Ok(match is_pending && shop.is_leaving.load(Relaxed) {
            true => Err(leaving()),
            false => Ok(End::Ran { attempt: self.attempt, gist }),
        })
    }

    /// The same checks that a trial on one machine passes before it starts.
    fn skipped(&self) -> Option<End> {
        let is_broke = self.stint.shared.gateway.budget_spent();
        let is_cancelled = self.cancelled.load(Relaxed) && !self.shop.is_leaving.load(Relaxed);
        (is_broke || is_cancelled || self.stint.stop().is_some())
            .then_some(End::Skipped { is_broke, is_untouched: self.attempt == 1 })
    }

    fn is_interrupted(&self) -> bool {
        if self.shop.is_leaving.load(Relaxed) || self.stint.stop() == Some(Stop::Cancelled) {
            self.cancelled.store(true, Relaxed);
        }
        self.cancelled.load(Relaxed)
    }

    /// Adds nothing to the account if the trial is not to start after all.
    fn drive(&self, arrival: &mut Option<Arrival>, account: &mut Account) -> Result<()> {
        let Self { shop, stint, shelf, bucket, job, .. } = *self;
        let order = &stint.papers.order;
        let kit: Kit = shelf.take(order.kits[job.task].expect("a job has its kit"), bucket)?;
        let task = kit.locked.load(&*shelf.store)?;
        let need = shop.host.need(&task, order.run.agents[job.agent].model.is_some());
        arrival.iter_mut().for_each(|it| it.need = need);
        let Some(_seat) = self.wait_for(|| shop.host.seat(need)) else { return Ok(()) };
        let _running = stint.begin(self.index);
        *arrival = None;

        if !shelf.store.has_blob(stint.papers.digest)? {
            shelf.take::<IgnoredAny>(stint.papers.digest, bucket)?;
        }
        let past = job.past.map(|it| shelf.take::<History>(it.0, bucket)).transpose()?;
        let install = order.installs[job.agent].clone();
        let open = |layer| -> Result<Box<dyn Read>> {
            self.log(&format!("fetching layer {}", Digest::short(&layer)));
            Ok(Box::new(fetch_blob(layer, bucket, shelf.store.folder())?))
        };
        for image in kit.images.iter().flatten().chain(&install) {
            shop.host.receive(image, &|| !self.is_interrupted(), &open)?;
        }
        if self.skipped().is_some() || self.is_interrupted() {
            return Ok(());
        }
        let errand = Errand {
            store: &shelf.store,
            run: &order.run,
            slot: job.slot(),
            task,
            kit,
            install,
            past: past.unwrap_or_default(),
            max_retries: order.max_retries,
            cancelled: self.cancelled.clone(),
        };
        self.log("started");
        let (mut filed, aside) = (account.clone(), bucket.with(|_| false));
        // What cannot be filed now is filed with the next change, or at the end.
        let mut watch = |account: &Account| {
            if *account != filed && self.file(account, &aside).is_ok() {
                filed = account.clone();
            }
            stint.stop().is_some_and(|it| it != Stop::Decided)
        };
        let mut driven = Ok(());
        let drive = || driven = shop.host.drive(&stint.shared, errand, account, &mut watch);
        meanwhile(TICK * 2, |_| _ = self.is_interrupted(), drive);
        driven.map_err(|error| error.during("a worker cannot run it"))
    }

    fn wait_for(&self, seat: impl Fn() -> Option<Seat<'a>>) -> Option<Seat<'a>> {
        while self.skipped().is_none() && !self.shop.is_draining.load(Relaxed) {
            match seat() {
                None => std::thread::sleep(TICK),
                seat => return seat,
            }
        }
        None
    }

    fn file(&self, account: &Account, bucket: &Bucket) -> Result<()> {
        let store = &self.shelf.store;
        let parcel = Parcel::pack(account, &account.blobs(store)?, store, bucket)?;
        let key = self.stint.papers.account(self.index, self.attempt, account.is_closed);
        parcel.send_to(&key, bucket)
    }

    fn log(&self, what: &str) {
        (self.shop.log)(&format!(
            "{}: {what}",
            self.stint.papers.order.run.trial_id(self.job.slot())
        ));
    }
}

fn leaving() -> Setback {
    Setback::Passing(Error::new("the worker is stopping"))
}
