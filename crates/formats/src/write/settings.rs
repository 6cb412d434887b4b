//! `task.toml`, and the folders that go with its tables.

use std::collections::{BTreeMap, HashSet};

use regex::regex;
use serde_json::{Map, Value, json};
use trialrun_core::geometry::{Demand, Geometry};
use trialrun_core::{
    Collect, Context, Course, Criterion, Direction, Environment, Judge, MAIN, Method, Recipe,
    Result, Rule, Scoring, Separate, Task, Total, Transport,
};

use super::output::Output;
use super::unlay::unlay;
use super::{place, plain_name, script};
use crate::judge::DEFAULT_SUBMISSION_MB;
use crate::steps::is_step_name;
use crate::task::is_task_name;
use crate::world::OPENING_FILE;

pub fn write(task: &Task, folder: &str, output: &mut Output) -> Result<()> {
    let environment = place::write(&task.environment, "environment", output)?;
    let offer = &task.offer;
    offer.agent_files.iter().try_for_each(|(name, text)| output.file(name, text))?;
    let servers = offer.mcp_servers.iter().map(|server| {
        let transport = match &server.transport {
            Transport::Stdio { argv, env } => {
                json!({ "transport": "stdio", "command": argv.first(), "args": argv.get(1..), "env": env })
            }
            Transport::Http(it) => {
                let transport = if it.is_sse { "sse" } else { "streamable-http" };
                json!({ "transport": transport, "url": it.url, "headers": it.headers })
            }
        };
        joined([json!({ "name": server.name }), transport])
    });
    let offered = json!({ "mcp_servers": Vec::from_iter(servers), "skills_dir": offer.skills_dir });
    if !offer.tools.is_empty() || offer.reply_file.is_some() {
        output.warn_of_harbor("it ignores `tools` and `reply_file`");
    }
    if let Some(world) = &task.world {
        output.warn_of_harbor("it has no worlds");
        let opening: String = world.opening.iter().map(trialrun_core::world::line).collect();
        (!opening.is_empty()).then(|| output.file(OPENING_FILE, &opening)).transpose()?;
    }
    let (parts, timeout_sec) = match &task.judge.course {
        Some(course) => (steps(task, course, output)?, None),
        None => (work(task, "", output)?, task.agent_timeout_sec),
    };
    let is_named = task.name != folder && is_task_name(&task.name);
    let agent = json!({ "timeout_sec": timeout_sec, "user": task.agent_user });
    let own = json!({
        "task": is_named.then(|| json!({ "name": task.name })),
        "agent": joined([agent, place::network(task.agent_network.as_ref())]),
        "environment": joined([environment, offered]),
        "solution": joined([json!({ "env": task.solution.as_ref().map(|it| &it.env) })]),
        "trialrun": joined([json!({
            "services": task.services.then_some(true),
            "max_processes": task.environment.limits.processes,
            "tools": offer.tools,
            "reply_file": offer.reply_file,
            "world": task.world.as_deref().map(crate::world::table),
        })]),
    });
    let all = joined([own, parts, collect(&task.collect), json!({ "metadata": task.metadata })]);
    let text = toml::to_string(&as_toml(&all)).context("cannot write task.toml")?;
    output.file("task.toml", &text)
}

/// One table with the keys of all, but for those that say nothing. Tables in it are joined too.
pub fn joined<const N: usize>(tables: [Value; N]) -> Value {
    let mut all = Map::new();
    for (key, value) in tables.iter().flat_map(Value::as_object).flatten() {
        match (all.get_mut(key), value) {
            (_, Value::Null) => {}
            (_, Value::Array(items)) if items.is_empty() => {}
            (_, Value::Object(more)) if more.is_empty() => {}
            (Some(Value::Object(known)), Value::Object(more)) => known.extend(more.clone()),
            _ => drop(all.insert(key.clone(), value.clone())),
        }
    }
    all.into()
}

/// TOML has no null, and Harbor wants some numbers whole.
fn as_toml(value: &Value) -> Option<toml::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::String(text) => text.as_str().into(),
        Value::Number(number) => match (number.as_i64(), number.as_f64()?) {
            (Some(whole), _) => whole.into(),
            (_, it) if it.fract() == 0.0 && it.abs() < 1e15 => (it as i64).into(),
            (_, it) => it.into(),
        },
        Value::Array(items) => Vec::from_iter(items.iter().filter_map(as_toml)).into(),
        Value::Object(table) => {
            let entries = table.iter().filter_map(|(key, it)| Some((key.clone(), as_toml(it)?)));
            toml::Table::from_iter(entries).into()
        }
    })
}

