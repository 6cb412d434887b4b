//! Whether a task is fit to measure with.
