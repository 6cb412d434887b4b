//! What every request shares.

use std::path::PathBuf;
use std::sync::Arc;

use trialrun_analysis::{ReportOptions, Trajectory};
use trialrun_core::{Digest, Result, Trial};
use trialrun_engine::{Engine, Machine, Watch};
use trialrun_gateway::Lookup;
use trialrun_store::Store;

use crate::jobs::Jobs;
use crate::pages::leaderboard::usual_runs;

/// The project is the working directory.
pub struct Options {
    pub store: PathBuf,
    /// trialrun itself, which runs are started with.
    pub program: PathBuf,
    /// The environment, then `.env`.
    pub lookup: Lookup,
    pub sandbox_options: trialrun_sandbox::Options,
    /// The configured one, which a launch suggests.
    pub model: Option<String>,
}

pub struct Workbench {
    pub options: Options,
    pub watch: Watch,
    pub jobs: Jobs,
}

impl Workbench {
    pub fn open(options: Options) -> Result<Arc<Self>> {
        let (watch, jobs) = (Watch::open(&options.store)?, Jobs::new(&options));
        let bench = Arc::new(Self { options, watch, jobs });
        let ahead = bench.clone();
        // A run that cannot be read says so on its own page.
        std::thread::spawn(move || ahead.read_ahead());
        Ok(bench)
    }

    fn read_ahead(&self) -> Result<()> {
        self.watch.read_ahead()?;
        let runs = usual_runs(self)?;
        if !runs.is_empty() {
            self.watch.report(&ReportOptions { runs, ..Default::default() })?;
        }
        Ok(())
    }

    /// A connection for one request, so that none waits for another or keeps `gc` away.
    pub fn store(&self) -> Result<Store> {
        Store::open(&self.options.store)
    }

    /// For looking into one trial's image, on the provider that ran it.
    pub fn engine(&self) -> Result<Engine> {
        let machine = Machine {
            sandbox: trialrun_sandbox::AUTO.into(),
            sandbox_options: self.options.sandbox_options.clone(),
            gateway: Default::default(),
            cancelled: Arc::default(),
        };
        Ok(Engine::new(self.store()?, machine))
    }

    pub fn trajectory(&self, trial: Option<&Trial>) -> Result<Arc<Trajectory>> {
        Trajectory::kept(&self.store()?, trial)
    }

    /// Differs once an open page may be out of date.
    pub fn state(&self) -> Result<String> {
        let live = self.watch.live()?;
        Ok(Digest::of_value(&(self.watch.revision()?, self.jobs.revision(), live)).short())
    }
}
