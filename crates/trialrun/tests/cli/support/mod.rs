mod engine;
pub mod markdown;
mod project;
pub mod server;
mod task;
mod testbed;

pub use engine::Engine;
pub use project::{Project, Ran};
pub use task::{TaskFolder, grade};
pub use testbed::{DEBIAN, User, needs, testbed};
