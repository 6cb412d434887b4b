//! The activity of one trial: fetch what it needs, drive it, and leave an account in the bucket.

use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use serde::de::IgnoredAny;
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use trialrun_core::{Cause, Digest, Error, Fault, History, Result, Status, Timestamp, Verdict};
use trialrun_engine::remote::{
    Account, RemoteTrial, Seat, SentTask, Step, VerdictSummary, meanwhile,
};

use super::active_order::ActiveOrder;
use super::intake::Arrival;
use super::scratch::ScratchStore;
use super::{Failure, TICK, WorkerState, with_heartbeats};
use crate::bucket::Bucket;
use crate::bundle::{Bundle, fetch_blob};
use crate::layout::{End, Job, Stop};

/// A trial under which so many workers fell silent may be the cause, and is not started again.
const MAX_LOST: u32 = 4;
/// How long a finished trial waits for the bucket, before it is left to another worker.
const OUTAGE: Duration = Duration::from_secs(3600);
/// The longest that a worker keeps from taking another trial: when it cannot reach the bucket, when
/// its trials fail while others' run, and when they fail and nobody does better.
const REST_IN_OUTAGE: Duration = Duration::from_secs(3);
const REST_IF_SICK: Duration = Duration::from_secs(60);
const REST_IF_ALONE: Duration = Duration::from_millis(250);
/// How often a trial is offered to others after such a failure, in the last two cases.
const OFFERS_IF_SICK: u32 = 4;
const OFFERS_IF_ALONE: u32 = 2;

pub struct TrialActivity(pub Arc<WorkerState>);

#[activities]
impl TrialActivity {
    #[activity(name = "trialrun.trial")]
    pub async fn trial(
        self: Arc<Self>,
        context: ActivityContext,
        input: (Digest, u32),
    ) -> Result<End, ActivityError> {
        let ((order, job), attempt) = (input, context.info().attempt);
        with_heartbeats(&context, move |cancelled, lost| {
            let (state, bucket) = (&self.0, self.0.bucket.with(|_| false));
            let mut arrival = Some(state.intake.arrival());
            let active = state.orders.of(order, &state.name, &state.host, &bucket);
            let is_sick = LazyLock::new(|| {
                !bucket.was_out()
                    && active.as_ref().is_ok_and(|it| it.others_are_busy(&bucket.with(|_| false)))
            });
            let may_offer =
                || attempt - lost <= if *is_sick { OFFERS_IF_SICK } else { OFFERS_IF_ALONE };
            let mut run = || {
                let active = active.clone()?;
                let scratch_store = state.scratch.store()?;
                let (index, job) = (job, active.stored.job(job, &bucket)?);
                let (active, scratch_store, bucket, cancelled) =
                    (&*active, &*scratch_store, &bucket, &cancelled);
                let job_attempt = JobAttempt {
                    state,
                    active,
                    scratch_store,
                    bucket,
                    index,
                    job,
                    attempt,
                    may_offer: &may_offer,
                    cancelled,
                };
                let end = job_attempt.run(&mut arrival, lost)?;
                Ok(end.inspect(|_| active.answer(index)))
            };
            let end = match run().map_err(|error| Failure::of(error, &bucket)).flatten() {
                Err(Failure::Permanent(why)) if may_offer() => Err(Failure::Retryable(why)),
                end => end,
            };
            match &end {
                Err(Failure::Retryable(why) | Failure::Permanent(why)) => {
                    (state.log)(&format!("a trial is given back: {why}"));
                    let rest = if *is_sick { REST_IF_SICK } else { REST_IF_ALONE };
                    state.intake.rest(if bucket.was_out() { REST_IN_OUTAGE } else { rest });
                }
                Ok(End::Ran { summary, .. }) if summary.status != Status::Fault => {
                    state.intake.recover()
                }
                Ok(_) => {}
            }
            end
        })
        .await
    }
}

/// One attempt of Temporal's at one job.
struct JobAttempt<'a> {
    state: &'a Arc<WorkerState>,
    active: &'a ActiveOrder,
    scratch_store: &'a ScratchStore,
    bucket: &'a Bucket,
    index: u32,
    job: Job,
    attempt: u32,
    may_offer: &'a (dyn Fn() -> bool + Sync),
    cancelled: &'a Arc<AtomicBool>,
}

impl<'a> JobAttempt<'a> {
    fn run(&self, arrival: &mut Option<Arrival>, lost: u32) -> Result<Result<End, Failure>> {
        let Self { state, active, scratch_store, bucket, index, .. } = *self;
        active.catch_up(bucket)?;
        let earlier = match self.attempt {
            1 => Vec::new(),
            _ => active.stored.attempts(index, bucket)?,
        };
        let mut account =
            active.stored.settle(index, &earlier, None, &scratch_store.store, bucket)?;
        let (inherited, was_final) = (account.steps.len(), account.is_final());
        (account.worker, account.is_closed) = (state.name.clone(), false);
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
                let place = error.place.or(Some(format!("worker {}", state.name)));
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
        if let Some(fault) = may_be_ours(&account.steps[inherited..]).filter(|_| (self.may_offer)())
        {
            self.log(&format!("given back: {}", fault.error));
            return Ok(Err(Failure::Retryable(Error::new("it ended in a fault, at no cost"))));
        }
        let (summary, is_pending) = (VerdictSummary::of(&last.verdict), is_pending(last));
        account.is_closed = true;
        let (began, patient) = (Instant::now(), Arc::clone(state));
        let has_told = AtomicBool::new(false);
        let bucket = bucket.with(move |error| {
            if !has_told.swap(true, Relaxed) {
                (patient.log)(&format!("a result waits for the bucket: {error}"));
            }
            began.elapsed() < OUTAGE && !patient.is_leaving.load(Relaxed)
        });
        if let Err(error) = self.file(&account, &bucket) {
            return Ok(Err(Failure::of(error, &bucket)));
        }
        self.log(&format!("{:?}", summary.status).to_lowercase());
        Ok(match is_pending && state.is_leaving.load(Relaxed) {
            true => Err(leaving()),
            false => Ok(End::Ran { attempt: self.attempt, summary }),
        })
    }

