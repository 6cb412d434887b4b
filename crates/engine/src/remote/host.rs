//! A machine that runs trials for others, each as a plan of one task and one agent.

use std::io::Read;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use trialrun_core::{
    Blobs, Digest, Error, Event, History, Result, Run, Settings, Slot, Task, Wave,
};
use trialrun_gateway::Gateway;
use trialrun_judge::Kernels;
use trialrun_sandbox::{Image, Native, free_memory_mb};
use trialrun_store::Store;

use super::{Account, SentTask, Step, consent};
use crate::admission::{Admission, Need, Seat};
use crate::install::Installed;
use crate::plan::{Plan, Ready, handed_over, obstacles};
use crate::rerun::{meanwhile, work_left};
use crate::schedule::cap;
use crate::secrets::Discreet;
use crate::stream::{Emitter, cores};
use crate::trial::Driver;
use crate::variables::Variables;
use crate::{Engine, Machine, install};

const INTERVAL: Duration = Duration::from_millis(200);
const SHORT_LOG_BYTES: usize = 64 << 10;

pub struct Host {
    machine: Machine,
    /// What its owner allows.
    leave: Settings,
    native: Native,
    admission: Admission,
    concurrency: Option<usize>,
}

/// What the trials of one run share on one host.
pub struct Shared {
    pub gateway: Gateway,
    kernels: Arc<Kernels>,
}

/// One trial to run. `store` has every blob that is named here.
pub struct RemoteTrial<'a> {
    pub store: &'a Arc<Store>,
    /// Only its agents and settings are read.
    pub run: &'a Run,
    pub slot: Slot,
    pub task: Task,
    pub sent_task: SentTask,
    pub install: Option<Image>,
    pub past: History,
    pub max_retries: u32,
    pub cancelled: Arc<AtomicBool>,
}

impl Host {
    pub fn new(mut machine: Machine, leave: Settings, concurrency: Option<usize>) -> Result<Self> {
        let room = match concurrency {
            Some(trials) => Need { memory_mb: 0, cpus: trials as u64 },
            None => Need {
                memory_mb: free_memory_mb().unwrap_or(u64::MAX),
                cpus: (cap(cores(), true) * cap(cores(), false)) as u64,
            },
        };
        // A run names its providers, and so the variables that are read as their keys.
        let lookup = machine.gateway.lookup.clone();
        machine.gateway.lookup =
            Arc::new(move |name| lookup(name).filter(|_| !name.starts_with("TEMPORAL_")));
        let native = Native::new(&machine.sandbox_options)?;
        let leave = Settings { base_url: machine.gateway.base_url.clone(), ..leave };
        Ok(Self { machine, leave, native, admission: Admission::new(room), concurrency })
    }

    /// Trials with a model and without share the room, each kind filling it at its own cap.
    pub fn need(&self, task: &Task, has_model: bool) -> Need {
        let need = Need::of(task, cores());
        match self.concurrency {
            Some(_) => Need { memory_mb: 0, cpus: 1 },
            None => Need { cpus: need.cpus * cap(cores(), !has_model) as u64, ..need },
        }
    }