fn steps(task: &Task, course: &Course, output: &mut Output) -> Result<Value> {
    let (mut tables, mut taken) = (Vec::new(), HashSet::new());
    let has_points = course.total == Total::Points;
    let inherited = if has_points { json!({}) } else { scoring(&task.judge.scoring) };
    for (index, (phase, hurdle)) in task.phases.list.iter().zip(&course.hurdles).enumerate() {
        let mut name = phase.name.clone();
        while !is_step_name(&name) || !taken.insert(name.to_lowercase()) {
            name = format!("{}-{}", index + 1, plain_name(&name));
        }
        let home = format!("steps/{name}/");
        output.unpack(&format!("{home}workdir"), phase.files)?;
        let mut parts = work(&task.phase(index), &home, output)?;
        if hurdle.judge.scoring == Scoring::default() && inherited != json!({}) {
            parts["trialrun"]["metrics"] = json!({});
        }
        let agent = json!({ "timeout_sec": phase.timeout_sec, "user": phase.user });
        let ours = joined([json!({
            "points": (has_points || hurdle.points != 1.0).then_some(hurdle.points),
            "attempts": (phase.attempts != 1).then_some(phase.attempts),
            "required": (hurdle.required == hurdle.least.is_empty()).then_some(hurdle.required),
        })]);
        if ours != json!({}) {
            output.warn_of_harbor("it ignores the steps' `points`, `attempts` and `required`");
        }
        let own = json!({
            "name": name,
            "agent": joined([agent, place::network(phase.network.as_ref())]),
            "min_reward": hurdle.least,
            "healthcheck": phase.ready.as_ref().map(place::health),
            "trialrun": ours,
        });
        tables.push(joined([own, parts, collect(&phase.collect)]));
    }
    let weighs = has_points || course.hurdles.iter().any(|it| it.points != 1.0);
    let rules = joined([json!({
        "total": weighs.then_some(course.total),
        "penalty": (course.penalty != 0.0).then_some(course.penalty),
        "floor": (course.floor != 0.0).then_some(course.floor),
        "retest": course.retest.then_some(true),
        "notebook": course.notebook,
        "conversation": (weighs || !task.phases.fresh).then_some(if task.phases.fresh { "fresh" } else { "continue" }),
        "strict": task.phases.strict.then_some(true),
        "timeout_sec": task.agent_timeout_sec,
    })]);
    if rules != json!({}) {
        output.warn_of_harbor("it ignores [trialrun.phases]");
    }
    Ok(json!({
        "steps": tables,
        "multi_step_reward_strategy": (!has_points).then_some(course.total),
        "trialrun": joined([inherited, json!({ "phases": rules })]),
    }))
}

/// The instruction, solution and judge of a task or a step.
fn work(task: &Task, home: &str, output: &mut Output) -> Result<Value> {
    let (judge, tests) = (&task.judge, format!("{home}tests"));
    let printed = match &judge.method {
        Method::Printed(printed) => Some(printed),
        _ => None,
    };
    if printed.is_some() {
        output.warn_of_harbor("it reads no score from what a judge prints");
    }
    let geometry = match &judge.method {
        Method::Geometry(geometry) => Some(geometry_table(geometry)),
        _ => None,
    };
    if geometry.is_some() {
        output.warn_of_harbor("it has no geometry judge, whose checks run inside trialrun");
    }
    // A geometry judge's place follows from its table.
    let separate = judge.separate.as_ref().filter(|_| geometry.is_none());
    output.file(&format!("{home}instruction.md"), &task.instruction)?;
    output.unpack(&format!("{home}solution"), task.solution.as_ref().map(|it| it.files))?;
    let own_place = separate.map(|it| &it.environment);
    let environment = match own_place.filter(|it| !has_same_images(it, &task.environment)) {
        Some(own) => Some(judges_place(judge, own, &tests, output)?),
        None => {
            output.unpack(&tests, judge.files)?;
            let usual = Environment { ready: None, ..task.environment.clone() };
            own_place
                .filter(|it| {
                    it.digest() != usual.digest() || it.build_timeout_sec != usual.build_timeout_sec
                })
                .map(place::table)
        }
    };
    let mut checks = Vec::new();
    if let Method::Criteria(criteria) = &judge.method {
        checks.extend(criteria.iter().map(check));
        match script::of(criteria) {
            Err(why) => output.warn_of_harbor(why),
            Ok(_) if own_place.is_some_and(|it| !has_same_images(it, &task.environment)) => {
                output.warn_of_harbor("the judge's own image has no test.sh for the checks");
            }
            Ok(_) if output.top(judge.files)?.has("test.sh") => {
                output.warn_of_harbor("it would run the tests' own test.sh instead of the checks");
            }
            Ok(text) => output.file(&format!("{tests}/test.sh"), &text)?,
        }
    }
    let submission = separate.map(|it| submission(it, &task.collect));
    if submission.as_ref().is_some_and(|it| it.get("include").is_some()) {
        output.warn_of_harbor("it would not hand the `submission` to the separate judge");
    }
    if judge.scoring != Scoring::default() {
        output.warn_of_harbor("it keeps the raw metrics, whatever `primary` and `metrics` say");
    }
    let processes = own_place.map(|it| it.limits.processes);
    let processes = processes.filter(|it| *it != task.environment.limits.processes);
    let verifier = json!({
        "timeout_sec": judge.timeout_sec,
        "user": judge.user,
        "env": judge.env,
        "environment_mode": own_place.map(|_| "separate"),
        "environment": environment,
    });
    let ours = json!({ "judge_max_processes": processes.map(|it| it.unwrap_or(0)),
"checks": checks, "printed": printed, "submission": submission, "allow_change": judge.allow_change });
    Ok(json!({
        "verifier": joined([verifier, place::network(judge.network.as_ref())]),
        "trialrun": joined([ours, json!({ "geometry": geometry }), scoring(&judge.scoring)]),
    }))
}

