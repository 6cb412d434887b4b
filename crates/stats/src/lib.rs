//! Intervals, paired tests, sequential stopping and planning, on plain numbers.
//!
//! The task is the unit: average a task's attempts before calling anything here.
//! `docs/statistics.md` gives the methods and how well they hold.

mod describe;
mod interval;
mod kappa;
mod multiple;
mod numeric;
mod paired;
mod planning;
mod random;
mod sample;
mod sequential;
#[cfg(test)]
mod simulation;

pub use describe::{TaskProgress, coverage_bounds, pareto_frontier, pass_all_k, pass_at_k};
pub use interval::{mean_interval, rate_interval};
pub use kappa::kappa;
pub use multiple::{alpha_for_look, holm, rank_intervals};
pub use paired::{Decision, Paired, paired};
pub use planning::{
    Remedy, TaskAttempts, VarianceSplit, detectable_difference, remedy, split_variance,
};
pub use random::{scramble, shuffle};
pub use sample::{Estimate, Observation};
pub use sequential::Sequential;

/// The error rate behind every "95%".
pub const ALPHA: f64 = 0.05;
