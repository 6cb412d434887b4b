//! A model server whose answers come from a closure, for tests and benchmarks.
//!
//! It speaks Chat Completions, Responses, Messages and Gemini, streamed or not. It shares no code
//! with the gateway, so that each checks the other.

mod answer;
mod render;
mod request;
mod server;

pub use answer::{Answer, Tokens};
pub use request::{Protocol, Request};
pub use server::{Ledger, Server};
