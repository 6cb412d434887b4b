//! Built-in tasks and other content, embedded as data files.
