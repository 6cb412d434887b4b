//! The two ends of a run on other machines: the one that sends trials, and the one that hosts them.
//! Nothing here knows how they travel.

mod account;
mod consent;
mod host;
mod send;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use trialrun_core::{Digest, Error, Result, Run};
use trialrun_store::Store;

pub use account::{Account, Step};
pub use host::{Host, RemoteTrial, Shared};
pub use send::{PlanToSend, SentTask};
pub use trialrun_gateway::Lookup;
pub use trialrun_sandbox::Image;

pub use crate::admission::{Need, Seat};
pub use crate::rerun::{keep_spent, meanwhile};
pub use crate::rules::{Referee, Streak, VerdictSummary, budget_spent};
pub use crate::stream::in_parallel;
pub(crate) use send::check_portable;

use crate::{Engine, Observer};

/// Runs trials in this machine's place.
pub trait Cluster: Send + Sync {
    /// Puts all that the trials need where workers find it. None starts yet.
    fn send(&self, to_send: &PlanToSend) -> Result<Submission>;

    /// Starts them if need be, and commits their results as they come. The caller holds the lease.
    fn collect(&self, engine: &Engine, run: &Run, observer: Observer) -> Result<()>;
}

/// Where a run's trials were last sent, and how far their results are in the ledger.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Submission {
    pub address: String,
    pub namespace: String,
    pub bucket: String,
    pub order: Digest,
    pub is_started: bool,
    /// How many pages of results are committed.
    pub pages: u32,
    /// How many jobs those told of.
    pub jobs: u32,
    /// The collected jobs that a lost worker may still be spending on.
    #[serde(default)]
    pub unsettled: BTreeSet<u32>,
    /// The same for the orders before this one.
    #[serde(default)]
    pub earlier: Vec<(Digest, BTreeSet<u32>)>,
    pub is_collected: bool,
}

impl Submission {
    /// The next order's `earlier`.
    pub fn into_unsettled(self) -> Vec<(Digest, BTreeSet<u32>)> {
        let own = (!self.unsettled.is_empty()).then_some((self.order, self.unsettled));
        self.earlier.into_iter().chain(own).collect()
    }

    fn key(run: &Run) -> Digest {
        Digest::of_value(&("submission", &run.id, run.created))
    }

    pub fn of(store: &Store, run: &Run) -> Result<Option<Self>> {
        store.memo(Self::key(run))
    }

    pub fn keep(&self, store: &Store, run: &Run) -> Result<()> {
        store.keep_memo(Self::key(run), self)
    }

    /// Nothing, unless results are still to come.
    pub fn open(store: &Store, run: &Run) -> Result<Option<Self>> {
        Ok(Self::of(store, run)?.filter(|it| !it.is_collected))
    }

    /// Gives up the results that are still to come, and says whether there were any.
    pub fn abandon(store: &Store, name: &str) -> Result<bool> {
        let _lease = store.lease(name)?;
        let run = store.run(Some(name))?;
        let Some(open) = Self::open(store, &run)? else { return Ok(false) };
        Self { is_collected: true, ..open }.keep(store, &run).map(|()| true)
    }

    /// Whatever else wrote to the run now would do work twice, or be overtaken by older results.
    pub(crate) fn refuse_open(store: &Store, run: &Run) -> Result<()> {
        let Some(open) = Self::open(store, run)? else { return Ok(()) };
        let (name, address) = (&run.id, open.address);
        Err(Error::new(format!("run `{name}` has results to come from the cluster at {address}"))
            .hint(format!("`trialrun resume {name}` collects them, and `cancel` stops it")))
    }
}

impl Engine {
    /// From here on, `run` and `resume` have their trials run there, or else here.
    pub fn on_cluster(self, cluster: Option<Box<dyn Cluster>>) -> Self {
        Self { cluster, ..self }
    }

    pub fn is_on_cluster(&self) -> bool {
        self.cluster.is_some()
    }

    /// Follows a run that was sent earlier.
    pub fn collect(&self, name: &str, observer: Observer) -> Result<()> {
        let _lease = self.store.lease(name)?;
        self.collect_leased(name, observer)
    }

    pub(crate) fn collect_leased(&self, name: &str, observer: Observer) -> Result<()> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        cluster.collect(self, &self.store.run(Some(name))?, observer)
    }

    /// As Ctrl-C does.
    pub fn cancel(&self) {
        self.machine.cancelled.store(true, std::sync::atomic::Ordering::Relaxed);
    }
}
