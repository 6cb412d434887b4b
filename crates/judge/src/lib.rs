//! Turns what a trial left behind into a verdict.
