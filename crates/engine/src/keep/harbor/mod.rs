//! Harbor's job folders, in and out.

mod export;
mod import;
mod tasks;

pub use export::export_job;
pub use import::{JobOptions, import_job};
