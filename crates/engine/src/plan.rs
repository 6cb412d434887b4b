//! A run made ready: its inputs checked, its images built and everything named by digest.

use std::collections::BTreeSet;
use std::sync::Arc;

use trialrun_core::{
    Agent, Blobs, Context, Env, Error, Event, Fault, LockedTask, Program, Result, Run, Task,
};
use trialrun_gateway::{Config, Gateway, Policy};
use trialrun_sandbox::{Image, Provider};

use crate::install::{self, Installed};
use crate::secrets::Discreet;
use crate::stream::Emitter;
use crate::variables::{Asker, Variables, asked};
use crate::{Engine, holdout, images};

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
}

pub struct Ready {
    pub task: Task,
    pub image: Result<Image, Fault>,
    pub judge_image: Option<Result<Image, Fault>>,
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
        let settings = &run.settings;
        let gateway = Gateway::new(Config {
            base_url: engine.machine.gateway.base_url.clone().or(settings.base_url.clone()),
            run_budget_usd: settings.budget_usd,
            already_spent_usd: spent_usd,
            ..engine.machine.gateway.clone()
        });
        let lookup = engine.machine.gateway.lookup.clone();
        let variables =
            Variables { lookup, gateway: gateway.clone(), allowed: settings.allow_env.clone() };
        let agents = if purpose == Purpose::Attempt { &run.agents[..] } else { &[] };
        check_models(&run, agents, &tasks, &variables)?;
        Policy { allow_hosts: settings.allow_hosts.clone(), private: false }.check()?;
        trialrun_judge::globs(&settings.allow_change)?;
        if purpose == Purpose::Attempt {
            holdout::admit(engine, &run, &tasks)?;
        }
        let secrets = check_variables(agents, &tasks, &variables, emitter)?;

        let provider = engine.provider()?;
        let installed = install::prepare(engine, &mut run, &tasks, purpose, &gateway, emitter)?;
        let settings = &run.settings;
        let mut kept = std::collections::HashMap::new();
        for digest in run.tasks.iter().filter_map(|it| it.image).collect::<BTreeSet<_>>() {
            kept.extend(provider.image(digest)?.map(|image| (digest, image)));
        }
        let kept = |index: usize| run.tasks.get(index).and_then(|it| kept.get(&it.image?));
        let own = tasks
            .iter()
            .enumerate()
            .filter(|it| kept(it.0).is_none())
            .map(|(_, task)| (&*task.name, &task.environment));
        let judges = tasks
            .iter()
            .filter_map(|task| Some((&*task.name, &task.judge.separate.as_ref()?.environment)));
        let built = images::build(
            engine,
            &own.chain(judges).collect::<Vec<_>>(),
            settings,
            &gateway,
            emitter,
        )?;
        let ready = |(index, task): (usize, Task)| Ready {
            image: kept(index).map_or_else(
                || built[&task.environment.image.digest()].clone(),
                |it| Ok(it.clone()),
            ),
            judge_image: task
                .judge
                .separate
                .as_ref()
                .map(|it| built[&it.environment.image.digest()].clone()),
            task,
        };
        let tasks: Vec<_> = tasks.into_iter().enumerate().map(ready).collect();
        run.tasks = tasks.iter().map(|it| it.lock(&*engine.store)).collect::<Result<_>>()?;
        let blobs = Arc::new(Discreet::new(engine.store.clone(), secrets));
        Ok(Self { engine, provider, run, tasks, installed, gateway, variables, blobs })
    }
}

impl Ready {
    fn lock(&self, blobs: &dyn Blobs) -> Result<LockedTask> {
        let (task, digest) =
            (&self.task, |image: &Result<Image, Fault>| image.as_ref().ok().map(Image::digest));
        let cluster =
            ["cluster", "template"].iter().find_map(|key| task.metadata.get(*key)?.as_str());
        Ok(LockedTask {
            name: task.name.clone(),
            held_out: task.is_held_out(),
            cluster: cluster.map(String::from),
            record: blobs.put(&serde_json::to_vec(task).context("cannot store a task")?)?,
            digest: task.digest(),
            judge: task.judge.digest(),
            image: digest(&self.image),
            judge_image: self.judge_image.as_ref().and_then(digest),
        })
    }
}

/// Whose word an agent's declared variables are: the oracle's come from the task.
pub fn asker(agent: &Agent) -> Asker {
    if agent.program == Program::Oracle { Asker::Task } else { Asker::Agent }
}

fn check_models(run: &Run, agents: &[Agent], tasks: &[Task], variables: &Variables) -> Result<()> {
    let (settings, gateway) = (&run.settings, &variables.gateway);
    let mut judges = Vec::from_iter(settings.judge_model.clone());
    for task in tasks {
        agents.iter().try_for_each(|agent| trialrun_agents::check(agent, task))?;
        judges.extend(trialrun_judge::check(task, settings)?);
        let needed = asked(&task.judge.env)
            .find(|(name, default)| default.is_none() && gateway.is_provider_key(name));
        if let (Some((name, _)), None) = (needed, &settings.judge_model) {
            return Err(Error::new(format!(
                "the judge asks for `{name}`, and gets a token for one model instead"
            ))
            .at(&task.source, None)
            .hint("name that model with --judge-model PROVIDER/MODEL"));
        }
    }
    judges.sort_by_key(ToString::to_string);
    judges.dedup();
    let agents = agents.iter().filter_map(|agent| agent.model.as_ref());
    let capped =
        agents.map(|model| (model, settings.max_cost_usd.or(settings.budget_usd).is_some()));
    for (model, is_capped) in
        capped.chain(judges.iter().map(|model| (model, settings.budget_usd.is_some())))
    {
        gateway.check(model)?;
        if is_capped {
            gateway.check_price(model)?;
        }
    }
    Ok(())
}

/// Gives the host's values that some sandbox will get.
fn check_variables(
    agents: &[Agent],
    tasks: &[Task],
    variables: &Variables,
    emitter: &Emitter,
) -> Result<BTreeSet<(String, String)>> {
    let (mut secrets, mut wanted) = (BTreeSet::new(), BTreeSet::new());
    for task in tasks {
        let separate = task.judge.separate.as_ref().map(|it| &it.environment.env);
        let own = [&task.environment.env, &task.judge.env]
            .into_iter()
            .chain(separate)
            .map(|env| (env, Asker::Task));
        let declared = agents
            .iter()
            .filter_map(|agent| Some((trialrun_agents::declared_env(agent, task)?, asker(agent))));
        for (env, asker) in own.chain(declared) {
            variables.fill(env, asker, &Env::new()).map_err(|error| match asker {
                Asker::Task => error.at(&task.source, None),
                Asker::Agent => error.during("an agent asks for a variable"),
            })?;
            secrets.extend(variables.handed_over(env, asker));
            wanted.extend(asked(env).map(|(name, _)| name));
        }
        // A control runs the reference solution, whatever the agents are.
        secrets.extend(
            task.solution.iter().flat_map(|it| variables.handed_over(&it.env, Asker::Task)),
        );
    }
    for name in variables
        .allowed
        .iter()
        .filter(|name| !agents.is_empty() && !wanted.contains(name.as_str()))
    {
        let warning = Error::new(format!("no task asks for `{name}`, so none gets it"));
        emitter
            .emit(Event::Warning(warning.hint(format!(
                "a task asks with {name} = \"${{{name}}}\" under [environment.env]"
            ))));
    }
    Ok(secrets)
}
