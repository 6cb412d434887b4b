//! From what the user named to agents.

use std::path::Path;

use trialrun_agents::{ModelUse, model_use};
use trialrun_catalog as catalog;
use trialrun_core::{Agent, Blobs, Env, Error, Model, Program, Result, Warning};
use trialrun_formats as formats;

use crate::BUILTIN;

const ACP: &str = "acp:";

pub fn builtin_agents() -> Result<Vec<Agent>> {
    catalog::names("agents").into_iter().map(builtin_agent).collect()
}

/// `NAME` or `NAME@VERSION`.
pub fn builtin_agent(name: &str) -> Result<Agent> {
    formats::builtin_agent(name.strip_prefix(BUILTIN).unwrap_or(name)).unwrap_or_else(|| {
        let known = catalog::names("agents");
        let plain = name.split('@').next().unwrap_or(name);
        Err(Error::new(format!("there is no agent `{name}`")).hint(
            match formats::nearest(plain, known.iter().copied()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => {
                    format!("give a folder with an agent.toml, or one of: {}", known.join(", "))
                }
            },
        ))
    })
}

/// Each agent that can use a model is paired with each model.
pub fn load_agents(
    names: &[String],
    models: &[Model],
    blobs: &dyn Blobs,
) -> Result<(Vec<Agent>, Vec<Warning>)> {
    let (mut agents, mut warnings) = (Vec::<Agent>::new(), Vec::new());
    for name in names {
        let agent = load_agent(name, !models.is_empty(), blobs, &mut warnings)?;
        let paired = match (model_use(&agent), models) {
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
            check_name_is_free(&agent, &agents)?;
            agents.push(agent);
        }
    }
    Ok((agents, warnings))
}

pub(crate) fn check_name_is_free(agent: &Agent, others: &[Agent]) -> Result<()> {
    if others.iter().any(|other| other.name == agent.name) {
        return Err(Error::new(format!("two agents are named `{}`", agent.name))
            .hint("give each its own `name` in agent.toml; for repeats of one agent, use -k"));
    }
    Ok(())
}

/// What a built-in agent's file says in a first line that starts with `# Warning: `.
fn caveat(agent: &Agent) -> Option<Warning> {
    let text = catalog::text(&format!("agents/{}.toml", agent.name.split('@').next()?))?;
    Some(Error::new(text.lines().next()?.strip_prefix("# Warning: ")?))
}

fn load_agent(
    name: &str,
    has_model: bool,
    blobs: &dyn Blobs,
    warnings: &mut Vec<Warning>,
) -> Result<Agent> {
    if let Some(command) = name.strip_prefix(ACP) {
        if command.trim().is_empty() || command.contains(char::is_control) {
            return Err(Error::new("`acp:` must be followed by a command, on one line")
                .hint("write it like -a 'acp:my-agent --acp'"));
        }
        let program = Program::Command { command: command.into(), files: None, env: Env::new() };
        let mut agent = Agent::new(name, program);
        agent.setup.acp = true;
        return Ok(agent);
    }
    if let Some(agent) = formats::builtin_agent(name.strip_prefix(BUILTIN).unwrap_or(name)) {
        if Path::new(name).join("agent.toml").is_file() {
            warnings.push(
                Error::new(format!("`{name}` is the built-in agent, not the folder"))
                    .hint(format!("write ./{name} for the folder")),
            );
        }
        warnings.extend(agent.iter().filter_map(caveat));
        return agent;
    }
    if !name.contains('/') && !Path::new(name).exists() {
        return builtin_agent(name);
    }
    let load = if has_model { formats::load_agent_with_model } else { formats::load_agent };
    load(Path::new(name), blobs).map(|(agent, more)| {
        warnings.extend(more);
        warnings.extend(crate::skills::drift(Path::new(name), &agent));
        agent
    })
}
