//! A worker asks for one trial at a time, and only while it has room for one like the last.
//! So at most one ever waits in it that another worker could have run.

use std::sync::Mutex;

use temporalio_sdk_core::{
    ActivitySlotKind, SlotMarkUsedContext, SlotReleaseContext, SlotReservationContext,
    SlotSupplier, SlotSupplierPermit,
};
use tokio::sync::Notify;
use trialrun_engine::remote::Need;

use super::Shop;
use crate::lock;

#[derive(Default)]
pub struct Door {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    tickets: u64,
    /// The newest ticket's trial is asked for, or has come and has no seat yet.
    is_taken: bool,
    last_need: Need,
}

/// A trial that has come. The next is asked for once this is dropped.
pub struct Arrival<'a> {
    door: &'a Door,
    pub need: Need,
}

impl Door {
    pub fn arrival(&self) -> Arrival<'_> {
        Arrival { door: self, need: lock(&self.state).last_need }
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.door.state);
        (state.is_taken, state.last_need) = (false, self.need);
        self.door.changed.notify_waiters();
    }
}

#[async_trait::async_trait]
impl SlotSupplier for Shop {
    type SlotKind = ActivitySlotKind;

    async fn reserve_slot(&self, _: &dyn SlotReservationContext) -> SlotSupplierPermit {
        loop {
            let changed = self.door.changed.notified();
            {
                let mut state = lock(&self.door.state);
                if !state.is_taken && self.host.has_room(state.last_need) {
                    (state.is_taken, state.tickets) = (true, state.tickets + 1);
                    return SlotSupplierPermit::with_user_data(state.tickets);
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
        let mut state = lock(&self.door.state);
        state.is_taken &= slot.permit().user_data() != Some(&state.tickets);
        self.door.changed.notify_waiters();
    }
}
