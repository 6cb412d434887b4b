//! Verdicts that an agent cannot forge, and that honest work keeps.

mod afterwards;
mod cases;
mod faults;
mod judges;
mod services;

use serde_json::Value;
use trialrun_scripted::Server;

use crate::support::{Project, User};

fn as_each_user(test: impl Fn(Project)) {
    test(Project::new());
    User::ordinary().into_iter().map(Project::of).for_each(test);
}

fn scores(run: &Value) -> Value {
    run["trials"].as_array().unwrap().iter().map(|it| it["score"].clone()).collect()
}

/// With the flags that make the server's model the judge's.
fn with_model(project: Project, server: &Server) -> (Project, String) {
    let flags = format!("--judge-model openai/m --base-url {}/v1", server.url());
    (project.env("OPENAI_API_KEY", "sk-for-the-scripted-server"), flags)
}
