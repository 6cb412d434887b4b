//! Images, and sandboxes that run commands on them. Nothing here knows of tasks or scores.

mod alias;
mod hierarchy;
mod image;
mod native;
mod oci;
mod provider;
mod tree;

pub use alias::resolve_alias;
pub use hierarchy::free_memory_mb;
pub use image::{Image, Site};
pub use native::{Native, Options, serve_if_asked};
pub use provider::*;
pub use tree::list_changes;

/// The built-in image made of this machine's own system folders.
pub const HOST_IMAGE: &str = "host";

/// Where the judge finds its files.
pub const TESTS: &str = "/tests";

/// The one word with which a grader runs submitted code on the agent's side.
pub const UNTRUSTED: &str = "/dev/trialrun/bin/untrusted";

/// A folder that [`Content::File`] can be put in without showing in the root folder.
pub const TASK_FOLDER: &str = "/dev/task";

/// Where the judge writes its verdict.
pub const VERDICTS: &str = "/logs/verifier";
