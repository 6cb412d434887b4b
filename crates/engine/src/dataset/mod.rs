//! Named, frozen lists of tasks.
