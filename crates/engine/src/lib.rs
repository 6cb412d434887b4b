//! Locks a plan, schedules it, drives each trial and emits events. Nothing here knows of terminals.

mod agents;
pub mod check;
mod claim;
mod court;
pub mod dataset;
mod doctor;
mod holdout;
mod images;
mod install;
pub mod keep;
mod plan;
mod regrade;
pub mod replay;
pub mod rerun;
mod review;
mod run;
mod schedule;
mod secrets;
mod select;
mod shell;
mod stream;
mod trial;
mod variables;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use trialrun_core::{Error, Result};
use trialrun_sandbox::{Native, Options, Provider};
use trialrun_store::Store;

pub use agents::{builtin_agent, builtin_agents, load_agents};
pub use doctor::{Finding, Health};
pub use review::{Ruling, review};
pub use run::Request;
pub use schedule::Pace;
pub use select::load_tasks;
pub use shell::Shell;
pub use stream::Observer;

const BUILTIN: &str = "builtin:";

/// What belongs to this machine and this user, and is no part of a run.
pub struct Machine {
    /// The provider's name.
    pub sandbox: String,
    pub sandbox_options: Options,
    pub gateway: trialrun_gateway::Config,
    /// Set it to stop. Trials under way become pending.
    pub cancelled: Arc<AtomicBool>,
}

pub struct Engine {
    pub store: Arc<Store>,
    machine: Machine,
    provider: OnceLock<Result<Box<dyn Provider>>>,
}

impl Engine {
    pub fn new(store: Store, machine: Machine) -> Self {
        Self { store: Arc::new(store), machine, provider: OnceLock::new() }
    }

    pub fn is_cancelled(&self) -> bool {
        self.machine.cancelled.load(Ordering::Relaxed)
    }

    fn provider(&self) -> Result<&dyn Provider> {
        let start = || {
            check_provider(&self.machine.sandbox)?;
            Ok(Box::new(Native::new(&self.machine.sandbox_options)?) as _)
        };
        self.provider.get_or_init(start).as_deref().map_err(Clone::clone)
    }
}

pub fn check_provider(name: &str) -> Result<()> {
    match name {
        "native" => Ok(()),
        _ => Err(Error::new(format!("there is no sandbox provider `{name}`"))
            .hint("this version has only `native`")),
    }
}
