//! Planning, starting, cancelling and resuming runs.

mod form;

use std::time::{Duration, Instant};

use serde_json::json;
use trialrun_core::{Error, Result, Timestamp};
use trialrun_engine::keep;
use trialrun_engine::rerun::Preview;

use crate::http::{Answered, Reply, Request};
use crate::routes::{Field, Kind, NEXT_PAGE, Route};
use crate::workbench::Workbench;
use crate::{project, ui};

/// A refusal that comes sooner is the request's answer. A later one is on the run's page.
const PATIENCE: Duration = Duration::from_secs(3);

/// Each is the flag of `trialrun run` of that name.
const FLAGS: &[Field] = &[
    ("model", "strings", "PROVIDER/MODEL, for the agents that use one"),
    ("include", "strings", "Take only tasks whose name matches this glob"),
    ("attempts", "integer", "How often each agent attempts each task"),
    ("limit", "integer", "Take only the first so many tasks"),
    ("budget", "number", "Stop the run once it has cost so many dollars"),
    ("max-cost", "number", "Stop an agent after so many dollars in one trial"),
    ("max-time", "integer", "An agent's seconds in one trial"),
    ("concurrency", "integer", "How many trials run at once"),
    ("judge-model", "string", "Grades rubrics, and reads claims of success"),
    ("base-url", "string", "Where the model provider's API is"),
    ("baseline", "string", "RUN[:AGENT], whose stored trials are reused"),
    ("until-decided", "boolean", "With two agents, stop as soon as one is shown to be better"),
    ("seal", "boolean", "Give agents no network but their model"),
];
const CHOICE: &[Field] = &[
    ("tasks", "strings", "builtin:SET, a dataset, or a path inside the project"),
    ("agent", "strings", "A built-in agent, or a folder inside the project"),
    ("name", "string", "The run's name; by default the time"),
];
const RESUMING: &[Field] = &[
    ("faults-only", "boolean", "Leave the pending trials as they are"),
    ("locked", "boolean", "Go on with the stored copies, even if their sources have changed"),
    ("attempts", "integer", "How many attempts each agent is to have made, in all"),
    ("budget", "number", "A new total, in dollars"),
];
const STARTED: &[Field] = &[("run", "string", "Its name"), NEXT_PAGE];

pub const ROUTES: &[Route] = &[
    Route::page("/launch", form::page),
    Route {
        kind: Kind::View,
        path: "/launch/plan",
        about: "What a run would do and cost, and what blocks it",
        takes: &[CHOICE, FLAGS],
        gives: &[("plan", "object", "As `trialrun run --dry-run --json` has it")],
        answer: plan,
    },
    Route {
        kind: Kind::Action,
        path: "/runs",
        about: "Start a run",
        takes: &[CHOICE, FLAGS],
        gives: STARTED,
        answer: start,
    },
    Route {
        kind: Kind::Action,
        path: "/runs/{run}/resume",
        about: "Run what is pending or faulted",
        takes: &[RESUMING],
        gives: STARTED,
        answer: resume,
    },
    Route {
        kind: Kind::Action,
        path: "/runs/{run}/cancel",
        about: "Stop a run, whichever process is writing it",
        takes: &[],
        gives: &[("cancelled", "boolean", "False if nothing was writing it"), NEXT_PAGE],
        answer: cancel,
    },
    Route {
        kind: Kind::Action,
        path: "/keys",
        about: "Keep a provider's key in memory, for the runs that this server starts",
        takes: &[&[("name", "string", "Its variable"), ("value", "string", "Empty to forget it")]],
        gives: &[("keys", "strings", "The variables that are kept"), NEXT_PAGE],
        answer: keep_key,
    },
];

/// Each value is joined to its flag, so that none can pass for another flag.
fn flags(request: &Request, fields: &[Field]) -> Vec<String> {
    let given = fields.iter().flat_map(|(name, kind, _)| match *kind {
        "boolean" => Vec::from_iter(request.is_on(name).then(|| format!("--{name}"))),
        "strings" => listed(request, name).map(|it| format!("--{name}={it}")).collect(),
        _ => Vec::from_iter(request.get(name).map(|it| format!("--{name}={it}"))),
    });
    given.collect()
}

