//! From what the user named to agents.

use std::path::Path;

use trialrun_agents::{ModelUse, model_use};
use trialrun_catalog as catalog;
use trialrun_core::{Agent, Blobs, Error, Model, Result, Warning};
use trialrun_formats as formats;

use crate::BUILTIN;

pub fn builtin_agents() -> Result<Vec<Agent>> {
    catalog::names("agents").into_iter().filter_map(builtin_agent).collect()
}

fn builtin_agent(name: &str) -> Option<Result<Agent>> {
    let text = catalog::text(&format!("agents/{name}.toml"))?;
    Some(formats::load_embedded_agent(&format!("{BUILTIN}{name}"), text))
}

/// Each agent that can use a model is paired with each model.
pub fn load_agents(
    names: &[String],
    models: &[Model],
    blobs: &dyn Blobs,
) -> Result<(Vec<Agent>, Vec<Warning>)> {
    let (mut agents, mut warnings) = (Vec::<Agent>::new(), Vec::new());
    for name in names {
        let agent = load_agent(name, blobs, &mut warnings)?;
        let paired = match (model_use(&agent.program), models) {
            (ModelUse::Always, []) => {
                return Err(Error::new(format!("agent `{}` needs a model", agent.name))
                    .hint("give -m PROVIDER/MODEL"));
            }
            (ModelUse::Never, _) | (_, []) => vec![agent],
            (_, [model]) => vec![Agent { model: Some(model.clone()), ..agent }],
            _ => {
                let with = |model: &Model| Agent {
                    name: format!("{}@{model}", agent.name),
                    model: Some(model.clone()),
                    ..agent.clone()
                };
                models.iter().map(with).collect()
            }
        };
        for agent in paired {
            if agents.iter().any(|other| other.name == agent.name) {
                return Err(Error::new(format!("two agents are named `{}`", agent.name)).hint(
                    "give each its own `name` in agent.toml; for repeats of one agent, use -k",
                ));
            }
            agents.push(agent);
        }
    }
    Ok((agents, warnings))
}

fn load_agent(name: &str, blobs: &dyn Blobs, warnings: &mut Vec<Warning>) -> Result<Agent> {
    if let Some(agent) = builtin_agent(name.strip_prefix(BUILTIN).unwrap_or(name)) {
        if Path::new(name).join("agent.toml").is_file() {
            warnings.push(
                Error::new(format!("`{name}` is the built-in agent, not the folder"))
                    .hint(format!("write ./{name} for the folder")),
            );
        }
        return agent;
    }
    if !name.contains('/') && !Path::new(name).exists() {
        let known = catalog::names("agents");
        return Err(Error::new(format!("there is no agent `{name}`")).hint(
            match formats::nearest(name, known.iter().copied()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => {
                    format!("give a folder with an agent.toml, or one of: {}", known.join(", "))
                }
            },
        ));
    }
    formats::load_agent(Path::new(name), blobs).map(|(agent, more)| {
        warnings.extend(more);
        agent
    })
}
