use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Digest, Judge, Offer, Recipe};

/// Environment variables. A value that is wholly `${NAME}` or `${NAME:-default}` asks for a host
/// variable; it stays in that form here, so that no secret is stored.
pub type Env = BTreeMap<String, String>;

/// The name and the default, if `value` asks for a host variable.
pub fn asked_variable(value: &str) -> Option<(&str, Option<&str>)> {
    let inside = value.strip_prefix("${")?.strip_suffix('}')?;
    let (name, default) = inside.split_once(":-").map_or((inside, None), |it| (it.0, Some(it.1)));
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (is_name && !name.is_empty()).then_some((name, default))
}

/// A task, whatever format it was read from. Its files are blobs, so it cannot change once read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub name: String,
    /// What reads it again: an absolute path, or `builtin:SET/NAME`.
    pub source: String,
    pub metadata: serde_json::Map<String, serde_json::Value>,
    pub instruction: String,
    pub environment: Environment,
    pub agent_timeout_sec: Option<f64>,
    pub agent_user: Option<String>,
    /// The agent is to leave services running, so detached processes outlive its deadline.
    pub services: bool,
    #[serde(default)]
    pub offer: Offer,
    pub judge: Judge,
    pub solution: Option<Solution>,
}

impl Task {
    pub fn is_held_out(&self) -> bool {
        self.metadata.get("visibility").is_some_and(|it| it == "holdout")
    }

    /// Covers all that an agent can see or feel. Fixing a judge leaves it the same.
    pub fn digest(&self) -> Digest {
        Digest::of_value(&(
            &self.instruction,
            self.environment.image.digest(),
            (&self.environment.workdir, &self.environment.env),
            (self.environment.network, self.environment.limits),
            (self.agent_timeout_sec, &self.agent_user, self.services),
            &self.offer,
        ))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    pub image: Recipe,
    pub build_timeout_sec: f64,
    /// Absolute. The image's own when absent.
    pub workdir: Option<String>,
    pub env: Env,
    pub network: Network,
    pub limits: Limits,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    None,
    Public,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub cpus: Option<f64>,
    pub memory_mb: Option<u64>,
    pub storage_mb: Option<u64>,
}

/// The reference solution, which `oracle` runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Solution {
    /// The folder that appears at `/solution`.
    pub files: Digest,
    /// `solve.sh` or `solve.py`.
    pub entry: String,
    pub env: Env,
}
