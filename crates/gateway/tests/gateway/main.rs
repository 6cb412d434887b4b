//! The gateway as an agent and the engine see it, in front of the scripted model server.

mod access;
mod budgets;
mod metering;
mod network;
mod recording;
mod rig;
mod troubles;
