//! Drives the real binary, in real sandboxes. Only models are scripted.

mod agents;
mod basics;
mod check;
mod compare;
mod datasets;
mod images;
mod integrity;
mod runs;
mod sandbox;
mod support;
