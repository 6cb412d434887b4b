//! The workflow of one order: it deals jobs out in batches, and has their outcomes ruled on.

use std::time::{Duration, UNIX_EPOCH};

use futures_util::FutureExt;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::workflows::select;
use temporalio_sdk::{
    ActivityOptions, ChildWorkflowOptions, ContinueAsNewOptions, ParentClosePolicy,
    SyncWorkflowContext, WaitConditionOptions, WorkflowContext, WorkflowContextView,
    WorkflowResult,
};

use super::dealer::{Dealer, MAX_PAGE, Report};
use super::{Batch, FOR_EVER, again_and_again, pause, regardless};
use crate::layout::Stop;
use crate::worker::{SteerActivity, SteerInput};

/// Short, since a worker that takes the workflow over replays it all.
const MAX_HISTORY: u32 = 1500;
const TICK: Duration = Duration::from_millis(500);
const SLOW_TICK: Duration = Duration::from_secs(5);

#[workflow]
pub struct Run {
    dealer: Dealer,
}

#[workflow_methods]
impl Run {
    #[init]
    fn new(_context: &WorkflowContextView, dealer: Dealer) -> Self {
        Self { dealer }
    }

    #[signal]
    pub fn report(&mut self, _context: &mut SyncWorkflowContext<Self>, report: Report) {
        self.dealer.hear(report);
    }

    #[run(name = "trialrun.Run")]
    pub async fn run(context: &mut WorkflowContext<Self>) -> WorkflowResult<Option<Stop>> {
        let (mut is_cancelled, mut tick) = (false, TICK);
        loop {
            if context.cancellation_token().is_cancelled() && !is_cancelled {
                is_cancelled = true;
                cancel_batches(context).await;
            }
            let steer_input = context.state_mut(|it| steer_input(&mut it.dealer));
            let (is_last, ended) = (steer_input.is_last, steer_input.outcomes.len());
            let options = ActivityOptions::with_start_to_close_timeout(FOR_EVER)
                .heartbeat_timeout(Duration::from_secs(
                    context.state(|it| it.dealer.patience_sec.min(15).into()),
                ))
                .retry_policy(again_and_again())
                .cancellation_token(regardless())
                .build();
            let steered =
                context.execute_activity(SteerActivity::steer, steer_input, options).await?;
            if is_last {
                return Ok(steered.stop);
            }
            let now = context.workflow_time().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
            let is_urgent = context.state_mut(|Self { dealer }| {
                (dealer.streak, dealer.stop) = (steered.streak, steered.stop);
                let now_ms = now.unwrap_or_default().as_millis() as u64;
                dealer.adapt(steered.running, ended, now_ms) || dealer.has_budget
            });
            tick = if is_urgent { TICK } else { (tick * 2).min(SLOW_TICK) };
            if context.cancellation_token().is_cancelled() && !is_cancelled {
                continue;
            }
            deal(context).await?;
            // A request to cancel would not reach the next history.
            let is_heard = is_cancelled || !context.cancellation_token().is_cancelled();
            let is_light = context.state(|it| it.dealer.inbox.len() <= MAX_PAGE);
            if context.history_length() > MAX_HISTORY && is_heard && is_light {
                let dealer = context.state(|it| it.dealer.clone());
                context.continue_as_new(dealer, ContinueAsNewOptions::default())?;
            }
            wait(context, tick.max(steered.pulse), is_cancelled).await;
        }
    }
}

fn steer_input(dealer: &mut Dealer) -> SteerInput {
    let outcomes = Vec::from_iter(dealer.inbox.drain(..dealer.inbox.len().min(MAX_PAGE)));
    let (is_last, page) = (dealer.is_over(), dealer.pages);
    dealer.pages += u32::from(!outcomes.is_empty());
    SteerInput {
        order: dealer.order,
        page,
        outcomes,
        streak: dealer.streak,
        stop: dealer.stop,
        is_last,
    }
}

fn batch_id(context: &WorkflowContext<Run>, batch: u32) -> String {
    format!("{}/{batch}", context.workflow_id())
}

/// Batches outlive this history, and report to whichever follows it.
async fn deal(context: &WorkflowContext<Run>) -> WorkflowResult<()> {
    let mut starts = Vec::new();
    while let Some(batch) = context.state_mut(|it| it.dealer.deal()) {
        let options = ChildWorkflowOptions::builder()
            .workflow_id(batch_id(context, batch.jobs.start))
            .parent_close_policy(ParentClosePolicy::Abandon)
            .cancellation_token(regardless())
            .build();
        let input = (context.workflow_id().to_owned(), batch);
        starts.push(context.start_child_workflow(Batch::run, input, options));
    }
    for start in starts {
        start.await?;
    }
    Ok(())
}

async fn cancel_batches(context: &WorkflowContext<Run>) {
    context.state_mut(|it| it.dealer.stop = Some(Stop::Cancelled));
    let cancel = |batch| async move {
        // One that has ended has reported all that it will.
        if context.external_workflow(batch_id(context, batch), None).cancel(None).await.is_err() {
            context.state_mut(|it| it.dealer.write_off(batch));
        }
    };
    let batches = context.state(|it| it.dealer.batches());
    temporalio_sdk::workflows::join_all(batches.into_iter().map(cancel)).await;
}

/// Until there is news, or `tick` has passed.
async fn wait(context: &WorkflowContext<Run>, tick: Duration, is_cancelled: bool) {
    let has_news = |it: &Run| !it.dealer.inbox.is_empty() || it.dealer.is_over();
    if context.state(has_news) {
        return;
    }
    let options =
        WaitConditionOptions::builder().maybe_cancellation_token(is_cancelled.then(regardless));
    let mut timer = Box::pin(context.timer(pause(tick)));
    select! {
        _ = context.wait_condition_with_options(has_news, options.build()) => {}
        _ = timer.as_mut().fuse() => return,
    };
    temporalio_sdk::CancellableFuture::cancel(&*timer);
}
