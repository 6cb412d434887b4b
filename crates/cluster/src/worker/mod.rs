//! A process that runs trials, and its share of the workflows, until it is told to stop.

mod active_order;
mod intake;
mod scratch;
mod steer;
mod trial;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use temporalio_client::NamespacedClient;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::runtime::PollerBehavior;
use temporalio_sdk::{ApplicationFailure, Worker, WorkerOptions};
use temporalio_sdk_core::{CoreRuntime, TunerBuilder, init_worker};
use trialrun_core::{Context, Error, Result};
use trialrun_engine::remote::Host;

pub use steer::{SteerActivity, SteerInput};
pub use trial::TrialActivity;

use self::active_order::ActiveOrders;
use self::intake::Intake;
use self::scratch::Scratch;
use crate::bucket::Bucket;
use crate::flow::{Batch, Run, trial_queue};
use crate::layout::build;
use crate::link::{Link, Target, host_name};

const TICK: Duration = Duration::from_millis(50);
/// How long a drained worker goes on with the workflows, for the sake of its own results.
const LINGER: Duration = Duration::from_secs(30);

pub type Log = Box<dyn Fn(&str) + Send + Sync>;

/// What all of a worker's trials share.
pub struct WorkerState {
    name: String,
    host: Host,
    bucket: Bucket,
    scratch: Scratch,
    orders: ActiveOrders,
    intake: Intake,
    log: Log,
    is_draining: AtomicBool,
    is_leaving: AtomicBool,
}

/// Each time that `signalled` is set, the worker stops a step further: it drains, then hands its
/// trials back, then returns at once.
pub fn work(
    target: &Target,
    name: Option<String>,
    host: Host,
    cache: &Path,
    signalled: &AtomicBool,
    log: Log,
) -> Result<()> {
    let link = Link::open(target)?;
    link.bucket.check()?;
    let state = Arc::new(WorkerState {
        name: name.unwrap_or_else(host_name),
        host,
        bucket: link.bucket.clone(),
        scratch: Scratch::new(&cache.join("worker"))?,
        orders: ActiveOrders::default(),
        intake: Intake::default(),
        log,
        is_draining: false.into(),
        is_leaving: false.into(),
    });
    let keeper = Arc::downgrade(&state);
    std::thread::spawn(move || {
        while let Some(state) = keeper.upgrade() {
            state.orders.tend(&state.bucket, false);
            drop(state);
            std::thread::sleep(TICK);
        }
    });
    let served = link.runtime.block_on(serve(&link, &state, signalled));
    if served.is_ok() {
        state.orders.tend(&state.bucket, true);
    }
    state.scratch.clear();
    link.runtime.shutdown_background();
    served
}

