//! What runs in an environment beside the agent.

use serde::{Deserialize, Serialize};

use crate::Environment;

/// The service in which the agent works.
pub const MAIN: &str = "main";

/// How one container starts, and whom it can reach. The default runs what its image says.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Service {
    /// Further names by which others reach it.
    pub aliases: Vec<String>,
    /// Two services reach each other if they have one of these in common.
    pub networks: Vec<String>,
    /// Takes the place of the image's, and drops the image's command.
    pub entrypoint: Option<Vec<String>>,
    /// When absent, a sidecar has its image's and [`MAIN`] has one that only sleeps.
    pub command: Option<Vec<String>>,
    pub user: Option<String>,
    /// Takes the place of the image's. One with no `argv` turns that off.
    pub health: Option<Health>,
    /// The services that start before it.
    pub after: Vec<String>,
    /// Another service waits for it to exit with 0.
    pub runs_once: bool,
    /// Its program's input never ends.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub open_input: bool,
    pub volumes: Vec<Volume>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sidecar {
    pub name: String,
    /// With no sidecars of its own. Unless its network is none, it has that of [`MAIN`].
    pub environment: Environment,
}

/// A folder that all services which name it have in common.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Volume {
    pub name: String,
    pub at: String,
    pub read_only: bool,
}

impl Volume {
    /// The name for a folder that Compose would mount from the host. Digests cover its form.
    pub fn name_for_bound(folder: impl std::fmt::Display) -> String {
        format!("-{folder}")
    }

    /// What [`Volume::name_for_bound`] was given, if this is such a folder. No image fills it.
    pub fn bound(&self) -> Option<&str> {
        self.name.strip_prefix('-')
    }
}

/// Passes at the command's first exit with 0, and fails after `retries` failures past the start
/// period.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub argv: Vec<String>,
    pub interval_sec: f64,
    pub timeout_sec: f64,
    pub start_period_sec: f64,
    pub retries: u32,
}

/// What is done and kept once the agent has ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Collect {
    pub hooks: Vec<Hook>,
    pub artifacts: Vec<Artifact>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    pub service: String,
    pub command: String,
    pub user: Option<String>,
    pub timeout_sec: f64,
}

/// The globs are as in [`Separate`](crate::Separate).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    pub service: String,
    pub include: String,
    pub exclude: Vec<String>,
}
