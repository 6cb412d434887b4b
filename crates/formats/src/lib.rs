//! Readers for task and agent folders.
