//! The workflow of some jobs: one activity for each, with their outcomes reported as they come.

use std::task::Poll;
use std::time::Duration;

use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, SignalWorkflowOptions,
    WorkflowContext, WorkflowResult,
};

use super::dealer::{BatchInput, Report};
use super::{FOR_EVER, Run, again_and_again, pause, regardless, trial_queue};
use crate::layout::{End, Outcome};
use crate::worker::TrialActivity;

const MAX_FAILURE_CHARS: usize = 200;

#[workflow]
#[derive(Default)]
pub struct Batch;

#[workflow_methods]
impl Batch {
    #[run(name = "trialrun.Batch")]
    pub async fn run(
        context: &mut WorkflowContext<Self>,
        input: (String, BatchInput),
    ) -> WorkflowResult<()> {
        let (run, batch) = (context.external_workflow(input.0, None), input.1);
        let schedule = |job: u32| {
            let options = ActivityOptions::with_start_to_close_timeout(FOR_EVER)
                .task_queue(trial_queue(context.task_queue()))
                .heartbeat_timeout(Duration::from_secs(batch.patience_sec.into()))
                .retry_policy(again_and_again())
                .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
                .build();
            (
                job,
                Box::pin(context.execute_activity(
                    TrialActivity::trial,
                    (batch.order, job),
                    options,
                )),
            )
        };
        let (mut out, mut number) = (Vec::from_iter(batch.jobs.clone().map(schedule)), 0);
        while !out.is_empty() {
            let (mut outcomes, mut timer) = (Vec::new(), None);
            std::future::poll_fn(|waker| {
                out.retain_mut(|(job, activity)| {
                    let Poll::Ready(end) = activity.as_mut().poll(waker) else { return true };
                    let is_cancelled = context.cancellation_token().is_cancelled();
                    let end = end.unwrap_or_else(|error| without_answer(error, is_cancelled));
                    outcomes.push(Outcome { job: *job, end });
                    false
                });
                let gathering = Duration::from_millis(batch.gathering_ms.into());
                let start = || Box::pin(context.timer(pause(gathering)));
                match (out.is_empty(), outcomes.is_empty()) {
                    (true, _) => Poll::Ready(()),
                    (_, true) => Poll::Pending,
                    _ => timer.get_or_insert_with(start).as_mut().poll(waker).map(drop),
                }
            })
            .await;
            let report = Report { batch: batch.jobs.start, number, outcomes };
            let options = SignalWorkflowOptions::builder().cancellation_token(regardless()).build();
            // If the run's workflow is gone, what is still queued goes with this one.
            if run.signal(Run::report, report, options).await.is_err() {
                break;
            }
            number += 1;
        }
        Ok(())
    }
}

/// Once the run is cancelled, Temporal no longer tries again, so a lost worker shows as a failure.
fn without_answer(error: ActivityExecutionError, is_cancelled: bool) -> End {
    let why = match &error {
        _ if is_cancelled => return End::Skipped { is_broke: false, is_untouched: false },
        ActivityExecutionError::Failed(failed) => failed.failure().cause.as_ref(),
        _ => None,
    };
    let why = why.map_or_else(|| error.to_string(), |it| it.message.clone());
    End::Failed(why.chars().take(MAX_FAILURE_CHARS).collect())
}