fn geometry_table(geometry: &Geometry) -> Value {
    let check = |it: &Demand| {
        let weight = (it.weight != 1.0).then_some(it.weight);
        joined([json!({ "name": it.name, "weight": weight }), json!(it.feature)])
    };
    let checks = Vec::from_iter(geometry.checks.iter().map(check));
    let Geometry { file, reference, placement, near_misses, revision: _, checks: _ } = geometry;
    joined([
        json!({ "file": file, "reference": reference, "placement": placement }),
        json!({ "checks": checks, "near_misses": near_misses }),
    ])
}

fn has_same_images(one: &Environment, other: &Environment) -> bool {
    let images = |it: &Environment| {
        Vec::from_iter(it.with_sidecars().map(|it| (it.image.digest(), it.service.clone())))
    };
    images(one) == images(other)
}

/// A judge's own image must hold the tests.
fn judges_place(
    judge: &Judge,
    own: &Environment,
    home: &str,
    output: &mut Output,
) -> Result<Value> {
    let mut own = own.clone();
    if judge.files.is_some() {
        own.image = Recipe { fallback: None, ..unlay(&own.image, judge.files, output)? };
    }
    place::write(&own, home, output)
}

/// What the artifacts do not already say.
fn submission(separate: &Separate, collect: &Collect) -> Value {
    let artifacts = || collect.artifacts.iter().filter(|it| it.service == MAIN);
    let mut include = separate.include.clone();
    include.retain(|glob| artifacts().all(|it| it.include != *glob));
    include.pop_if(|it| it == "/logs/artifacts");
    let mut exclude = separate.exclude.clone();
    exclude.retain(|glob| artifacts().all(|it| !it.exclude.contains(glob)));
    let max_mb = Some(separate.max_bytes.div_ceil(1 << 20));
    let max_mb = max_mb.filter(|it| *it != u64::from(DEFAULT_SUBMISSION_MB));
    if include.is_empty()
        && collect.artifacts.is_empty()
        && (max_mb.is_some() || !exclude.is_empty())
    {
        include.push("/logs/artifacts".into());
    }
    joined([json!({ "include": include, "exclude": exclude, "max_mb": max_mb })])
}

fn collect(collect: &Collect) -> Value {
    let escaped = regex!(r"\[([?*\[\]{}])\]");
    let artifacts = collect.artifacts.iter().map(|it| {
        let (source, service) = (escaped.replace_all(&it.include, "$1"), Some(&it.service));
        let service = service.filter(|it| *it != MAIN);
        joined([json!({ "source": source, "service": service, "exclude": it.exclude })])
    });
    let verifier = joined([json!({ "collect": collect.hooks })]);
    json!({ "artifacts": Vec::from_iter(artifacts), "verifier": verifier })
}

fn scoring(scoring: &Scoring) -> Value {
    let metrics = scoring.metrics.iter().map(|(name, it)| {
        let direction = (it.direction != Direction::default()).then_some(it.direction);
        (name, json!({ "range": it.range, "direction": direction, "gate": it.gate }))
    });
    joined([json!({ "primary": scoring.primary, "metrics": BTreeMap::from_iter(metrics) })])
}

fn check(Criterion { name, weight, rule }: &Criterion) -> Value {
    let rule = match rule {
        Rule::Command { run } => json!({ "run": run }),
        Rule::Number { file, key, expected, rel_tol, abs_tol } => {
            json!({ "number": expected, "file": file, "key": key, "rel_tol": rel_tol, "abs_tol": abs_tol })
        }
        Rule::Exact { file, key, expected } => {
            json!({ "equals": expected, "file": file, "key": key })
        }
        Rule::Pattern { file, key, regex } => json!({ "matches": regex, "file": file, "key": key }),
        Rule::Rubric { files, rubric, model, samples } => {
            json!({ "rubric": rubric, "files": files, "model": model, "samples": samples })
        }
    };
    joined([json!({ "name": name, "weight": weight }), rule])
}
