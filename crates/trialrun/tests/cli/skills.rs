//! `skills`, and the authoring skills that `init` installs.

mod authoring;
mod pins;
mod sources;

use std::fs;

use serde_json::Value;

use crate::support::Project;

fn page(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: All about {name}.\n---\n{body}\n")
}

fn read(project: &Project, path: &str) -> String {
    fs::read_to_string(project.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// That field of each skill in a command's JSON.
fn each<'a>(document: &'a Value, field: &str) -> Vec<&'a str> {
    let skills = document["skills"].as_array().unwrap();
    skills.iter().map(|it| it[field].as_str().unwrap_or("-")).collect()
}

/// With a cache of its own, for what git fetches.
fn with_cache(project: Project) -> Project {
    let cache = project.path("cache");
    project.env("TRIALRUN_CACHE", cache.display())
}

/// Of the repository that `Repository` makes.
fn url(project: &Project) -> String {
    format!("file://{}", project.path("shop").display())
}

fn agent_digest(project: &Project, agent: &str) -> String {
    let lock = project.json(&format!("lock {agent} -m openai/m"), 0);
    let origins = lock["settings"]["agent_origins"].as_object().unwrap();
    origins.values().next().unwrap()["digest"].as_str().unwrap().into()
}
