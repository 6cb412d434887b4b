//! The workflows. They are replayed from their history, so they do no I/O and read no clock.

mod batch;
mod dealer;
mod run;

use std::time::Duration;

use temporalio_common::RetryPolicy;
use temporalio_sdk::{TimerOptions, WorkflowCancellationToken};

pub use batch::Batch;
pub use dealer::Dealer;
pub use run::Run;

/// An activity is given up for its silence, never for its length.
const FOR_EVER: Duration = Duration::from_secs(365 * 24 * 3600);

/// Apart from the workflows' own, so that steering never waits behind trials.
pub fn trial_queue(queue: &str) -> String {
    format!("{queue}-trials")
}

/// An activity itself knows when to give up.
fn again_and_again() -> RetryPolicy {
    RetryPolicy::builder().maximum_interval(Duration::from_secs(5)).build()
}

/// For what must go on after the run is cancelled.
fn regardless() -> WorkflowCancellationToken {
    WorkflowCancellationToken::new()
}

fn pause(duration: Duration) -> TimerOptions {
    let mut options = TimerOptions::from(duration);
    options.cancellation_token = Some(regardless());
    options
}
