//! An environment's services as a compose file, in JSON, which is YAML too.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use trialrun_core::{
    CONTENT, Environment, Health, MAIN, Network, Operation, Recipe, Result, asked_variable,
};

use super::dockerfile::render;
use super::output::Output;
use super::settings::joined;
use super::unlay::{is_laid, unlay};
use super::{place, plain_name};
use crate::compose::LOGS;

pub const COMPOSE_FILE: &str = "docker-compose.yaml";

/// Gives the name of the main image, if that is not built.
pub fn write(main: &Environment, home: &str, output: &mut Output) -> Result<Option<String>> {
    let sidecars = main.sidecars.iter().map(|it| (&*it.name, &it.environment));
    let members: BTreeMap<_, _> = [(MAIN, main)].into_iter().chain(sidecars).collect();
    let (mut services, mut shared, mut named) = (BTreeMap::new(), BTreeSet::new(), None);
    for (name, member) in &members {
        let (folder, mut recipe) = (format!("services/{}", plain_name(name)), member.image.clone());
        if recipe.fallback.take().is_some() {
            output.notes.insert("the Dockerfile that its image falls back on is left out".into());
        }
        // Only what is laid last can be a mount.
        let mounted = recipe.steps.iter().rev().take_while(|it| is_laid(it)).count();
        if recipe.all_steps().filter(|it| is_laid(it)).count() > mounted {
            recipe = unlay(&recipe, None, output)?;
        }
        let volumes = volumes(member, &mut recipe, (home, &folder), &mut shared, output)?;
        let image = match recipe.is_only_a_name() {
            true if *name == MAIN => {
                named = Some(recipe.from);
                json!({})
            }
            true => json!({ "image": escaped(&recipe.from) }),
            false => build(&recipe, home, &folder, output)?,
        };
        let own = if *name == MAIN { json!({}) } else { beside_main(member) };
        let wiring = wiring(member, &members);
        services.insert(name, joined([image, own, wiring, json!({ "volumes": volumes })]));
    }
    let (mut networks, is_open) = (BTreeMap::new(), *place::outside(main) != Network::None);
    for member in members.values() {
        for name in &member.service.networks {
            let network = networks.entry(name).or_insert(json!({}));
            if is_open && member.network == Network::None {
                network["internal"] = true.into();
            }
        }
    }
    let volumes = members.values().flat_map(|it| &it.service.volumes);
    let volumes: BTreeMap<_, _> =
        volumes.filter(|it| it.bound().is_none()).map(|it| (&it.name, json!({}))).collect();
    let all = joined([json!({ "services": services, "networks": networks, "volumes": volumes })]);
    output.file(&format!("{home}/{COMPOSE_FILE}"), &format!("{all:#}\n"))?;
    Ok(named)
}

fn escaped(text: &str) -> String {
    text.replace('$', "$$")
}

fn words(argv: &[String]) -> Vec<String> {
    argv.iter().map(|it| escaped(it)).collect()
}

fn build(recipe: &Recipe, home: &str, folder: &str, output: &Output) -> Result<Value> {
    let context = format!("{home}/{folder}/context");
    output.folder(&context)?;
    output.unpack(&context, recipe.context)?;
    output.file(&format!("{home}/{folder}/Dockerfile"), &render(recipe)?)?;
    if output.top(recipe.context)?.has(".dockerignore") {
        output.file(&format!("{home}/{folder}/Dockerfile.dockerignore"), "")?;
    }
    let arguments = recipe.foreign.iter().flat_map(|it| &it.arguments);
    let build = json!({
        "context": format!("./{folder}/context"),
        "dockerfile": "../Dockerfile",
        "target": recipe.foreign.as_ref().map(|it| &it.target),
        "args": BTreeMap::from_iter(arguments.map(|(name, it)| (name, escaped(it)))),
    });
    Ok(json!({ "build": joined([build]) }))
}

