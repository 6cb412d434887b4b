//! Where a command runs: its settings, variables, store and way of printing.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::Serialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use trialrun_core::{Context, Error, Result};
use trialrun_engine::remote::Cluster;
use trialrun_engine::training::PRIVATE_VARIABLE;
use trialrun_engine::{Engine, Machine};
use trialrun_gateway::Lookup;
use trialrun_sandbox::Options;
use trialrun_store::Store;

use crate::config::{self, Config, Layer};
use crate::exit::Exit;
use crate::flags::SandboxFlags;
use crate::view;

const PATIENCE: &str = "TRIALRUN_SANDBOX_PATIENCE_SEC";

pub struct Project {
    pub config: Config,
    pub layers: Vec<Layer>,
    /// The environment, then `.env`.
    pub lookup: Lookup,
    pub json: bool,
}

impl Project {
    pub fn open(store: Option<PathBuf>, json: bool) -> Result<Self> {
        let dotenv = crate::dotenv::read()?;
        let lookup: Lookup =
            Arc::new(move |name| std::env::var(name).ok().or_else(|| dotenv.get(name).cloned()));
        let mut layers = config::layers(&lookup)?;
        let mut config = config::merge(&layers)?;
        if let Some(store) = store {
            let values =
                toml::Table::from_iter([("store".into(), store.display().to_string().into())]);
            layers.push(Layer { origin: "--store".into(), values });
            config.store = Some(store);
        }
        Ok(Self { config, layers, lookup, json })
    }

    /// For commands that only describe the program, and must work in any folder.
    pub fn none(json: bool) -> Self {
        Self { config: Config::default(), layers: Vec::new(), lookup: Arc::new(|_| None), json }
    }

    pub fn store_folder(&self) -> &Path {
        self.config.store.as_deref().unwrap_or(trialrun_store::FOLDER.as_ref())
    }

    /// The store, which must exist.
    pub fn store(&self) -> Result<Store> {
        Store::open(self.store_folder())
    }

    /// For reading tasks and agents that are not to be kept.
    pub fn scratch_store(&self) -> Result<(Store, tempfile::TempDir)> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        Ok((Store::create(folder.path())?, folder))
    }

    pub fn sandbox_options(&self) -> Result<Options> {
        let cache =
            self.config.cache.clone().or_else(|| {
                Some(config::base_folder("XDG_CACHE_HOME", ".cache")?.join("trialrun"))
            });
        let cache = cache.ok_or_else(|| {
            Error::new("there is no home folder to keep images in").hint("set TRIALRUN_CACHE")
        })?;
        let patience = (self.lookup)(PATIENCE).map_or(Ok(600.0), |it| it.trim().parse());
        let patience = patience.ok().filter(|it| (0.001..1e6).contains(it)).ok_or_else(|| {
            Error::new(format!("{PATIENCE} is not a time")).hint("give seconds, below 1000000")
        })?;
        let docker = (self.lookup)("DOCKER_CONFIG").map(PathBuf::from);
        Ok(Options {
            patience: std::time::Duration::from_secs_f64(patience),
            cache,
            lent: Vec::new(),
            pull: !self.config.offline,
            docker_config: docker
                .or_else(|| Some(std::env::home_dir()?.join(".docker")))
                .map(|it| it.join("config.json")),
            private: [".".into(), self.store_folder().into()]
                .into_iter()
                .chain(std::env::home_dir())
                .chain((self.lookup)(PRIVATE_VARIABLE).iter().flat_map(std::env::split_paths))
                .collect(),
            certificates: (self.lookup)("SSL_CERT_FILE")
                .map(PathBuf::from)
                .filter(|it| it.is_file()),
        })
    }

    pub fn gateway_config(&self, base_url: Option<&str>) -> trialrun_gateway::Config {
        trialrun_gateway::Config {
            lookup: self.lookup.clone(),
            base_url: base_url.map(String::from).or_else(|| self.config.base_url.clone()),
            routes: self.config.routes.clone(),
            prices: self.config.prices.clone(),
            ..Default::default()
        }
    }

    /// From here on, the first Ctrl-C stops the engine in good order and the second ends the process.
    pub fn engine(&self, store: Store, flags: &SandboxFlags) -> Result<Engine> {
        self.engine_on(None, store, flags)
    }

    /// A terminal that closes, or a machine that shuts down, leaves a run on a cluster going.
    pub fn engine_on(
        &self,
        cluster: Option<Box<dyn Cluster>>,
        store: Store,
        flags: &SandboxFlags,
    ) -> Result<Engine> {
        if cluster.is_some() && flags.base_url.as_ref().is_some_and(|it| it.contains(['@', '?'])) {
            return Err(Error::new(
                "this --base-url may hold a secret, so it cannot go to workers",
            )
            .hint("leave it out: each worker uses its own"));
        }
        let signals: &[_] = match cluster {
            Some(_) => &[SIGINT],
            None if ignores_hangup() => &[SIGINT, SIGTERM],
            None => &[SIGINT, SIGTERM, SIGHUP],
        };
        let cancelled = Arc::new(AtomicBool::new(false));
        for &signal in signals {
            signal_hook::flag::register_conditional_shutdown(
                signal,
                Exit::Interrupted as i32,
                cancelled.clone(),
            )
            .and_then(|_| signal_hook::flag::register(signal, cancelled.clone()))
            .context("cannot listen for Ctrl-C")?;
        }
        Ok(Engine::new(store, self.machine(flags, cancelled)?).on_cluster(cluster))
    }

    pub fn machine(&self, flags: &SandboxFlags, cancelled: Arc<AtomicBool>) -> Result<Machine> {
        Ok(Machine {
            sandbox: flags
                .sandbox
                .clone()
                .or_else(|| self.config.sandbox.clone())
                .unwrap_or(trialrun_sandbox::AUTO.into()),
            sandbox_options: self.sandbox_options()?,
            gateway: self.gateway_config(flags.base_url.as_deref()),
            cancelled,
        })
    }

    /// Prints the one result of a command, as JSON or as text.
    pub fn print(&self, json: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if self.json { view::print_json(json) } else { view::print(&text()) }
    }
}

/// As under `nohup`.
fn ignores_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|it| u64::from_str_radix(it.trim(), 16).ok()).is_some_and(|it| it & 1 != 0)
}
