//! Images, and sandboxes that run commands on them. Nothing here knows of tasks or scores.

// Some of what is shared serves only the native provider.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod alias;
mod choose;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod hierarchy;
mod image;
#[cfg_attr(not(target_os = "linux"), path = "no_native.rs")]
mod native;
mod oci;
mod plain;
mod provider;
mod sources;
mod tree;
mod web;

pub use alias::{has_own_alias, resolve_alias};
pub use choose::{AUTO, Chosen, Options, PROCESS, check_provider, open};
pub use hierarchy::free_memory_mb;
pub use image::{Image, Site};
pub use native::Native;
pub use oci::package::pull_package;
pub use provider::*;
pub use tree::{list_changes, place_changes};
pub use web::download;

/// Call it first in `main`. It never returns in a process that was started to serve a sandbox.
pub fn serve_if_asked() {
    native::serve_if_asked();
    plain::ask_if_asked();
}

/// The built-in image made of this machine's own system folders.
pub const HOST_IMAGE: &str = "host";

/// Where the judge finds its files.
pub const TESTS: &str = "/tests";

/// The one word with which a grader runs submitted code on the agent's side.
pub const UNTRUSTED: &str = "/dev/trialrun/bin/untrusted";

/// A folder that [`Content::File`] can be put in without showing in the root folder.
pub const TASK_FOLDER: &str = "/dev/task";

/// Where an agent's installed program appears.
pub const INSTALL_FOLDER: &str = "/opt/trialrun-agent";

/// Where programs look for the certificates to trust.
const CERTIFICATE_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
];

/// Where the judge writes its verdict.
pub const VERDICTS: &str = "/logs/verifier";
