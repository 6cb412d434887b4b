//! Readers for task and agent folders.
//!
//! Reading packs every file that a trial needs into blobs, so what is read cannot change later.

mod agent;
mod aid;
mod checks;
mod collect;
mod compose;
mod dockerfile;
pub mod document;
mod environment;
pub mod experiment;
mod folder;
mod foreign;
mod geometry;
mod globs;
pub mod harbor_job;
mod ignore_file;
mod image;
mod judge;
mod keys;
mod network;
mod offer;
mod pack;
mod printed;
mod report;
pub mod samples;
mod search;
pub mod skill;
mod steps;
mod task;
mod text;
mod visibility;
mod world;
mod write;

pub use agent::{builtin_agent, choices, load_agent, load_embedded_agent};
pub use foreign::aec::Bundle;
pub use foreign::load_agent_with_model;
pub use pack::{holds_keys, stays_inside};
pub use report::Report;
pub use search::{Loaded, load_each, load_tasks, named_folders, read_in_parallel, source_exists};
pub use task::load_embedded_task;
pub use text::{decode, nearest, read_text, read_text_up_to, refuse_special};
pub use write::{Written, write_task};
