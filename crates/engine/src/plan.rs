//! A run made ready: its inputs checked, its images built and everything named by digest.

mod ready;
mod vetting;

use std::sync::Arc;

use trialrun_core::{Error, Event, Result, Run, Settings, Task};
use trialrun_gateway::{Config, Gateway};
use trialrun_sandbox::{Chosen, Provider};

pub use self::ready::{Ready, cluster_of, lock_task};
use self::vetting::unsupported;
pub use self::vetting::{asker, by_phase, handed_over, obstacles};
use crate::install::{self, Installed};
use crate::secrets::Discreet;
use crate::stream::Emitter;
use crate::variables::Variables;
use crate::{Engine, holdout, mount, remote};

pub struct Plan<'a> {
    pub engine: &'a Engine,
    pub provider: &'a dyn Provider,
    pub run: Run,
    /// In the order of the run's.
    pub tasks: Vec<Ready>,
    pub installed: Installed,
    pub gateway: Gateway,
    pub variables: Variables,
    pub blobs: Arc<Discreet>,
    pub kernels: Arc<trialrun_judge::Kernels>,
}

/// Whether agents are to run, or only judges.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Attempt,
    Inspect,
}

impl<'a> Plan<'a> {
    /// Locks `tasks` into `run`. Where it has locked one already, in the same place, that task
    /// keeps its image if the image is still here.
    pub fn new(
        engine: &'a Engine,
        mut run: Run,
        tasks: Vec<Task>,
        purpose: Purpose,
        spent_usd: f64,
        emitter: &Emitter,
    ) -> Result<Self> {
        let gateway = engine.gateway(&run.settings, spent_usd);
        let variables = engine.variables(&run.settings, &gateway);
        let agents = if purpose == Purpose::Attempt { &run.agents[..] } else { &[] };
        if let Some(first) = obstacles(&run, agents, &tasks, &variables).into_iter().next() {
            return Err(first);
        }
        if engine.cluster.is_some() {
            remote::check_portable(engine, &run, &tasks)?;
        }
        let secrets = handed_over(agents, &tasks, &variables, emitter);
        let Chosen { name, provider, warning } = engine.chosen(&run.settings)?;
        run.settings.mounts.iter().try_for_each(mount::check_unchanged)?;
        warning.iter().for_each(|it| emitter.emit(Event::Warning(it.clone())));
        if let Some(first) = unsupported(&**provider, &tasks).next() {
            return Err(first);
        }
        if purpose == Purpose::Attempt {
            run.settings.sandbox = Some(name.to_string());
        }
        if purpose == Purpose::Attempt {
            holdout::admit(engine, &run, &tasks)?;
        }
        let installed = install::prepare(engine, &mut run, &tasks, purpose, &gateway, emitter)?;
        let tasks = Ready::all(engine, tasks, &run.tasks, &run.settings, &gateway, emitter)?;
        run.tasks = tasks.iter().map(|it| it.lock(&*engine.store)).collect::<Result<_>>()?;
        let blobs = Arc::new(Discreet::new(engine.store.clone(), secrets));
        let (provider, kernels) = (&**provider, Default::default());
        Ok(Self { engine, provider, kernels, run, tasks, installed, gateway, variables, blobs })
    }
}

impl Engine {
    pub(crate) fn gateway(&self, settings: &Settings, spent_usd: f64) -> Gateway {
        Gateway::new(self.gateway_config(settings, spent_usd))
    }

    pub(crate) fn gateway_config(&self, settings: &Settings, spent_usd: f64) -> Config {
        Config {
            base_url: self.machine.gateway.base_url.clone().or(settings.base_url.clone()),
            run_budget_usd: settings.budget_usd,
            already_spent_usd: spent_usd,
            cancelled: self.machine.cancelled.clone(),
            ..self.machine.gateway.clone()
        }
    }

    fn variables(&self, settings: &Settings, gateway: &Gateway) -> Variables {
        let is_elsewhere = self.cluster.is_some();
        Variables {
            lookup: match is_elsewhere {
                true => Arc::new(|_| Some(String::new())),
                false => self.machine.gateway.lookup.clone(),
            },
            gateway: gateway.clone(),
            allowed: settings.allow_env.clone(),
            is_elsewhere,
            unset_hint: "set it in the environment or in .env",
        }
    }

    /// All that would keep the run's agents from these tasks, but for images.
    pub(crate) fn obstacles(&self, run: &Run, tasks: &[Task]) -> Vec<Error> {
        let variables = self.variables(&run.settings, &self.gateway(&run.settings, 0.0));
        let mut errors = obstacles(run, &run.agents, tasks, &variables);
        errors
            .extend(self.provider(&run.settings).into_iter().flat_map(|it| unsupported(it, tasks)));
        errors.extend(
            self.cluster.iter().flat_map(|_| remote::check_portable(self, run, tasks).err()),
        );
        errors
    }
}
