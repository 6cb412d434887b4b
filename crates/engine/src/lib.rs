//! Locks a plan, schedules it, drives each trial and emits events. Nothing here knows of terminals.

mod admission;
mod agents;
mod ask;
mod best_of;
pub mod check;
mod claim;
mod collect;
mod convert;
mod course;
pub mod dataset;
mod doctor;
mod exits;
pub mod fetch;
pub mod files;
pub mod from_git;
mod holdout;
mod images;
mod install;
pub mod keep;
mod mount;
mod plan;
mod regrade;
pub mod remote;
pub mod replay;
pub mod rerun;
mod review;
mod rules;
mod run;
mod scaffold;
mod schedule;
mod secrets;
mod select;
mod shell;
pub mod skills;
mod stage;
mod startup;
mod stream;
mod templates;
pub mod training;
mod trial;
mod unpack;
mod variables;
mod venue;
mod via;
mod watch;
pub mod world;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use trialrun_core::{Error, Result, Settings};
use trialrun_sandbox::{AUTO, Chosen, Options, PROCESS, Provider};
use trialrun_store::Store;

pub use agents::{builtin_agent, builtin_agents, load_agents};
pub use ask::{Asked, Asker};
pub use convert::convert;
pub use course::SELF_EDITS;
pub use doctor::{Finding, Health};
pub use holdout::{HELD_OUT, open_story};
pub use images::Built;
pub use mount::mount;
pub use plan::cluster_of;
pub use review::{
    Remark, Ruling, add_finding, add_review, check_clearance, enrol, open_case, peek_case, review,
};
pub use run::Request;
pub use scaffold::Draft;
pub use schedule::Pace;
pub use select::{builtin_sets, load_tasks};
pub use shell::Shell;
pub use stream::Observer;
pub use templates::Programs;
pub use trialrun_formats::Written;
pub use unpack::{Unpacked, unpack_artifacts, unpack_attachments};
pub use via::Dispatch;
pub use watch::{Live, Watch, veil_held_out, veiled_trials};

const BUILTIN: &str = "builtin:";

/// What belongs to this machine and this user, and is no part of a run.
#[derive(Clone)]
pub struct Machine {
    /// The provider's name, or `auto`.
    pub sandbox: String,
    pub sandbox_options: Options,
    pub gateway: trialrun_gateway::Config,
    /// Set it to stop. Trials under way become pending.
    pub cancelled: Arc<AtomicBool>,
}

pub struct Engine {
    pub store: Arc<Store>,
    machine: Machine,
    provider: OnceLock<Result<Chosen>>,
    cluster: Option<Box<dyn remote::Cluster>>,
}

impl Engine {
    pub fn new(store: Store, machine: Machine) -> Self {
        Self::sharing(Arc::new(store), machine)
    }

    fn sharing(store: Arc<Store>, machine: Machine) -> Self {
        Self { store, machine, provider: OnceLock::new(), cluster: None }
    }

    pub fn is_cancelled(&self) -> bool {
        self.machine.cancelled.load(Ordering::Relaxed)
    }

    fn provider(&self, settings: &Settings) -> Result<&dyn Provider> {
        self.chosen(settings).map(|it| &*it.provider)
    }

    /// An engine serves one run, so the first settings hold.
    fn chosen(&self, settings: &Settings) -> Result<&Chosen> {
        let open = || {
            let name = match (&*self.machine.sandbox, settings.sandbox.as_deref()) {
                (AUTO, Some(PROCESS)) => {
                    return Err(Error::new(
                        "this asks for the provider `process`, which isolates nothing",
                    )
                    .hint("pass --sandbox process to allow that, or name another"));
                }
                (AUTO, Some(name)) | (name, _) => name,
            };
            let lent = settings.mounts.iter().map(|it| it.source.clone().into()).collect();
            trialrun_sandbox::open(name, &Options { lent, ..self.machine.sandbox_options.clone() })
        };
        self.provider.get_or_init(open).as_ref().map_err(Clone::clone)
    }
}
