//! A run made ready: its inputs checked, its images built and everything named by digest.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use trialrun_core::{
    Agent, Blobs, Context, Digest, Env, Environment, Error, Event, Fault, Judge, LockedTask,
    Program, Result, Run, Settings, Task,
};
use trialrun_gateway::{Config, Gateway, Policy};
use trialrun_sandbox::{Chosen, Image, Provider};

use crate::install::{self, Installed};
use crate::secrets::Discreet;
use crate::stream::Emitter;
use crate::variables::{Asker, Variables, asked};
use crate::{Engine, holdout, images, mount, remote};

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

pub struct Ready {
    pub task: Task,
    pub image: Result<Image, Fault>,
    pub judge_image: Option<Result<Image, Fault>>,
    /// Those of the task's other environments, in their order: sidecars, and phases' judges.
    pub sidecar_images: Vec<Result<Image, Fault>>,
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

impl Ready {
    /// A task keeps the images of the lock in its place, if they are still here.
    pub(crate) fn all(
        engine: &Engine,
        tasks: Vec<Task>,
        locks: &[LockedTask],
        settings: &Settings,
        gateway: &Gateway,
        emitter: &Emitter,
    ) -> Result<Vec<Self>> {
        emitter.withhold(&tasks);
        let pins: Vec<_> =
            tasks.iter().enumerate().map(|(index, task)| pins(task, locks.get(index))).collect();
        let (provider, mut kept) = (engine.provider(settings)?, HashMap::new());
        for digest in pins.iter().flatten().flat_map(|it| it.1).collect::<BTreeSet<_>>() {
            // The machine's own folders may have changed under an image that lies on them.
            kept.extend(provider.image(digest)?.filter(|it| !it.on_host).map(|it| (digest, it)));
        }
        let mut wanted = Vec::new();
        for (task, pins) in tasks.iter().zip(&pins) {
            let missing = pins.iter().filter(|it| it.1.is_none_or(|pin| !kept.contains_key(&pin)));
            wanted.extend(missing.map(|it| (&*task.name, it.0)));
        }
        let built = images::build(engine, &wanted, settings, gateway, emitter)?;
        let image = |(environment, pin): (&Environment, Option<Digest>)| match pin
            .and_then(|it| kept.get(&it))
        {
            Some(kept) => Ok(kept.clone()),
            None => built[&environment.image.digest()].clone(),
        };
        let images: Vec<Vec<_>> =
            pins.into_iter().map(|it| it.into_iter().map(image).collect()).collect();
        Ok(tasks.into_iter().zip(images).map(|(task, images)| Self::of(task, images)).collect())
    }

    /// `images` are in the order of [`pins`].
    pub(crate) fn of(task: Task, mut images: Vec<Result<Image, Fault>>) -> Self {
        Self {
            image: images.remove(0),
            judge_image: task.judge.separate.is_some().then(|| images.remove(0)),
            sidecar_images: images,
            task,
        }
    }

    pub(crate) fn images(&self) -> impl Iterator<Item = &Result<Image, Fault>> {
        [&self.image].into_iter().chain(&self.judge_image).chain(&self.sidecar_images)
    }

    pub(crate) fn phase(&self, index: usize) -> Self {
        let count = |judge: &Judge| {
            judge.separate.as_ref().map_or(0, |it| it.environment.with_sidecars().count())
        };
        let (own, judges) = self.sidecar_images.split_at(self.task.environment.sidecars.len());
        let (task, before) =
            (self.task.phase(index), self.task.judges().take(index).map(count).sum());
        let mut judges = judges.iter().skip(before).take(count(&task.judge)).cloned();
        let judge_image = judges.next();
        let sidecar_images = own.iter().cloned().chain(judges).collect();
        Self { task, image: self.image.clone(), judge_image, sidecar_images }
    }

    pub(crate) fn lock(&self, blobs: &dyn Blobs) -> Result<LockedTask> {
        let digest = |image: &Result<Image, Fault>| image.as_ref().ok().map(Image::digest);
        Ok(LockedTask {
            image: digest(&self.image),
            judge_image: self.judge_image.as_ref().and_then(digest),
            sidecar_images: self.sidecar_images.iter().map(digest).collect(),
            ..lock_task(&self.task, blobs)?
        })
    }
}

/// The agent's environment, a separate judge's, then all others, each with its locked image.
pub fn pins<'a>(
    task: &'a Task,
    lock: Option<&LockedTask>,
) -> Vec<(&'a Environment, Option<Digest>)> {
    let judges = task.judge.separate.as_ref().map(|it| &it.environment);
    let same_judge = lock.filter(|it| it.judge == task.judge.digest());
    let mut pins = vec![(&task.environment, lock.and_then(|it| it.image))];
    pins.extend(judges.map(|it| (it, same_judge.and_then(|it| it.judge_image))));
    let is_other = |it: &&Environment| judges.is_none_or(|judges| !std::ptr::eq(*it, judges));
    for (place, environment) in task.environments().skip(1).filter(is_other).enumerate() {
        let lock = if place < task.environment.sidecars.len() { lock } else { same_judge };
        pins.push((environment, lock.and_then(|it| *it.sidecar_images.get(place)?)));
    }
    pins
}

fn unsupported(provider: &dyn Provider, tasks: &[Task]) -> impl Iterator<Item = Error> {
    tasks.iter().flat_map(|task| {
        let errors = task.environments().filter_map(|it| provider.check(it).err());
        errors.map(|error| if error.place.is_some() { error } else { error.at(&task.source, None) })
    })
}