/// The recipe loses the folders that are laid over it, and they become mounts.
fn volumes(
    member: &Environment,
    recipe: &mut Recipe,
    (home, folder): (&str, &str),
    shared: &mut BTreeSet<String>,
    output: &mut Output,
) -> Result<Vec<Value>> {
    let mut laid = BTreeMap::new();
    while let Some(Operation::Lay { files, at }) = recipe.steps.last().map(|it| &it.operation) {
        laid.entry(at.clone()).or_insert(*files);
        recipe.steps.pop();
    }
    let mount = |kind, source: &str, at: &str, read_only| json!({ "type": kind, "source": source, "target": escaped(at), "read_only": read_only });
    let mut mounts = Vec::new();
    for volume in &member.service.volumes {
        if let Some(logs) = volume.bound().filter(|it| it.starts_with('/')) {
            let source =
                LOGS.iter().find(|it| it.1 == logs).map(|it| format!("${{HOST_{}_PATH}}", it.0));
            mounts.extend(source.map(|it| mount("bind", &it, &volume.at, volume.read_only)));
            continue;
        }
        if volume.bound().is_none() {
            mounts.push(mount("volume", &volume.name, &volume.at, volume.read_only));
            continue;
        }
        let (path, files) =
            (format!("shared/{}", plain_name(&volume.name)), laid.remove(&volume.at));
        if shared.insert(path.clone()) {
            output.unpack(&format!("{home}/{path}"), files)?;
        }
        mounts.push(mount("bind", &format!("./{path}/{CONTENT}"), &volume.at, volume.read_only));
    }
    for (number, (at, files)) in (1..).zip(laid) {
        let path = format!("{folder}/mount-{number}");
        output.unpack(&format!("{home}/{path}"), Some(files))?;
        mounts.push(mount("bind", &format!("./{path}/{CONTENT}"), &at, false));
        output.notes.insert("it mounts its own files, which trials under Harbor can change".into());
    }
    Ok(mounts)
}

/// What `main` has in `task.toml`.
fn beside_main(sidecar: &Environment) -> Value {
    let env = sidecar.env.iter().map(|(name, value)| {
        (name, if asked_variable(value).is_some() { value.clone() } else { escaped(value) })
    });
    json!({
        "environment": BTreeMap::from_iter(env),
        "working_dir": sidecar.workdir.as_deref().map(escaped),
        "cpus": sidecar.limits.cpus,
        "mem_limit": sidecar.limits.memory_mb.map(|it| format!("{it}m")),
        "pids_limit": sidecar.limits.processes,
    })
}

fn wiring(member: &Environment, members: &BTreeMap<&str, &Environment>) -> Value {
    let service = &member.service;
    let waiting = service.after.iter().map(|name| {
        let condition = match members.get(&**name) {
            Some(other) if other.service.runs_once => "service_completed_successfully",
            Some(other) if has_health(other) => "service_healthy",
            _ => "service_started",
        };
        (name, json!({ "condition": condition }))
    });
    let aliases = joined([json!({ "aliases": service.aliases })]);
    let is_cut_off = service.networks.is_empty() && members.len() > 1;
    // An empty list has a meaning here, and `joined` would drop it.
    let argv = |argv: &Vec<String>| if argv.is_empty() { json!("") } else { json!(words(argv)) };
    json!({
        "entrypoint": service.entrypoint.as_ref().map(argv),
        "command": service.command.as_ref().map(argv),
        "user": service.user,
        "stdin_open": service.open_input.then_some(true),
        "healthcheck": service.health.as_ref().map(health),
        "depends_on": BTreeMap::from_iter(waiting),
        "networks": BTreeMap::from_iter(service.networks.iter().map(|it| (it, &aliases))),
        "network_mode": is_cut_off.then_some("none"),
    })
}

fn has_health(member: &Environment) -> bool {
    let images = member.image.steps.iter().rev().find_map(|it| match &it.operation {
        Operation::Health(health) => Some(health.as_ref()),
        _ => None,
    });
    member.service.health.as_ref().or(images.flatten()).is_some_and(|it| !it.argv.is_empty())
}

fn health(health: &Health) -> Value {
    let kind = if health.argv.is_empty() { "NONE" } else { "CMD" };
    json!({
        "test": ([vec![kind.into()], words(&health.argv)].concat()),
        "interval": format!("{}s", health.interval_sec),
        "timeout": format!("{}s", health.timeout_sec),
        "start_period": format!("{}s", health.start_period_sec),
        "retries": health.retries,
    })
}
