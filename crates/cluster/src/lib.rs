//! The same trials, as Temporal activities on many machines.