/// Tasks that share one are not independent.
pub fn cluster_of(task: &Task) -> Option<&str> {
    ["cluster", "template"].iter().find_map(|key| task.metadata.get(*key)?.as_str())
}

/// Without its images.
pub fn lock_task(task: &Task, blobs: &dyn Blobs) -> Result<LockedTask> {
    Ok(LockedTask {
        name: task.name.clone(),
        held_out: task.is_held_out(),
        review_only: task.is_review_only(),
        cluster: cluster_of(task).map(String::from),
        record: blobs.put(&serde_json::to_vec(task).context("cannot store a task")?)?,
        digest: task.digest(),
        judge: task.judge.digest(),
        image: None,
        judge_image: None,
        sidecar_images: Vec::new(),
    })
}

/// Whose word an agent's declared variables are: the oracle's come from the task.
pub fn asker(agent: &Agent) -> Asker {
    if agent.program == Program::Oracle { Asker::Task } else { Asker::Agent }
}

pub fn obstacles(run: &Run, agents: &[Agent], tasks: &[Task], variables: &Variables) -> Vec<Error> {
    let (settings, gateway, mut errors) = (&run.settings, &variables.gateway, Vec::new());
    let mut judges = Vec::from_iter(settings.judge_model.clone());
    for task in &by_phase(tasks) {
        errors.extend(agents.iter().filter_map(|agent| trialrun_agents::check(agent, task).err()));
        errors.extend(agents.first().and_then(|_| crate::world::check_version(task).err()));
        match trialrun_judge::check(task, settings) {
            Ok(models) => judges.extend(models),
            Err(error) => errors.push(error),
        }
        let needed = asked(&task.judge.env)
            .find(|(name, default)| default.is_none() && gateway.is_provider_key(name));
        if let (Some((name, _)), None) = (needed, &settings.judge_model) {
            let message =
                format!("the judge asks for `{name}`, and gets a token for one model instead");
            let hint = "name that model with --judge-model PROVIDER/MODEL";
            errors.push(Error::new(message).at(&task.source, None).hint(hint));
        }
    }
    judges.sort_by_key(ToString::to_string);
    judges.dedup();
    judges.retain(|_| !variables.is_elsewhere);
    let called = if variables.is_elsewhere { &[] } else { agents };
    let models = called.iter().filter_map(|agent| agent.model.as_ref());
    let capped =
        models.map(|model| (model, settings.max_cost_usd.or(settings.budget_usd).is_some()));
    for (model, is_capped) in
        capped.chain(judges.iter().map(|it| (it, settings.budget_usd.is_some())))
    {
        errors.extend(gateway.check(model).err());
        errors.extend(is_capped.then(|| gateway.check_price(model).err()).flatten());
    }
    errors
        .extend(Policy { allow_hosts: settings.allow_hosts.clone(), private: false }.check().err());
    for (agent, main) in called.iter().filter_map(|it| Some((it, it.model.as_ref()?))) {
        let speaks =
            trialrun_agents::check_protocols(agent, &main.to_string(), &gateway.protocols(main));
        errors.extend(speaks.err());
    }
    errors.extend(trialrun_judge::globs(&settings.allow_change).err());
    for task in &by_phase(tasks) {
        for (env, asker) in declared(agents, task) {
            errors.extend(variables.fill(env, asker, &Env::new()).err().map(|error| match asker {
                Asker::Task => error.at(&task.source, None),
                Asker::Agent => error.during("an agent asks for a variable"),
            }));
        }
    }
    errors
}

/// The tasks, with each of a task's phases in its place.
pub fn by_phase(tasks: &[Task]) -> Vec<Cow<'_, Task>> {
    let parts = tasks.iter().flat_map(|task| {
        let phases = (0..task.phases.list.len()).map(|index| Cow::Owned(task.phase(index)));
        phases.chain(task.phases.list.is_empty().then_some(Cow::Borrowed(task)))
    });
    parts.collect()
}

/// The variables that the task and the agents declare for its sandboxes.
fn declared<'a>(agents: &'a [Agent], task: &'a Task) -> impl Iterator<Item = (&'a Env, Asker)> {
    let own = task.environments().map(|it| &it.env).chain([&task.judge.env]);
    let of_agent = |agent| Some((trialrun_agents::declared_env(agent, task)?, asker(agent)));
    own.map(|env| (env, Asker::Task)).chain(agents.iter().filter_map(of_agent))
}

/// The host's values that some sandbox will get.
pub fn handed_over(
    agents: &[Agent],
    tasks: &[Task],
    variables: &Variables,
    emitter: &Emitter,
) -> BTreeSet<(String, String)> {
    let (tasks, mut secrets, mut wanted) = (by_phase(tasks), BTreeSet::new(), BTreeSet::new());
    for task in &tasks {
        for (env, asker) in declared(agents, task) {
            secrets.extend(variables.handed_over(env, asker));
            wanted.extend(asked(env).map(|(name, _)| name));
        }
        wanted.extend(task.environments().flat_map(|it| it.image.secrets()));
        // A control runs the reference solution, whatever the agents are.
        secrets.extend(
            task.solution.iter().flat_map(|it| variables.handed_over(&it.env, Asker::Task)),
        );
    }
    let unwanted = |name: &&String| !agents.is_empty() && !wanted.contains(name.as_str());
    for name in variables.allowed.iter().filter(unwanted) {
        let warning = Error::new(format!("no task asks for `{name}`, so none gets it"));
        let hint = format!("a task asks with {name} = \"${{{name}}}\" under [environment.env]");
        emitter.emit(Event::Warning(warning.hint(hint)));
    }
    secrets
}
