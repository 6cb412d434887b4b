//! The built-in agents for material that is larger than a model's context: `rlm`, in which the model
//! works through a Python REPL, and `lambda-rlm`, a fixed pipeline for reports.

mod driver;
mod extract;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod pipeline;
mod policy;
mod repl;
mod report;
mod services;
mod sources;

pub use driver::Driver;
pub use pipeline::Pipeline;
pub use policy::check_settings;
