//! Drives the real binary, in real sandboxes. Only models are scripted.

mod agents;
mod basics;
mod check;
mod compare;
mod datasets;
mod images;
mod integrity;
mod registry;
mod runs;
mod sandbox;
mod support;