    /// The same checks that a trial on one machine passes before it starts.
    fn skipped(&self) -> Option<End> {
        let is_broke = self.active.shared.gateway.budget_spent();
        let is_cancelled = self.cancelled.load(Relaxed) && !self.state.is_leaving.load(Relaxed);
        (is_broke || is_cancelled || self.active.stop().is_some())
            .then_some(End::Skipped { is_broke, is_untouched: self.attempt == 1 })
    }

    fn is_interrupted(&self) -> bool {
        if self.state.is_leaving.load(Relaxed) || self.active.stop() == Some(Stop::Cancelled) {
            self.cancelled.store(true, Relaxed);
        }
        self.cancelled.load(Relaxed)
    }

    /// Adds nothing to the account if the trial is not to start after all.
    fn drive(&self, arrival: &mut Option<Arrival>, account: &mut Account) -> Result<()> {
        let Self { state, active, scratch_store, bucket, job, .. } = *self;
        let order = &active.stored.order;
        let sent_task: SentTask =
            scratch_store.take(order.sent_tasks[job.task].expect("a job has its task"), bucket)?;
        let task = sent_task.locked.load(&*scratch_store.store)?;
        let need = state.host.need(&task, order.run.agents[job.agent].model.is_some());
        arrival.iter_mut().for_each(|it| it.need = need);
        let Some(_seat) = self.wait_for(|| state.host.seat(need)) else { return Ok(()) };
        let _running = active.begin(self.index);
        *arrival = None;

        if !scratch_store.store.has_blob(active.stored.digest)? {
            scratch_store.take::<IgnoredAny>(active.stored.digest, bucket)?;
        }
        let past = job.past.map(|it| scratch_store.take::<History>(it.0, bucket)).transpose()?;
        let install = order.installs[job.agent].clone();
        let open = |layer| -> Result<Box<dyn Read>> {
            self.log(&format!("fetching layer {}", Digest::short(&layer)));
            Ok(Box::new(fetch_blob(layer, bucket, scratch_store.store.folder())?))
        };
        for image in sent_task.images.iter().flatten().chain(&install) {
            state.host.receive(image, &|| !self.is_interrupted(), &open)?;
        }
        if self.skipped().is_some() || self.is_interrupted() {
            return Ok(());
        }
        let remote = RemoteTrial {
            store: &scratch_store.store,
            run: &order.run,
            slot: job.slot(),
            task,
            sent_task,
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
            active.stop().is_some_and(|it| it != Stop::Decided)
        };
        let mut driven = Ok(());
        let drive = || driven = state.host.drive(&active.shared, remote, account, &mut watch);
        meanwhile(TICK * 2, |_| _ = self.is_interrupted(), drive);
        if account.steps.last().is_some_and(|it| it.verdict.score.is_some()) {
            active.succeed();
        }
        driven.map_err(|error| error.during("a worker cannot run it"))
    }

    fn wait_for(&self, seat: impl Fn() -> Option<Seat<'a>>) -> Option<Seat<'a>> {
        while self.skipped().is_none() && !self.state.is_draining.load(Relaxed) {
            match seat() {
                None => std::thread::sleep(TICK),
                seat => return seat,
            }
        }
        None
    }

    fn file(&self, account: &Account, bucket: &Bucket) -> Result<()> {
        let store = &self.scratch_store.store;
        let bundle = Bundle::pack(account, &account.blobs(store)?, store, bucket)?;
        let key = self.active.stored.account(self.index, self.attempt, account.is_closed);
        bundle.send_to(&key, bucket)
    }

    fn log(&self, what: &str) {
        (self.state.log)(&format!(
            "{}: {what}",
            self.active.stored.order.run.trial_id(self.job.slot())
        ));
    }
}

/// A fault that another worker might not have, such as a full disk or a wrong key. It must have come
/// before any model answered or world was seen, so that dropping it loses nothing.
fn may_be_ours(steps: &[Step]) -> Option<&Fault> {
    let is_free = |Step { trial, verdict }: &Step| {
        verdict.usage.calls == 0
            && trial.iter().all(|it| it.usage.calls == 0 && it.episode.is_none())
    };
    let fault = steps.last()?.verdict.fault.as_ref()?;
    (matches!(fault.cause, Cause::Harness | Cause::Provider) && steps.iter().all(is_free))
        .then_some(fault)
}

fn leaving() -> Failure {
    Failure::Retryable(Error::new("the worker is stopping"))
}
