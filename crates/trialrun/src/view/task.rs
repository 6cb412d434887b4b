//! Tasks, as their authors would want to check them.

use std::borrow::Cow;

use serde::Serialize;
use trialrun_core::{
    Course, Digest, Environment, Judge, Method, Network, Recipe, Sidecar, Task, Total,
};
use trialrun_engine::dataset::stand_in;

use super::results::section;
use super::{count, one_line, table, word};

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
    let grading = match &judge.course {
        Some(course) => format!("one for each of {}", count(course.hurdles.len(), "phase")),
        None => grading(judge),
    };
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
        ("judge", format!("{grading} ({})", judge.digest().short())),
        ("solution", task.solution.as_ref().map_or("none".into(), |it| it.entry.clone())),
    ];
    let judges = shown
        .judges()
        .flat_map(|it| &it.separate)
        .flat_map(|it| sidecars(&it.environment, "judge"));
    let facts = (facts.into_iter())
        .chain(sidecars(environment, "agent").map(|it| ("sidecar", it)))
        .chain(judges.map(|it| ("sidecar", format!("the judge's {it}"))));
    let facts = table(["", ""], facts.map(|(name, value)| [name.to_owned(), value]));
    let body = match &shown.judge.course {
        Some(course) => phases(shown, course),
        None => section("Instruction", &shown.instruction),
    };
    format!("Task {}\n\n{facts}{body}", one_line(&task.name))
}

fn grading(judge: &Judge) -> String {
    let method = match &judge.method {
        Method::Script => "tests/test.sh".into(),
        Method::Printed(_) => "a command that prints its result".into(),
        Method::Criteria(criteria) => count(criteria.len(), "declared check"),
    };
    let place =
        if judge.separate.is_some() { "on a fresh image" } else { "in the agent's sandbox" };
    format!("{method}, {place}, for up to {} s", judge.timeout_sec)
}

fn phases(task: &Task, course: &Course) -> String {
    let (phases, has_points) = (&task.phases, course.total == Total::Points);
    let rows = phases.list.iter().zip(&course.hurdles).map(|(phase, hurdle)| {
        let least = hurdle.least.iter().map(|(name, least)| format!("{name} {least}"));
        [
            phase.name.clone(),
            if has_points { hurdle.points.to_string() } else { String::new() },
            phase.attempts.to_string(),
            phase.timeout_sec.map(|it| format!("{it} s")).unwrap_or_default(),
            phase.network.as_ref().map(ToString::to_string).unwrap_or_default(),
            Vec::from_iter(least).join(", "),
            if hurdle.required { "yes" } else { "" }.into(),
            grading(&hurdle.judge),
        ]
    });
    let header = ["phase", "points", "attempts", "time", "network", "to pass", "required", "judge"];
    let rules = [
        Some(format!("total: {}", word(&course.total))),
        (course.penalty > 0.0).then(|| format!("a failed attempt costs {}", course.penalty)),
        (course.floor > 0.0).then(|| format!("a passed phase earns at least {}", course.floor)),
        Some(if phases.fresh { "a new conversation for each" } else { "one conversation" }.into()),
        course.retest.then(|| "earlier phases are tested again".into()),
        phases.strict.then(|| "a crash or a timeout ends the trial".into()),
    ];
    let rules = Vec::from_iter(rules.into_iter().flatten()).join("; ");
    let instructions = (phases.list.iter())
        .map(|it| section(&one_line(&format!("Instruction of {}", it.name)), &it.instruction));
    section("Phases", &(table(header, rows) + &rules)) + &instructions.collect::<String>()
}

fn image(recipe: &Recipe) -> String {
    match recipe.steps.len() {
        0 => recipe.from.clone(),
        steps => format!("{} and {}", recipe.from, count(steps, "step")),
    }
}

fn networks(task: &Task) -> String {
    let agents = task.agent_network();
    let phases = Vec::from_iter((0..task.phases.list.len()).map(|index| task.phase(index)));
    let judged = phases.iter().chain(phases.is_empty().then_some(task));
    let judges = judged.map(|it| (it.judge_network(), "for the judge"));
    let mut others =
        Vec::from_iter([(&task.environment.network, "before it")].into_iter().chain(judges));
    others.retain(|(network, _)| *network != agents);
    others.dedup();
    let others: String =
        others.iter().map(|(network, when)| format!("; {network} {when}")).collect();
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