/// A form has several in one box.
fn listed<'a>(request: &'a Request, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    // A path or a glob may have a comma of its own.
    let between = if name == "model" { "," } else { ", " };
    request
        .all(name)
        .into_iter()
        .flat_map(move |it| it.split(between))
        .map(str::trim)
        .filter(|it| !it.is_empty())
}

fn sources(request: &Request) -> Result<Vec<String>> {
    listed(request, "tasks").map(project::task_source).collect()
}

/// All but the name.
fn arguments(request: &Request) -> Result<Vec<String>> {
    let mut arguments = vec!["run".to_owned()];
    arguments.extend(sources(request)?);
    for agent in listed(request, "agent") {
        arguments.push(format!("--agent={}", project::agent_source(agent)?));
    }
    Ok([arguments, flags(request, FLAGS)].concat())
}

fn plan(bench: &Workbench, request: &Request) -> Answered {
    let mut arguments = arguments(request).map_err(|it| vec![it]);
    arguments.iter_mut().for_each(|it| it.extend(flags(request, &CHOICE[2..])));
    let ask =
        |it: &Vec<String>| bench.jobs.ask::<Preview>(&[&it[..], &["--dry-run".into()]].concat());
    let preview = arguments.as_ref().map_err(Clone::clone).and_then(ask);
    Ok(match request.is_api {
        true => Reply::json(&json!({ "plan": preview? })),
        false => Reply::html(form::plan(bench, request, &arguments.unwrap_or_default(), &preview)?),
    }
    .into())
}

fn start(bench: &Workbench, request: &Request) -> Answered {
    let known = bench.watch.names()?;
    let is_free = |name: &String| !known.contains(name) && bench.jobs.get(name).is_none();
    let time = Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string();
    let mut made = [time.clone()].into_iter().chain((2..).map(|it| format!("{time}-{it}")));
    let name = request.get("name").map(Into::into).or_else(|| made.find(is_free)).unwrap_or(time);
    if known.contains(&name) {
        return Err(Error::new(format!("there is already a run `{name}`"))
            .hint("give another name")
            .into());
    }
    begin(bench, request, &name, [arguments(request)?, vec![format!("--name={name}")]].concat())
}

fn resume(bench: &Workbench, request: &Request) -> Answered {
    let run = bench.store()?.run(Some(&request.parts[0]))?;
    let arguments =
        [vec!["resume".into()], flags(request, RESUMING), vec!["--".into(), run.id.clone()]];
    if bench.watch.running(&run.id)?.is_some() {
        return Err(Error::new(format!("run `{}` is under way", run.id))
            .hint("wait, or cancel it")
            .into());
    }
    begin(bench, request, &run.id, arguments.concat())
}

fn begin(bench: &Workbench, request: &Request, run: &str, arguments: Vec<String>) -> Answered {
    bench.jobs.start(run, &arguments)?;
    let (began, announcement) = (Instant::now(), format!("run {run}: "));
    while let Some(job) = bench.jobs.get(run).filter(|_| began.elapsed() < PATIENCE) {
        if !job.errors.is_empty() {
            return Err(job.errors.into());
        }
        if job.has_ended || job.log.iter().any(|it| it.starts_with(&announcement)) {
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    request.done(ui::run_url(run), json!({ "run": run }))
}

fn cancel(bench: &Workbench, request: &Request) -> Answered {
    let run = &request.parts[0];
    let store = bench.store()?;
    let mut cancelled = keep::cancel(&store, run)?.is_some();
    if store.has_run(run)? && bench.watch.is_on_cluster(&store.run(Some(run))?)? {
        let arguments = ["cancel".into(), "--".into(), run.clone()];
        cancelled |= bench.jobs.ask::<Cancellation>(&arguments)?.cancelled;
    }
    request.done(ui::run_url(run), json!({ "cancelled": cancelled }))
}

/// As `trialrun cancel --json` has it.
#[derive(serde::Deserialize)]
struct Cancellation {
    cancelled: bool,
}

fn keep_key(bench: &Workbench, request: &Request) -> Answered {
    bench.jobs.keep_key(request.needed("name")?, request.get("value"))?;
    request.done("/launch".into(), json!({ "keys": bench.jobs.key_names() }))
}
