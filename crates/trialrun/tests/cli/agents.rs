//! Real agents, built-in ones, variants and replay.

mod builtin;
mod mcp;
mod metering;
mod real;
mod replay;
mod rig;
mod trajectories;
mod variants;
