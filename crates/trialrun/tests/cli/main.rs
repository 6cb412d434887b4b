//! Drives the real binary, in real sandboxes. Only models are scripted.

mod agent_bench;
mod a3s;
mod agents;
mod basics;
mod builds;
mod cae;
mod check;
mod compare;
mod conformance;
mod convert;
mod datasets;
mod from_git;
mod harbor;
mod harbor_jobs;
mod images;
mod integrity;
mod limits;
mod network;
mod phases;
mod plain;
mod registry;
mod runs;
mod sandbox;
mod services;
mod steps;
mod support;
