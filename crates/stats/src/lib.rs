//! Intervals, paired tests, sequential stopping and planning, on plain numbers.
//!
//! The task is the unit: average a task's attempts before calling anything here.
//! `docs/statistics.md` gives the methods and how well they hold.

mod interval;
mod numeric;
mod sample;

pub use interval::{mean_interval, rate_interval};
pub use sample::{Estimate, Observation};

/// The error rate behind every "95%".
pub const ALPHA: f64 = 0.05;
