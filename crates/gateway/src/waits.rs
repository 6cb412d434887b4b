//! The time that a session's calls lose to the provider, which is not the agent's to pay.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;

#[derive(Default)]
pub(crate) struct Waits(Mutex<Vec<Span>>);

struct Span {
    call: u32,
    start: Instant,
    end: Option<Instant>,
}

/// A wait that lasts until this is dropped.
pub(crate) struct Waiting<'a> {
    waits: &'a Waits,
    call: u32,
}

impl Waits {
    pub fn begin(&self, call: u32, start: Instant) -> Waiting<'_> {
        let mut spans = lock(&self.0);
        let place = spans.partition_point(|span| span.start <= start);
        spans.insert(place, Span { call, start, end: None });
        Waiting { waits: self, call }
    }

    /// Takes back the waits of a call that turned out to have caused its own errors.
    pub fn forfeit(&self, call: u32) {
        lock(&self.0).retain(|span| span.call != call);
    }

    /// Overlapping waits count once, and those under way count up to now.
    pub fn total(&self) -> Duration {
        let spans = lock(&self.0);
        let now = Instant::now();
        let mut covered = None;
        let lengths = spans.iter().map(|span| {
            let start = covered.map_or(span.start, |covered| span.start.max(covered));
            let end = span.end.unwrap_or(now).max(start);
            covered = Some(end);
            end - start
        });
        lengths.sum()
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        for span in lock(&self.waits.0).iter_mut().filter(|span| span.call == self.call) {
            span.end.get_or_insert_with(Instant::now);
        }
    }
}
