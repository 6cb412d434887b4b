//! Builds each image that a plan needs, once.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::{TcpListener, UdpSocket};
use std::time::Instant;

use serde::Serialize;
use trialrun_core::{
    Blobs, Cause, Digest, Env, Environment, Error, Event, Fault, MAIN, Recipe, Result, Settings,
    Task,
};
use trialrun_gateway::{Gateway, Policy};
use trialrun_plumbing::{cores, map_in_parallel};
use trialrun_sandbox::{Image, Site, has_own_alias, resolve_alias};

use crate::stream::Emitter;
use crate::{Engine, Observer};

/// How many tasks a warning names.
const TASKS_NAMED: usize = 5;

/// By the recipe's digest. An image that cannot be had is a fault of its own tasks only.
pub type Images = HashMap<Digest, Result<Image, Fault>>;

/// `wanted` names each environment's task.
pub fn build(
    engine: &Engine,
    wanted: &[(&str, &Environment)],
    settings: &Settings,
    gateway: &Gateway,
    emitter: &Emitter,
) -> Result<Images> {
    let chosen = choose(engine, wanted, settings, gateway, emitter)?;
    let (provider, depot) = (engine.provider(settings)?, Depot { engine, settings, gateway });
    Ok(for_each(wanted, |task, environment| {
        let recipe = chosen[&environment.image.digest()];
        let recipe = recipe.with_bases(&|name| resolve_alias(name, &settings.image_aliases).into());
        let announce = |step: &str| emitter.building(task, step);
        let built = provider.build(&recipe, &depot.yard(environment.build_timeout_sec, &announce));
        built.map_err(|mut error| {
            if let Some(why) = &environment.image.unsound_fallback {
                error.message += &format!("\nthe Dockerfile cannot stand in for it: {why}");
            }
            Cause::Image.fault(error)
        })
    }))
}

/// By each recipe's digest, the recipe itself or else, with a warning, its fallback.
pub fn choose<'a>(
    engine: &Engine,
    wanted: &[(&str, &'a Environment)],
    settings: &Settings,
    gateway: &Gateway,
    emitter: &Emitter,
) -> Result<HashMap<Digest, &'a Recipe>> {
    let (provider, depot) = (engine.provider(settings)?, Depot { engine, settings, gateway });
    let aliases = &settings.image_aliases;
    let chosen = for_each(wanted, |task, environment| {
        let (recipe, announce) = (&environment.image, |step: &str| emitter.building(task, step));
        let Some(fallback) = recipe.fallback.as_deref() else { return recipe };
        let why = match aliases.contains_key("*") && !has_own_alias(&recipe.from, aliases) {
            // That alias gives a base image, which has none of the task's own files.
            true => Some(Error::new(format!("the alias `*` is not applied to {}", recipe.from))),
            false => {
                let named = Recipe::named(resolve_alias(&recipe.from, aliases));
                provider.build(&named, &depot.yard(environment.build_timeout_sec, &announce)).err()
            }
        };
        let why = why.filter(|_| !engine.is_cancelled());
        why.inspect(|why| announce(&why.message)).map_or(recipe, |_| fallback)
    });
    let fell_back = |it: &&(_, &Environment)| {
        it.1.image.fallback.is_some() && chosen[&it.1.image.digest()].fallback.is_none()
    };
    let tasks: BTreeSet<_> = wanted.iter().filter(fell_back).map(|it| it.0).collect();
    if !tasks.is_empty() {
        let mut named = Vec::from_iter(tasks.iter().copied().take(TASKS_NAMED)).join(", ");
        if tasks.len() > TASKS_NAMED {
            named += &format!(" and {} more", tasks.len() - TASKS_NAMED);
        }
        let warning = format!("the Dockerfile is built in place of the docker_image of {named}");
        let hint = "it may give another image; to use the prebuilt one, pull or import it";
        emitter.emit(Event::Warning(Error::new(warning).hint(hint)));
    }
    Ok(chosen)
}

