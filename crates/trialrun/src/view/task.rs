//! Tasks, as their authors would want to check them.

use std::borrow::Cow;

use serde::Serialize;
use trialrun_core::{Digest, Environment, Method, Network, Recipe, Sidecar, Task};
use trialrun_engine::dataset::stand_in;

use super::results::section;
use super::{count, one_line, table};

#[derive(Serialize)]
pub struct Listing<'a> {
    name: &'a str,
    source: &'a str,
    digest: Digest,
    image: String,
    network: Network,
    held_out: bool,
    metadata: serde_json::Map<String, serde_json::Value>,
}

fn shown(task: &Task) -> Cow<'_, Task> {
    if task.is_held_out() { Cow::Owned(stand_in(task)) } else { Cow::Borrowed(task) }
}

pub fn listing(task: &Task) -> Listing<'_> {
    let shown = shown(task);
    Listing {
        name: &task.name,
        source: &task.source,
        digest: task.digest(),
        image: shown.environment.image.from.clone(),
        network: shown.environment.network.clone(),
        held_out: task.is_held_out(),
        metadata: shown.metadata.clone(),
    }
}

pub fn list(tasks: &[Task]) -> String {
    table(
        ["task", "difficulty", "visibility", "image", "network", "source"],
        tasks.iter().map(shown).map(|it| {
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

/// `shown` is the task itself, or its stand-in if it is held out.
pub fn text(task: &Task, shown: &Task) -> String {
    let (environment, judge) = (&shown.environment, &task.judge);
    let limits = [
        task.agent_timeout_sec.map(|it| format!("{it} s")),
        environment.limits.cpus.map(|it| format!("{it} CPU")),
        environment.limits.memory_mb.map(|it| format!("{it} MB of memory")),
        environment.limits.storage_mb.map(|it| format!("{it} MB of storage")),
        environment.limits.processes.map(|it| format!("{it} processes")),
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
        ("image", image(&environment.image)),
        ("network", networks(shown)),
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
    let judges = shown.judge.separate.iter().flat_map(|it| sidecars(&it.environment, "judge"));
    let facts = (facts.into_iter())
        .chain(sidecars(environment, "agent").map(|it| ("sidecar", it)))
        .chain(judges.map(|it| ("sidecar", format!("the judge's {it}"))));
    let facts = table(["", ""], facts.map(|(name, value)| [name.to_owned(), value]));
    format!(
        "Task {}\n\n{facts}{}",
        one_line(&task.name),
        section("Instruction", &shown.instruction)
    )
}

fn image(recipe: &Recipe) -> String {
    match recipe.steps.len() {
        0 => recipe.from.clone(),
        steps => format!("{} and {}", recipe.from, count(steps, "step")),
    }
}

fn networks(task: &Task) -> String {
    let agents = task.agent_network();
    let others: String =
        [(&task.environment.network, "before it"), (task.judge_network(), "for the judge")]
            .iter()
            .filter(|(network, _)| *network != agents)
            .map(|(network, when)| format!("; {network} {when}"))
            .collect();
    if others.is_empty() { agents.to_string() } else { format!("{agents} for the agent{others}") }
}

/// `who` works in `main`.
fn sidecars(main: &Environment, who: &str) -> impl Iterator<Item = String> {
    main.sidecars.iter().map(move |Sidecar { name, environment }| {
        let service = &environment.service;
        let is_reached = service.networks.iter().any(|it| main.service.networks.contains(it));
        let facts = [
            Some(format!("{name}: {}", image(&environment.image))),
            (!service.aliases.is_empty())
                .then(|| format!("also named {}", service.aliases.join(" and "))),
            service.runs_once.then(|| "runs once".into()),
            (!is_reached).then(|| format!("out of the {who}'s reach")),
            (environment.network != main.network)
                .then(|| format!("outside network: {}", environment.network)),
        ];
        facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    })
}
