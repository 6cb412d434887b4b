//! The model gateway and the egress proxy: a sandbox's only two ways out.
//!
//! The API is blocking. The runtime behind it, the TLS roots and the prices are loaded on first
//! need, so a run that calls no model pays for none of them.

mod address;
mod answer;
mod blot;
mod bridge;
mod budget;
mod caller;
mod conversation;
mod delta;
mod desk;
mod egress;
mod front;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod gateway;
mod history;
mod listen;
mod net;
mod price;
mod protocol;
mod reach;
mod record;
mod relay;
mod replay;
mod request;
mod route;
mod session;
mod stray;
mod switchboard;
mod trajectory;
mod trouble;
mod upstream;
mod usage;
mod waits;

pub use address::Policy;
pub use answer::{Reply, ToolCall};
pub use blot::Blot;
pub use bridge::Bridge;
pub use budget::{Budget, Exceeded};
pub use caller::{Aside, Caller};
pub use conversation::{Conversation, Tool};
pub use desk::Desk;
pub use egress::Egress;
pub use gateway::{Config, Gateway, Lookup};
pub use price::Price;
pub use protocol::{Action, Endpoint, Protocol};
pub use record::{Call, Try, recorded_calls, recording_blobs};
pub use route::{Provider, RouteConfig, is_provider_key, providers};
pub use session::{CallError, Metered, Session, Terms};
pub use switchboard::{Inquiry, Switchboard};
pub use trajectory::{recorded_trajectory, trajectory};
use trialrun_plumbing::{list, lock};

/// A JSON string's text; empty for anything else.
fn string(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Outside text, made short enough for a message and safe for a terminal.
fn excerpt(text: &str, limit: usize) -> String {
    let mut kept: String =
        text.chars().take(limit).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if text.chars().nth(limit).is_some() {
        kept.push_str("...");
    }
    kept
}