async fn serve(link: &Link, state: &Arc<WorkerState>, signalled: &AtomicBool) -> Result<()> {
    let action = "cannot start the worker";
    let core = CoreRuntime::new_assume_tokio(Default::default()).context(action)?;
    let options = |queue: String| {
        WorkerOptions::new(queue)
            .deployment_options(WorkerDeploymentOptions::from_build_id(build()))
            .max_heartbeat_throttle_interval(Duration::from_millis(500))
    };
    let start = |options: WorkerOptions, tuner: Option<TunerBuilder>| {
        let config = options.to_core_options(link.client.namespace(), link.client.identity());
        let mut config = config.context(action)?;
        if let Some(mut tuner) = tuner {
            config.tuner = Some(Arc::new(tuner.build()));
        }
        let worker =
            init_worker(&core, config, link.client.connection().clone()).context(action)?;
        Worker::new_from_core_options(worker.into(), link.client.options().clone(), options)
            .context(action)
    };
    let steering = options(link.queue.clone())
        .sticky_queue_schedule_to_start_timeout(Duration::from_secs(2))
        .max_cached_workflows(200)
        .workflow_task_poller_behavior(PollerBehavior::SimpleMaximum(4))
        .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(1))
        .register_activities(SteerActivity::new(state.bucket.clone()))
        .register_workflow::<Run>()
        .and_then(|it| it.register_workflow::<Batch>());
    let mut steering = start(steering.context(action)?.build(), None)?;
    let trials = options(trial_queue(&link.queue))
        .activity_task_poller_behavior(PollerBehavior::SimpleMaximum(1))
        .register_activities(TrialActivity(state.clone()));
    let mut tuner = TunerBuilder::default();
    tuner.activity_slot_supplier(state.clone());
    let mut trials = start(trials.build(), Some(tuner))?;

    let (drain, stop_steering) = (trials.shutdown_handle(), steering.shutdown_handle());
    let (name, log) = (&state.name, &state.log);
    log(&format!("worker {name} is ready: trialrun {}, on {}", build(), link.queue));
    let heard = async || {
        while !signalled.swap(false, Ordering::Relaxed) {
            tokio::time::sleep(TICK).await;
        }
    };
    let signals = async {
        heard().await;
        state.is_draining.store(true, Ordering::Relaxed);
        drain();
        log(&format!("worker {name} is draining; a second signal hands its trials back"));
        heard().await;
        state.is_leaving.store(true, Ordering::Relaxed);
        log(&format!("worker {name} is handing its trials back"));
        heard().await;
    };
    // The last worker to leave still has to pass its own results on.
    let trials = async {
        trials.run().await?;
        let state = state.clone();
        let _ = tokio::task::spawn_blocking(move || state.linger()).await;
        stop_steering();
        Ok(())
    };
    tokio::select! {
        ended = async { tokio::try_join!(trials, steering.run()) } => {
            ended.map(drop).context("the worker stopped")
        }
        () = signals => Err(Error::new("interrupted")),
    }
}

impl WorkerState {
    fn linger(&self) {
        let began = Instant::now();
        let most = || if self.is_leaving.load(Ordering::Relaxed) { LINGER / 6 } else { LINGER };
        while !self.orders.are_filed(&self.bucket) && began.elapsed() < most() {
            std::thread::sleep(4 * TICK);
        }
    }
}

/// Why an activity has no answer.
enum Failure {
    /// Another worker, or this one later, may do better.
    Retryable(Error),
    Permanent(Error),
}

impl Failure {
    fn of(error: Error, bucket: &Bucket) -> Self {
        if bucket.was_out() { Self::Retryable(error) } else { Self::Permanent(error) }
    }
}

/// Runs `work` on a thread of its own, with a flag that is set when Temporal wants it no longer.
/// `work` also gets the number of earlier attempts that fell silent, as against giving up.
async fn with_heartbeats<T: Send + 'static>(
    context: &ActivityContext,
    work: impl FnOnce(Arc<AtomicBool>, u32) -> Result<T, Failure> + Send + 'static,
) -> Result<T, ActivityError> {
    let given_up: u32 = context.heartbeat_details().deserialize()?.unwrap_or(0);
    let silent = context.info().attempt.saturating_sub(1 + given_up);
    let (unwanted, (sender, mut answer)) =
        (Arc::<AtomicBool>::default(), tokio::sync::oneshot::channel());
    let flag = unwanted.clone();
    std::thread::Builder::new().spawn(move || drop(sender.send(work(flag, silent))))?;
    let beat = context.info().heartbeat_timeout.unwrap_or(Duration::from_secs(4)) / 4;
    let answer = loop {
        tokio::select! {
            answer = &mut answer => break answer?,
            () = tokio::time::sleep(beat) => context.record_heartbeat(given_up).await?,
            () = context.cancelled(), if !unwanted.load(Ordering::Relaxed) => {
                unwanted.store(true, Ordering::Relaxed);
            }
        }
    };
    match answer {
        Ok(answer) => Ok(answer),
        Err(Failure::Permanent(error)) => Err(ApplicationFailure::non_retryable(error).into()),
        Err(Failure::Retryable(error)) => {
            context.record_heartbeat(given_up + 1).await?;
            Err(ApplicationFailure::new(error).into())
        }
    }
}