    /// Nothing, if there is no room now.
    pub fn seat(&self, need: Need) -> Option<Seat<'_>> {
        self.admission.seat(need)
    }

    pub fn has_room(&self, need: Need) -> bool {
        self.admission.has_room(need)
    }

    /// No run's word moves the provider's address.
    pub fn share(&self, settings: &Settings, spent_usd: f64) -> Shared {
        let config = trialrun_gateway::Config {
            run_budget_usd: settings.budget_usd,
            already_spent_usd: spent_usd,
            ..self.machine.gateway.clone()
        };
        Shared { gateway: Gateway::new(config), kernels: Arc::default() }
    }

    /// `open` gives a layer's archive by its digest, and is called for those that are not here.
    pub fn receive(
        &self,
        image: &Image,
        go_on: &dyn Fn() -> bool,
        open: &dyn Fn(Digest) -> Result<Box<dyn Read>>,
    ) -> Result<()> {
        if image.on_host || image.engine_image.is_some() {
            return Err(Error::new("the run asks for an image of the worker's own"));
        }
        let receive = |it: &Digest| self.native.receive_layer(*it, &|_| go_on(), &|| open(*it));
        image.layers.iter().try_for_each(receive)
    }

    /// Does what the trial still needs, and adds it to `account`. `watch` is shown the account
    /// several times a second, and says whether the run has halted.
    pub fn drive(
        &self,
        shared: &Shared,
        remote: RemoteTrial,
        account: &mut Account,
        watch: &mut (dyn FnMut(&Account) -> bool + Send),
    ) -> Result<()> {
        consent::check(&remote.run.settings, &self.leave)?;
        let history = account.after(remote.past.clone());
        let Some(work) = work_left(&history) else { return Ok(()) };
        let machine = Machine { cancelled: remote.cancelled.clone(), ..self.machine.clone() };
        let engine = Engine::sharing(remote.store.clone(), machine);
        let (run, slot) = (remote.alone(), Slot { number: 1, task: 0, agent: 0, attempt: 1 });
        // A world goes on from its earlier tries, and looks for them in the ledger.
        let recorded = remote.task.world.is_some().then(|| run.id.clone());
        if let Some(name) = &recorded {
            let tries = history.tries.into_iter().chain(account.journal_as_try());
            let steps = tries.map(|it| Event::Judged {
                slot,
                trial: Some(it.into()),
                verdict: Default::default(),
                last: false,
            });
            let began = Event::Began { run: run.clone().into(), trials: 1 };
            engine.store.record(name, &Vec::from_iter([began].into_iter().chain(steps)))?;
        }
        let account = Mutex::new(account);
        let account = || account.lock().expect("nothing panics under this lock");
        let mut take = |events: &[Event]| {
            for event in events {
                let Event::Judged { trial, verdict, .. } = event.clone() else { continue };
                let (mut account, mut trial) = (account(), trial.map(|it| *it));
                trial.iter_mut().for_each(|it| it.worker = Some(account.worker.clone()));
                account.journal.take_if(|_| trial.as_ref().is_some_and(|it| it.episode.is_some()));
                account.steps.push(Step { trial, verdict: *verdict });
            }
        };
        engine.stream(recorded.as_deref(), &mut take, |emitter| {
            let max_retries = remote.max_retries;
            let plan = self.plan(&engine, shared, run, remote, emitter)?;
            let (blobs, mut least) = (&*plan.blobs, 0);
            let mut look = || {
                let mut account = account();
                if let Some(log) = emitter.journals.read(slot, least) {
                    // A log travels whole, so a long one does so only as it grows by a part.
                    least = log.len() + 1 + log.len().saturating_sub(SHORT_LOG_BYTES) / 16;
                    account.journal = blobs.put(&log).ok().or(account.journal);
                }
                for ((_, started), usage) in emitter.meters.read() {
                    account.metered.retain(|it| it.0 != started);
                    account.metered.push((started, usage));
                }
                account.clone()
            };
            let tell = |is_over: bool| {
                if !is_over && watch(&look()) {
                    emitter.halt(Error::new("the run has halted"));
                }
            };
            let driver = Driver { plan: &plan, emitter, slot, max_retries };
            meanwhile(INTERVAL, tell, || drop(driver.drive(work)));
            Ok(())
        })
    }

    fn plan<'a>(
        &'a self,
        engine: &'a Engine,
        shared: &Shared,
        run: Run,
        RemoteTrial { task, sent_task, install, cancelled, .. }: RemoteTrial,
        emitter: &Emitter,
    ) -> Result<Plan<'a>> {
        let gateway = shared.gateway.cancelled_by(cancelled);
        // An agent is not this machine's owner's choice, so here it needs leave too.
        let (lookup, leave) = (self.machine.gateway.lookup.clone(), self.leave.allow_env.clone());
        let variables = Variables {
            lookup: Arc::new(move |name| {
                leave.iter().find(|it| *it == name).and_then(|it| lookup(it))
            }),
            gateway: gateway.clone(),
            allowed: run.settings.allow_env.clone(),
            is_elsewhere: false,
            unset_hint: "start the workers with it set, and with --allow-env and its name",
        };
        let tasks = std::slice::from_ref(&task);
        if let Some(first) = obstacles(&run, &run.agents, tasks, &variables).into_iter().next() {
            return Err(first);
        }
        install::check_auxiliary(&run.agents[0], &run.settings, &gateway)?;
        let secrets = handed_over(&run.agents, tasks, &variables, emitter);
        if sent_task.images.len() != task.environments().count() {
            return Err(Error::new("the task and its images do not match"));
        }
        Ok(Plan {
            engine,
            provider: &self.native,
            installed: Installed::of(&run.agents[0], install),
            tasks: vec![Ready::of(task, sent_task.images)],
            blobs: Arc::new(Discreet::new(engine.store.clone(), secrets)),
            kernels: shared.kernels.clone(),
            run,
            gateway,
            variables,
        })
    }
}

impl RemoteTrial<'_> {
    /// A run of this trial alone, under a name that no other in the store has.
    fn alone(&self) -> Run {
        let created = trialrun_core::Timestamp::now();
        Run {
            id: format!("{}-{}-{}", self.run.id, self.slot.number, created.as_nanosecond()),
            created,
            tasks: vec![self.sent_task.locked.clone()],
            agents: vec![self.run.agents[self.slot.agent].clone()],
            waves: vec![Wave::even(1, 1)],
            ..self.run.clone()
        }
    }
}
