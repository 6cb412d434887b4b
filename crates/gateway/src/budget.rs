//! Caps on what is spent.
//!
//! A call's cost is known only afterwards. So a call in flight holds an estimate, and another
//! starts only while what is spent and held stays under the cap. Far from the cap nothing waits;
//! near it, calls go one at a time.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::lock;

/// Per trial, over all its tries.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    /// Input, cached or not, plus output.
    pub max_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
    pub max_calls: Option<u64>,
}

/// Whose budget refused a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exceeded {
    Trial,
    Run,
}

/// An amount of tokens, dollars or calls.
pub(crate) struct Purse {
    cap: f64,
    state: Mutex<State>,
    released: Notify,
}

#[derive(Default)]
struct State {
    spent: f64,
    held: f64,
    holders: usize,
    dearest: f64,
}

/// A call's claim on a purse.
pub(crate) struct Hold {
    purse: Arc<Purse>,
    amount: f64,
}

impl Purse {
    pub fn new(cap: Option<f64>, spent: f64) -> Arc<Self> {
        // Ten calls of 0.1 must use up 1.0, though their sum in floating point falls short.
        let cap = cap.map_or(f64::INFINITY, |cap| cap * (1.0 - 1e-12));
        let state = Mutex::new(State { spent, ..State::default() });
        Arc::new(Self { cap, state, released: Notify::new() })
    }

    pub fn spent(&self) -> f64 {
        lock(&self.state).spent
    }

    pub fn add(&self, amount: f64) {
        lock(&self.state).spent += amount;
        self.released.notify_waiters();
    }

    pub fn is_empty(&self) -> bool {
        self.spent() >= self.cap
    }

    /// A hold, if there is room for one now.
    pub fn try_hold(self: &Arc<Self>, estimate: f64) -> Option<Hold> {
        let mut state = lock(&self.state);
        (state.spent + state.held < self.cap).then(|| {
            let amount = estimate.max(state.dearest);
            state.held += amount;
            state.holders += 1;
            Hold { purse: self.clone(), amount }
        })
    }

    /// Waits for room. `None` means that the purse is empty.
    pub async fn hold(self: &Arc<Self>, estimate: f64) -> Option<Hold> {
        loop {
            let released = self.released.notified();
            match self.try_hold(estimate) {
                None if !self.is_empty() => released.await,
                hold => return hold,
            }
        }
    }
}

impl Hold {
    pub fn settle(self, amount: f64) {
        let mut state = lock(&self.purse.state);
        state.spent += amount;
        state.dearest = state.dearest.max(amount);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = lock(&self.purse.state);
        state.holders -= 1;
        state.held = if state.holders == 0 { 0.0 } else { state.held - self.amount };
        self.purse.released.notify_waiters();
    }
}
