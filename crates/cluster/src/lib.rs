//! The same trials, as Temporal activities on many machines.
//!
//! ```text
//! submit ── order, tasks, images ──▶ bucket ◀── accounts, tallies ── worker::trial (one activity)
//!    │  ◀── pages of outcomes ──────   ▲                                   ▲
//!    ▼                           worker::steer                             │
//! flow::Run ── deals jobs to ──▶ flow::Batch ── schedules ─────────────────┘
//!    ▲──────────── outcomes ─────────┘
//! ```
//!
//! A trial may be run more than once. The account that counts is the one whose outcome Temporal
//! accepted, and only the submitter writes to the ledger.

// Temporal's macros name this crate so.
extern crate futures_util as futures;

mod bucket;
mod bundle;
mod flow;
mod layout;
mod link;
mod submit;
mod tallies;
mod worker;

pub use link::Target;
pub use submit::Submitter;
pub use worker::{Log, work};

/// Nothing that is kept under these locks is left half done by a panic.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
