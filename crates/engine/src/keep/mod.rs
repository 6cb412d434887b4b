//! Looks after what a store holds: moves runs in and out, stops them, and frees space.

pub(crate) mod archive;
mod cancel;
mod gc;
pub(crate) mod harbor;
pub(crate) mod inspect;
pub(crate) mod portable;
pub(crate) mod references;
pub(crate) mod reported;
mod run_document;
mod run_export;
mod run_import;
pub(crate) mod task_file;
mod trajectory;

pub use cancel::cancel;
pub use gc::{Collected, gc};
pub use harbor::{JobOptions, export_job, import_job};
pub use run_export::export_run;
pub use run_import::{Imported, IncomingRun, check_imported_agents};
pub use trajectory::trajectory;
