//! Tasks, as their authors would want to check them.

use serde::Serialize;
use trialrun_core::{Digest, Method, Network, Task};
use trialrun_engine::dataset::stand_in;

use super::results::section;
use super::{count, one_line, table};

#[derive(Serialize)]
pub struct Listing<'a> {
    name: &'a str,
    source: &'a str,
    digest: Digest,
    image: &'a str,
    network: &'a Network,
    held_out: bool,
    metadata: serde_json::Map<String, serde_json::Value>,
}

pub fn listing(task: &Task) -> Listing<'_> {
    let (image, network) = (&task.environment.image.from, &task.environment.network);
    Listing {
        name: &task.name,
        source: &task.source,
        digest: task.digest(),
        image,
        network,
        held_out: task.is_held_out(),
        metadata: if task.is_held_out() { stand_in(task).metadata } else { task.metadata.clone() },
    }
}

pub fn list(tasks: &[Task]) -> String {
    table(
        ["task", "difficulty", "visibility", "image", "network", "source"],
        tasks.iter().map(|it| {
            let difficulty =
                it.metadata.get("difficulty").and_then(|it| it.as_str()).unwrap_or_default();
            [
                it.name.clone(),
                difficulty.into(),
                if it.is_held_out() { "held out" } else { "" }.into(),
                it.environment.image.from.clone(),
                it.agent_network().to_string(),
                it.source.clone(),
            ]
        }),
    )
}

/// `instruction` is the task's own, unless that is held out.
pub fn text(task: &Task, instruction: &str) -> String {
    let (environment, judge) = (&task.environment, &task.judge);
    let steps = (!environment.image.steps.is_empty())
        .then(|| format!(" and {}", count(environment.image.steps.len(), "step")));
    let limits = [
        task.agent_timeout_sec.map(|it| format!("{it} s")),
        environment.limits.cpus.map(|it| format!("{it} CPU")),
        environment.limits.memory_mb.map(|it| format!("{it} MB of memory")),
        environment.limits.storage_mb.map(|it| format!("{it} MB of storage")),
    ];
    let method = match &judge.method {
        Method::Script => "tests/test.sh".into(),
        Method::Criteria(criteria) => count(criteria.len(), "declared check"),
    };
    let place =
        if judge.separate.is_some() { "on a fresh image" } else { "in the agent's sandbox" };
    let facts = [
        ("source", task.source.clone()),
        ("digest", task.digest().short()),
        ("image", format!("{}{}", environment.image.from, steps.unwrap_or_default())),
        ("network", task.agent_network().to_string()),
        (
            "limits",
            limits
                .into_iter()
                .flatten()
                .reduce(|a, b| format!("{a}, {b}"))
                .unwrap_or("none".into()),
        ),
        (
            "judge",
            format!(
                "{method}, {place}, for up to {} s ({})",
                judge.timeout_sec,
                judge.digest().short()
            ),
        ),
        ("solution", task.solution.as_ref().map_or("none".into(), |it| it.entry.clone())),
    ];
    let facts = table(["", ""], facts.map(|(name, value)| [name.to_owned(), value]));
    format!("Task {}\n\n{facts}{}", one_line(&task.name), section("Instruction", instruction))
}
