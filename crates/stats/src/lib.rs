//! Intervals for scores and rates.
