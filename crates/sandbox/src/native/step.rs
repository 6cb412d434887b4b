//! What a build asks of the zygote, beyond what a trial does.

use std::ffi::OsString;
use std::io::Read;

use serde::{Deserialize, Serialize};
use trialrun_core::Digest;

use crate::sources::Packing;

/// What sets the sandbox of a build step apart.
pub struct BuildStep {
    pub key: Digest,
    pub mounts: Vec<Mount>,
    /// An archive for each mount that is filled, in their order.
    pub streams: Vec<Box<dyn Read + Send>>,
}

/// There for one `RUN`, and no part of its layer.
#[derive(Serialize, Deserialize)]
pub struct Mount {
    pub at: OsString,
    pub read_only: bool,
    pub backing: Backing,
}

#[derive(Serialize, Deserialize)]
pub enum Backing {
    /// Filled, and thrown away after the step.
    Files,
    /// Filled, and never on disk.
    Secret,
    /// Empty, with room for this many bytes.
    Memory(u64),
    /// A folder beside the layers, which outlasts the step.
    Cache(Digest, Access),
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Access {
    pub owner: (u32, u32),
    pub mode: u32,
}

/// A question for the process that holds the files that `COPY` reads.
#[derive(Serialize, Deserialize)]
pub enum Question {
    /// Answered with the matches of one source, which may hold wildcards.
    Find(String),
    /// Answered with a digest of the archive, which leaves file times out.
    Digest(Packing),
    /// Answered with a stream of the archive.
    Pack(Packing),
}
