//! Finds out why an agent fails, and improves it with proof.

mod capture;
mod clip;
mod edits;
pub mod improve;
mod lab;
pub mod recipe;
mod records;
pub mod search;
pub mod traces;

pub use capture::Captured;
#[cfg(feature = "fuzzing")]
pub use edits::{Editable, Edits};
pub use lab::Lab;
