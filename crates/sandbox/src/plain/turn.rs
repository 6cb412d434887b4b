//! All trials share the machine's ports, so those that run servers take turns. Else one trial's
//! judge could be answered by another's server.

use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::{self, ThreadId};

/// The thread whose turn it is, once for each of its sandboxes.
static HOLDERS: Mutex<Vec<ThreadId>> = Mutex::new(Vec::new());
static FREED: Condvar = Condvar::new();

pub struct Turn(());

impl Turn {
    /// A trial has one thread, on which it may start further sandboxes.
    pub fn wait() -> Self {
        let (own, holders) = (thread::current().id(), HOLDERS.lock());
        let holders = holders.unwrap_or_else(PoisonError::into_inner);
        let free = FREED.wait_while(holders, |it| it.first().is_some_and(|it| *it != own));
        free.unwrap_or_else(PoisonError::into_inner).push(own);
        Self(())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        HOLDERS.lock().unwrap_or_else(PoisonError::into_inner).pop();
        FREED.notify_all();
    }
}
