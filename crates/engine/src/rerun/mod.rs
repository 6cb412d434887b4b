//! Runs that rest on an earlier one: resumed, extended or locked.
