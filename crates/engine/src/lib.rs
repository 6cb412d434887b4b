//! Locks a plan and drives its trials.