/// Works on each distinct recipe, for the first task that has it.
fn for_each<'a, T: Send>(
    wanted: &[(&str, &'a Environment)],
    work: impl Fn(&str, &'a Environment) -> T + Sync,
) -> HashMap<Digest, T> {
    let distinct: HashMap<_, _> = wanted.iter().rev().map(|it| (it.1.image.digest(), it)).collect();
    let distinct = Vec::from_iter(distinct);
    let results = map_in_parallel(&distinct, cores(), |(_, it)| work(it.0, it.1));
    distinct.into_iter().map(|it| it.0).zip(results).collect()
}

/// One image of a task.
#[derive(Serialize)]
pub struct Built {
    pub task: String,
    /// A service's name, after `judge/` if it is a separate judge's.
    pub service: String,
    pub digest: Option<Digest>,
    pub error: Option<Error>,
    #[serde(skip)]
    pub image: Option<Image>,
}

impl Engine {
    /// Builds all that these tasks run on. The first image of each is the agent's.
    pub fn build_images(
        &self,
        tasks: &[Task],
        settings: &Settings,
        observer: Observer,
    ) -> Result<Vec<Built>> {
        let mut all = Vec::new();
        for task in tasks {
            let phases = task.phases.list.iter().map(|it| format!("{}/judge/", it.name));
            let sides = phases.chain(["judge/".into()]).zip(task.judges());
            let judges =
                sides.filter_map(|(side, it)| Some((side, &it.separate.as_ref()?.environment)));
            for (side, main) in [(String::new(), &task.environment)].into_iter().chain(judges) {
                let sidecars = main.sidecars.iter().map(|it| (&*it.name, &it.environment));
                let services = [(MAIN, main)].into_iter().chain(sidecars);
                all.extend(services.map(|(name, it)| (&*task.name, format!("{side}{name}"), it)));
            }
        }
        let wanted: Vec<_> = all.iter().map(|it| (it.0, it.2)).collect();
        let images = self.stream(None, observer, |emitter| {
            emitter.withhold(tasks);
            build(self, &wanted, settings, &self.gateway(settings, 0.0), emitter)
        })?;
        let held_out: BTreeMap<_, _> =
            tasks.iter().map(|it| (&*it.name, it.is_held_out())).collect();
        let describe = |(task, service, environment): (&str, String, &Environment)| {
            let built = images[&environment.image.digest()].clone();
            let error = built.clone().err().map(|it| match held_out[task] {
                true => Error::new("the image of this held-out task cannot be built"),
                false => it.error,
            });
            let image = built.ok();
            Built {
                task: task.into(),
                service,
                digest: image.as_ref().map(Image::digest),
                error,
                image,
            }
        };
        Ok(all.into_iter().map(describe).collect())
    }
}

/// What all builds of one run share.
#[derive(Clone, Copy)]
pub struct Depot<'a> {
    pub engine: &'a Engine,
    pub settings: &'a Settings,
    pub gateway: &'a Gateway,
}

impl<'a> Depot<'a> {
    /// For one build, whose time runs from now.
    pub fn yard(self, timeout_sec: f64, announce: &'a dyn Fn(&str)) -> impl Site + 'a {
        Yard { depot: self, announce, began: Instant::now(), timeout_sec }
    }
}

struct Yard<'a> {
    depot: Depot<'a>,
    announce: &'a dyn Fn(&str),
    began: Instant,
    timeout_sec: f64,
}

impl Site for Yard<'_> {
    fn blobs(&self) -> &dyn Blobs {
        &*self.depot.engine.store
    }

    /// No agent runs in a build, so it may reach private mirrors.
    fn connect(
        &self,
        listener: TcpListener,
        strays: Option<(TcpListener, UdpSocket)>,
    ) -> Result<(Env, Box<dyn Send>)> {
        let Depot { settings, gateway, .. } = self.depot;
        let policy = Policy { allow_hosts: settings.allow_hosts.clone(), private: true };
        let mut egress = gateway.egress(listener, policy)?;
        if let Some((connections, lookups)) = strays {
            egress.catch(connections, lookups)?;
        }
        Ok((egress.env().into_iter().collect(), Box::new(egress)))
    }

    /// A model provider's key is never handed over.
    fn secret(&self, name: &str) -> Option<String> {
        let Depot { engine, settings, gateway } = self.depot;
        let allowed =
            settings.allow_env.iter().any(|it| it == name) && !gateway.is_provider_key(name);
        allowed.then(|| (engine.machine.gateway.lookup)(name)).flatten()
    }

    fn announce(&self, step: &str) {
        (self.announce)(step);
    }

    fn go_on(&self) -> bool {
        !self.depot.engine.is_cancelled() && self.began.elapsed().as_secs_f64() < self.timeout_sec
    }
}
