//! A worker asks for one trial at a time, and only while it has room for one like the last.
//! So at most one ever waits in it that another worker could have run.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use temporalio_sdk_core::{
    ActivitySlotKind, SlotMarkUsedContext, SlotReleaseContext, SlotReservationContext,
    SlotSupplier, SlotSupplierPermit,
};
use tokio::sync::Notify;
use trialrun_engine::remote::Need;

use super::WorkerState;
use crate::lock;

const FIRST_REST: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Intake {
    polling: Mutex<Polling>,
    changed: Notify,
}

#[derive(Default)]
struct Polling {
    tickets: u64,
    /// The newest ticket's trial is asked for, or has come and has no seat yet.
    is_taken: bool,
    last_need: Need,
    /// How many trials in a row have failed here for what may be this worker's own trouble.
    failures: u32,
    rests_until: Option<Instant>,
}

/// A trial that has come. The next is asked for once this is dropped.
pub struct Arrival<'a> {
    intake: &'a Intake,
    pub need: Need,
}

impl Intake {
    pub fn arrival(&self) -> Arrival<'_> {
        Arrival { intake: self, need: lock(&self.polling).last_need }
    }

    /// A failure takes no time, so a sick worker would otherwise empty the queue.
    pub fn rest(&self, at_most: Duration) {
        let mut polling = lock(&self.polling);
        let rest = FIRST_REST * 2u32.pow(polling.failures.min(16));
        polling.failures += 1;
        polling.rests_until = Some(Instant::now() + rest.min(at_most));
    }

    pub fn recover(&self) {
        lock(&self.polling).failures = 0;
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        let mut polling = lock(&self.intake.polling);
        (polling.is_taken, polling.last_need) = (false, self.need);
        self.intake.changed.notify_waiters();
    }
}

#[async_trait::async_trait]
impl SlotSupplier for WorkerState {
    type SlotKind = ActivitySlotKind;

    async fn reserve_slot(&self, _: &dyn SlotReservationContext) -> SlotSupplierPermit {
        loop {
            let rests_until = lock(&self.intake.polling).rests_until.take();
            if let Some(end) = rests_until {
                tokio::time::sleep_until(end.into()).await;
                continue;
            }
            let changed = self.intake.changed.notified();
            {
                let mut polling = lock(&self.intake.polling);
                if !polling.is_taken && self.host.has_room(polling.last_need) {
                    (polling.is_taken, polling.tickets) = (true, polling.tickets + 1);
                    return SlotSupplierPermit::with_user_data(polling.tickets);
                }
            }
            changed.await;
        }
    }

    fn try_reserve_slot(&self, _: &dyn SlotReservationContext) -> Option<SlotSupplierPermit> {
        None
    }

    fn mark_slot_used(&self, _: &dyn SlotMarkUsedContext<SlotKind = ActivitySlotKind>) {}

    fn release_slot(&self, slot: &dyn SlotReleaseContext<SlotKind = ActivitySlotKind>) {
        let mut polling = lock(&self.intake.polling);
        polling.is_taken &= slot.permit().user_data() != Some(&polling.tickets);
        self.intake.changed.notify_waiters();
    }
}
