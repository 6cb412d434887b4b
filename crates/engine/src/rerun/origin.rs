//! Reads agents, and remembers from where.

use trialrun_core::{Agent, Blobs, Model, Origin, Result, Settings, Warning};

use crate::agents::check_name_is_free;
use crate::{BUILTIN, builtin_agents, load_agents};

/// Adds each named agent to `agents`, with its own model or else with each of `models`.
pub fn read_agents(
    named: &[(String, Option<Model>)],
    models: &[Model],
    agents: &mut Vec<Agent>,
    settings: &mut Settings,
    blobs: &dyn Blobs,
) -> Result<Vec<Warning>> {
    let (builtins, mut warnings) = (builtin_agents()?, Vec::new());
    for (name, own) in named {
        let models = if own.is_some() { own.as_slice() } else { models };
        let (read, more) = load_agents(std::slice::from_ref(name), models, blobs)?;
        warnings.extend(more);
        let source = match std::fs::canonicalize(name) {
            Ok(path) if builtins.iter().all(|it| it.name != *name) => path.display().to_string(),
            _ => format!("{BUILTIN}{}", name.strip_prefix(BUILTIN).unwrap_or(name)),
        };
        let is_repeated = named.iter().filter(|it| it.0 == *name).count() > 1;
        for mut agent in read {
            if let Some(model) = own.as_ref().filter(|_| is_repeated) {
                agent.name = format!("{}@{model}", agent.name);
            }
            check_name_is_free(&agent, agents)?;
            let origin = Origin { source: source.clone(), digest: agent.digest() };
            settings.agent_origins.insert(agent.name.clone(), origin);
            agents.push(agent);
        }
    }
    Ok(warnings)
}
