//! Runs a trial again against its recorded answers.
