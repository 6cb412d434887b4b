//! Launches agents in a sandbox.
