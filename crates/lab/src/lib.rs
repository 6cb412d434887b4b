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
pub use lab::Lab;
