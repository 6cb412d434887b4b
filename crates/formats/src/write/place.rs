//! An environment as a table of `task.toml` and a folder.

use serde_json::{Value, json};
use trialrun_core::{Environment, Health, Network, Recipe, Result, Service};
use trialrun_plumbing::quoted;

use super::compose::{self, COMPOSE_FILE};
use super::dockerfile::{parsed, render};
use super::output::Output;
use super::settings::joined;
use super::unlay::unlay;

const IGNORE_FILES: [&str; 2] = [".dockerignore", "Dockerfile.dockerignore"];

/// Writes what defines its images into `home`, and gives its table.
pub fn write(environment: &Environment, home: &str, output: &mut Output) -> Result<Value> {
    output.folder(home)?;
    let is_alone = environment.sidecars.is_empty() && environment.service == Service::default();
    let image = &if is_alone {
        unlay(&environment.image, None, output)?
    } else {
        environment.image.clone()
    };
    let is_named = image.is_only_a_name();
    let built = if is_named { image.fallback.as_deref() } else { Some(image) };
    let name = match built {
        _ if !is_alone => compose::write(environment, home, output)?,
        Some(recipe) if !write_build(recipe, home, output)? => {
            compose::write(environment, home, output)?
        }
        _ => is_named.then(|| image.from.clone()),
    };
    Ok(joined([table(environment), json!({ "docker_image": name })]))
}

/// All but the image.
pub fn table(environment: &Environment) -> Value {
    let own = json!({
        "build_timeout_sec": environment.build_timeout_sec,
        "workdir": environment.workdir,
        "env": environment.env,
        "cpus": environment.limits.cpus,
        "memory_mb": environment.limits.memory_mb,
        "storage_mb": environment.limits.storage_mb,
        "healthcheck": environment.ready.as_ref().map(health),
    });
    joined([own, network(Some(outside(environment)))])
}

/// That of the services which have a way out.
pub fn outside(environment: &Environment) -> &Network {
    let mut all = environment.with_sidecars().map(|it| &it.network);
    all.find(|it| **it != Network::None).unwrap_or(&Network::None)
}

pub fn network(network: Option<&Network>) -> Value {
    match network {
        None => json!({}),
        Some(Network::None) => json!({ "network_mode": "no-network" }),
        Some(Network::Public) => json!({ "network_mode": "public" }),
        Some(Network::Allowlist(hosts)) => {
            json!({ "network_mode": "allowlist", "allowed_hosts": hosts })
        }
    }
}

pub fn health(health: &Health) -> Value {
    let command = match &health.argv[..] {
        [shell, flag, text] if shell == "bash" && flag == "-c" => text.clone(),
        argv => Vec::from_iter(argv.iter().map(|it| quoted(it))).join(" "),
    };
    json!({
        "command": command,
        "interval_sec": health.interval_sec,
        "timeout_sec": health.timeout_sec,
        "start_period_sec": health.start_period_sec,
        "retries": health.retries,
    })
}

/// The context, with a Dockerfile that is no part of it unless it was. False, with nothing
/// written, if that takes a compose file.
fn write_build(recipe: &Recipe, home: &str, output: &Output) -> Result<bool> {
    let top = output.top(recipe.context)?;
    let is_told = recipe.foreign.iter().any(|it| it.target.is_some() || !it.arguments.is_empty());
    if is_told || top.has(COMPOSE_FILE) {
        return Ok(false);
    }
    if top.has("Dockerfile") {
        let own = parsed(&top.dockerfile).map(|it| Recipe { context: recipe.context, ..it });
        let is_same = own.is_some_and(|it| it.digest() == recipe.digest());
        return if is_same {
            output.unpack(home, recipe.context).map(|()| true)
        } else {
            Ok(false)
        };
    }
    if top.has(IGNORE_FILES[1]) {
        return Ok(false);
    }
    output.unpack(home, recipe.context)?;
    output.file(&format!("{home}/Dockerfile"), &render(recipe)?)?;
    if recipe.context.is_some() {
        let name = IGNORE_FILES[usize::from(top.has(IGNORE_FILES[0]))];
        output.file(&format!("{home}/{name}"), &format!("Dockerfile\n{name}\n"))?;
    }
    Ok(true)
}
