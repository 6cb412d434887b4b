//! Prime Intellect's tools: an environment for them, their evaluations of it, and their samples.

mod evaluate;
mod package;
mod samples;

pub use evaluate::{Evaluation, PRIVATE_VARIABLE, fetch_samples, start_hosted};
pub use package::{Kind, Package, Packing, Split, SplitBy};
pub use samples::import_samples;
