//! Figures and untrusted text, as every face writes them. Nothing here prints or lays out.

pub mod comparison;
mod figures;
pub mod plan;
pub mod report;
pub mod results;
pub mod review;
pub mod task;
pub mod traces;
pub mod trial;
mod untrusted;

pub use figures::{
    cost, count, dollars, if_any, interval, percent, score, signed, some_of, tokens, tokens_as,
    word,
};
pub use untrusted::{harmless, markdown_literal, one_line, problem};
