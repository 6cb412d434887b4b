//! Makes calculation tasks from templates. Nothing here runs a program: see [`Runner`].
//!
//! ```text
//! find, read   folders            -> Template
//! suite        what was asked for -> Orders
//! draw         an Order           -> Instances, from the seed's share of a `space`
//! task, text   an Instance        -> the files of a task, which `write` puts on disk
//! aec          what differs for aec-bench's templates and suites
//! ```
//!
//! The same inputs give the same bytes on any machine, so all mathematics comes from `libm`.

mod aec;
pub mod builtin;
mod check;
mod draw;
mod find;
mod formula;
mod number;
mod program;
mod random;
mod read;
mod solve;
mod space;
mod suite;
mod task;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod write;

pub use check::{Spread, Survey, check};
pub use draw::{Instance, Order, draw};
pub use find::{built_in, catalogue, entries, is_template, load, load_each};
#[cfg(feature = "fuzzing")]
pub use formula::sample::run as run_formula;
pub use program::{NoPrograms, Runner};
pub use suite::{Plan, Suite};
pub use template::{Program, Template};
pub use write::write;
