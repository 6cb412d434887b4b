//! From what the user named to tasks and agents.

use std::collections::HashMap;
use std::path::Path;

use trialrun_agents::{ModelUse, model_use};
use trialrun_catalog as catalog;
use trialrun_core::{Agent, Blobs, Error, Model, Result, Task, Warning};
use trialrun_formats::{self as formats, Loaded};

const BUILTIN: &str = "builtin:";

/// Each source is a path or `builtin:SET[/NAME]`. A task named twice is taken once.
pub fn load_tasks(sources: &[String], blobs: &dyn Blobs) -> Result<Loaded, Vec<Error>> {
    let (mut all, mut errors) = (Loaded { tasks: Vec::new(), warnings: Vec::new() }, Vec::new());
    let mut seen: HashMap<String, String> = HashMap::new();
    for source in sources {
        let loaded = match source.strip_prefix(BUILTIN) {
            Some(name) => {
                builtin_tasks(name, blobs).map(|tasks| Loaded { tasks, warnings: Vec::new() })
            }
            None => formats::load_tasks(Path::new(source), blobs),
        };
        let Ok(loaded) = loaded.map_err(|more| errors.extend(more)) else { continue };
        all.warnings.extend(loaded.warnings);
        for task in loaded.tasks {
            match seen.insert(task.name.clone(), task.source.clone()) {
                None => all.tasks.push(task),
                Some(other) if other == task.source => {}
                Some(other) => errors.push(
                    Error::new(format!("this task and {other} are both named `{}`", task.name))
                        .at(&task.source, None)
                        .hint("rename one folder, or give it a `name` under [task] in task.toml"),
                ),
            }
        }
    }
    if errors.is_empty() { Ok(all) } else { Err(errors) }
}

fn builtin_tasks(name: &str, blobs: &dyn Blobs) -> Result<Vec<Task>, Vec<Error>> {
    let (set, only) = name.split_once('/').map_or((name, None), |(set, task)| (set, Some(task)));
    let names = catalog::names(&format!("tasks/{set}"));
    let wanted: Vec<_> =
        names.iter().filter(|it| !set.is_empty() && only.is_none_or(|only| only == **it)).collect();
    if wanted.is_empty() {
        let known =
            if only.is_some() && !names.is_empty() { names } else { catalog::names("tasks") };
        let error = Error::new(format!("there is no `{BUILTIN}{name}`"));
        return Err(vec![error.hint(format!("choose from: {}", known.join(", ")))]);
    }
    let load = |task: &&str| {
        let files = catalog::files(&format!("tasks/{set}/{task}")).unwrap_or_default();
        formats::load_embedded_task(&format!("{BUILTIN}{set}/{task}"), &files, blobs)
    };
    wanted.into_iter().map(load).collect()
}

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
