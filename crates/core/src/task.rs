use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::world::{Scenario, Simulation};
use crate::{Collect, Digest, Health, Judge, Offer, Phases, Recipe, Service, Sidecar};

/// Environment variables. A value that is wholly `${NAME}` or `${NAME:-default}` asks for a host
/// variable; it stays in that form here, so that no secret is stored.
pub type Env = BTreeMap<String, String>;

pub const REVIEW: &str = "review";

/// The hint for a task that has no reference solution.
pub const ADD_SOLUTION: &str =
    "add solution/solve.sh or solve.py; CAE has ref/, and other formats need `trialrun convert`";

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
    /// Takes the place of the environment's while the agent acts.
    pub agent_network: Option<Network>,
    /// The agent is to leave services running, so detached processes outlive its deadline.
    pub services: bool,
    #[serde(default)]
    pub offer: Offer,
    #[serde(default)]
    pub collect: Collect,
    pub judge: Judge,
    pub solution: Option<Solution>,
    /// With phases, the instruction and the solution above are the first one's.
    #[serde(default)]
    pub phases: Phases,
    /// One for each further phase, if the task has a solution.
    #[serde(default)]
    pub later_solutions: Vec<Solution>,
    /// What the agent operates, if it is to operate something.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub world: Option<Box<Scenario>>,
}

impl Task {
    /// With no limit, solution or phases.
    pub fn new(name: String, instruction: String, environment: Environment, judge: Judge) -> Self {
        Self {
            name,
            source: String::new(),
            metadata: serde_json::Map::new(),
            instruction,
            environment,
            agent_timeout_sec: None,
            agent_user: None,
            agent_network: None,
            services: false,
            offer: Offer::default(),
            collect: Collect::default(),
            judge,
            solution: None,
            phases: Phases::default(),
            later_solutions: Vec::new(),
            world: None,
        }
    }

    pub fn is_held_out(&self) -> bool {
        self.metadata.get("visibility").is_some_and(|it| it == "holdout")
    }

    pub fn hold_out(&mut self) {
        self.metadata.insert("visibility".into(), "holdout".into());
    }

    /// Its score is an opinion, which is never pooled with those of tasks that are checked.
    pub fn is_review_only(&self) -> bool {
        self.metadata.get("review_only").is_some_and(|it| it == true)
    }

    /// A model is to give its opinion beside the score, as the metric [`REVIEW`].
    pub fn wants_review(&self) -> bool {
        self.metadata.get(REVIEW).is_some_and(|it| it == true)
    }

    /// Its own cap on what one trial may spend.
    pub fn max_cost_usd(&self) -> Option<f64> {
        self.metadata.get("max_cost_usd")?.as_f64()
    }

    /// Covers all that an agent can see or feel. Fixing a judge leaves it the same.
    pub fn digest(&self) -> Digest {
        let digest = Digest::of_value(&(
            &self.instruction,
            self.environment.digest(),
            (self.agent_timeout_sec, &self.agent_user, self.services),
            (&self.agent_network, &self.offer, &self.collect, &self.phases),
        ));
        self.world.as_ref().map_or(digest, |world| Digest::of_value(&(digest, world)))
    }

    /// Whether `oracle` has something to run. A built-in world brings its own controller.
    pub fn has_reference(&self) -> bool {
        self.solution.is_some()
            || self.world.iter().any(|it| matches!(it.simulation, Simulation::Builtin { .. }))
    }

    pub fn agent_network(&self) -> &Network {
        self.agent_network.as_ref().unwrap_or(&self.environment.network)
    }

    pub fn judge_network(&self) -> &Network {
        let separate = self.judge.separate.as_ref().map(|it| &it.environment);
        self.judge.network.as_ref().unwrap_or(&separate.unwrap_or(&self.environment).network)
    }

    /// The agent's and the separate judges', each followed by its sidecars'.
    pub fn environments(&self) -> impl Iterator<Item = &Environment> {
        let separate = self.judges().flat_map(|it| &it.separate).map(|it| &it.environment);
        [&self.environment].into_iter().chain(separate).flat_map(Environment::with_sidecars)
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
    #[serde(default)]
    pub service: Service,
    /// Must pass before the agent begins.
    pub ready: Option<Health>,
    #[serde(default)]
    pub sidecars: Vec<Sidecar>,
}

impl Environment {
    /// With Harbor's defaults.
    pub fn on(image: Recipe) -> Self {
        let (workdir, env, limits, service, ready, sidecars) = Default::default();
        let (build_timeout_sec, network) = (600.0, Network::Public);
        Self { image, build_timeout_sec, workdir, env, network, limits, service, ready, sidecars }
    }

    pub fn with_sidecars(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.sidecars.iter().map(|it| &it.environment))
    }

    /// The same wherever on disk it was read from.
    pub fn digest(&self) -> Digest {
        let sidecars: Vec<_> =
            self.sidecars.iter().map(|it| (&it.name, it.environment.digest())).collect();
        Digest::of_value(&(
            (self.image.digest(), &self.workdir, &self.env),
            (&self.network, self.limits, &self.service, &self.ready, sidecars),
        ))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    None,
    /// Names, `*.suffix` patterns, addresses and CIDR ranges.
    Allowlist(Vec<String>),
    Public,
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Allowlist(hosts) => write!(f, "only {}", hosts.join(", ")),
            Self::Public => f.write_str("public"),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub cpus: Option<f64>,
    pub memory_mb: Option<u64>,
    pub storage_mb: Option<u64>,
    /// Threads count too.
    pub processes: Option<u32>,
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
