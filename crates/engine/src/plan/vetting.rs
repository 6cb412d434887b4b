//! What stands in the way of a run, and which secrets it hands over, found before it starts.

use std::borrow::Cow;
use std::collections::BTreeSet;

use trialrun_core::{Agent, Env, Error, Event, Program, Run, Task};
use trialrun_gateway::Policy;
use trialrun_sandbox::Provider;

use crate::stream::Emitter;
use crate::variables::{Asker, Variables, asked};

pub(super) fn unsupported(provider: &dyn Provider, tasks: &[Task]) -> impl Iterator<Item = Error> {
    tasks.iter().flat_map(|task| {
        let errors = task.environments().filter_map(|it| provider.check(it).err());
        errors.map(|error| if error.place.is_some() { error } else { error.at(&task.source, None) })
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
