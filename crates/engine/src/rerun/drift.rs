//! How inputs differ from what was locked, one line for each difference.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use serde_json::{Value, json};
use trialrun_core::{
    Agent, Blobs, Digest, Error, Fault, LockedTask, Mount, Result, Run, Settings, Task,
};
use trialrun_formats::{decode, skill};

use crate::holdout::told;
use crate::plan::{Plan, Ready};

const MAX_LINES: usize = 30;
const MAX_VALUE_CHARS: usize = 60;

/// Keys whose value names a folder's blob.
const FOLDERS: [&str; 2] = ["files", "context"];

/// An error that lists the differences, if there are any.
pub fn refuse(heading: &str, lines: &[String], hint: &str) -> Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    let mut message = format!("{heading}:\n{}", lines[..lines.len().min(MAX_LINES)].join("\n"));
    if lines.len() > MAX_LINES {
        message += &format!("\nand {} more", lines.len() - MAX_LINES);
    }
    Err(Error::new(message).hint(hint))
}

/// The solution counts only where an agent runs it.
pub fn of_task(then: &Task, now: &Task, with_solution: bool, blobs: &dyn Blobs) -> Vec<String> {
    let parts = [
        ("task", then.digest() != now.digest()),
        ("judge", then.judge.digest() != now.judge.digest()),
        ("solution", with_solution && then.solutions().ne(now.solutions())),
    ];
    let mut lines = Vec::new();
    for (part, _) in parts.into_iter().filter(|it| it.1) {
        let value = |task: &Task| match part {
            "judge" => {
                let mut all = json!(task.judge);
                if let Some(course) = &task.judge.course {
                    all["course"]["hurdles"] = by_phase(task, &course.hurdles);
                }
                all
            }
            "solution" if task.phases.list.is_empty() => json!(task.solution),
            "solution" => by_phase(task, task.solutions()),
            _ => {
                let mut all =
                    json!(Task { judge: then.judge.clone(), solution: None, ..task.clone() });
                all["later_solutions"] = Value::Null;
                all["phases"]["list"] = by_phase(task, &task.phases.list);
                let sidecars =
                    task.environment.sidecars.iter().map(|it| (&it.name, &it.environment));
                all["environment"]["sidecars"] = json!(BTreeMap::from_iter(sidecars));
                all
            }
        };
        let subject = match part {
            "task" => format!("task `{}`", then.name),
            _ => format!("{part} of `{}`", then.name),
        };
        let shown = !then.is_held_out() && !now.is_held_out();
        let found = if shown { between(&value(then), &value(now), blobs) } else { Vec::new() };
        lines.extend(under(&subject, found));
    }
    lines
}

/// By name, so that a change is told of its phase.
fn by_phase(task: &Task, values: impl IntoIterator<Item = impl serde::Serialize>) -> Value {
    json!(BTreeMap::from_iter(task.phases.list.iter().map(|it| &it.name).zip(values)))
}

pub fn of_agent(then: &Agent, now: &Agent, blobs: &dyn Blobs) -> Vec<String> {
    under(&format!("agent `{}`", then.name), between(&parts(then), &parts(now), blobs))
}

fn parts(agent: &Agent) -> Value {
    let mut all = json!(agent.setup);
    if let Some(install) = all["install"].as_object_mut() {
        install.remove("image");
    }
    match json!(agent.program) {
        Value::Object(kind) => {
            let fields = kind.values().flat_map(Value::as_object).flatten();
            fields.for_each(|(key, value)| all[key] = value.clone());
        }
        word => all["program"] = word,
    }
    all
}

/// Of the settings that can change a trial's score.
pub fn of_limits(then: &Settings, now: &Settings) -> Vec<String> {
    let flags = |it: &Settings| {
        let set = |list: &[String]| json!(list.iter().collect::<BTreeSet<_>>());
        [
            ("--max-tokens", json!(it.max_tokens)),
            ("--max-cost", json!(it.max_cost_usd)),
            ("--max-calls", json!(it.max_calls)),
            ("--max-time", json!(it.max_time_sec)),
            ("--judge-model", json!(it.judge_model.as_ref().map(ToString::to_string))),
            ("--score-range", json!(it.score_range)),
            ("--allow-change", set(&it.allow_change)),
            ("--allow-env", set(&it.allow_env)),
            ("--allow-host", set(&it.allow_hosts)),
            ("--seal", json!(it.seal)),
            // It is unknown until a run has begun.
            (
                "--sandbox",
                json!(then.sandbox.as_ref().and(now.sandbox.as_ref()).and(it.sandbox.as_ref())),
            ),
        ]
    };
    let pairs = flags(then).into_iter().zip(flags(now)).filter(|(then, now)| then != now);
    let lines = pairs.map(|((flag, then), (_, now))| format!("{flag}: {}", change(&then, &now)));
    lines.chain(of_mounts(&then.mounts, &now.mounts)).collect()
}

/// A folder may have moved, as long as its files are the same.
pub fn of_mounts(then: &[Mount], now: &[Mount]) -> Vec<String> {
    let line = |at: &String| {
        let [then, now] = [then, now].map(|all| all.iter().find(|it| it.at == *at));
        let what = match (then, now) {
            (Some(then), Some(now)) if then.fingerprint == now.fingerprint => return None,
            (Some(_), Some(now)) => format!("the files in {} have changed", now.source),
            _ => {
                let [then, now] = [then, now].map(|it| it.map_or("none", |it| &it.source));
                format!("{then} -> {now}")
            }
        };
        Some(format!("--mount at {at}: {what}"))
    };
    let places: BTreeSet<_> = then.iter().chain(now).map(|it| &it.at).collect();
    places.into_iter().filter_map(line).collect()
}

pub fn of_image(subject: &str, task: &str, then: Digest, now: Digest) -> Option<String> {
    (then != now).then(|| format!("{subject} of `{task}`: {} -> {}", then.short(), now.short()))
}

/// Each image of a task, as the one lock and as the other has it.
pub fn images(
    then: &LockedTask,
    now: &LockedTask,
) -> impl Iterator<Item = (&'static str, Option<Digest>, Option<Digest>)> {
    let own =
        [("image", then.image, now.image), ("judge's image", then.judge_image, now.judge_image)];
    let sidecars = std::iter::zip(&then.sidecar_images, &now.sidecar_images);
    own.into_iter().chain(sidecars.map(|(then, now)| ("sidecar's image", *then, *now)))
}

pub fn first_fault(ready: &Ready) -> Option<&Fault> {
    let mut all = [&ready.image].into_iter().chain(&ready.judge_image).chain(&ready.sidecar_images);
    all.find_map(|it| it.as_ref().err())
}

/// Holds the plan to the images and agents that were locked before it was made.
pub fn check_pins(plan: &Plan, tasks: &[LockedTask], agents: &[Agent]) -> Result<()> {
    let mut lines = Vec::new();
    for ((locked, now), ready) in tasks.iter().zip(&plan.run.tasks).zip(&plan.tasks) {
        for (subject, wanted, found) in images(locked, now) {
            let Some(wanted) = wanted.filter(|it| Some(*it) != found) else { continue };
            let instead = match found {
                Some(found) => format!("making it here gives {}", found.short()),
                None => first_fault(ready).map_or("the task has no such image".into(), |fault| {
                    told(fault, now).message.lines().next().unwrap_or_default().into()
                }),
            };
            lines.push(format!("{subject} {} of `{}`: {instead}", wanted.short(), locked.name));
        }
    }
    for locked in agents {
        let Some(now) = plan.run.agents.iter().find(|it| it.name == locked.name) else { continue };
        if now.digest() != locked.digest() {
            lines.extend(of_agent(locked, now, &*plan.blobs));
        }
        let installed = |agent: &Agent| agent.setup.install.as_ref()?.image;
        let images = installed(locked).zip(installed(now));
        lines.extend(images.and_then(|(then, now)| of_image("install", &locked.name, then, now)));
    }
    let hint = "import the images that it was locked with, or start a new run";
    refuse("this machine lacks what the lock names", &lines, hint)
}

pub fn runs_solution(run: &Run) -> bool {
    run.agents.iter().any(|agent| agent.program == trialrun_core::Program::Oracle)
}

fn under(subject: &str, found: Vec<String>) -> Vec<String> {
    match found.is_empty() {
        true => vec![format!("{subject} has changed")],
        false => found.into_iter().map(|line| format!("{subject}: {line}")).collect(),
    }
}

fn between(then: &Value, now: &Value, blobs: &dyn Blobs) -> Vec<String> {
    let mut lines = Vec::new();
    walk("", then, now, blobs, &mut lines);
    lines
}

fn walk(path: &str, then: &Value, now: &Value, blobs: &dyn Blobs, lines: &mut Vec<String>) {
    let key = path.rsplit('.').next().unwrap_or_default();
    let is_remark = matches!(path, "name" | "source" | "metadata") || key == "place";
    if then == now || is_remark {
        return;
    }
    let mut enter = |key: &dyn std::fmt::Display, then, now| {
        walk(format!("{path}.{key}").trim_start_matches('.'), then, now, blobs, lines)
    };
    match (then, now) {
        (Value::Object(old), Value::Object(new)) => {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                enter(key, &then[key], &now[key]);
            }
        }
        (Value::Null, Value::Object(_)) if path.ends_with(&format!("sidecars.{key}")) => {
            lines.push(format!("sidecar `{key}` is new"));
        }
        (Value::Object(_), Value::Null) if path.ends_with(&format!("sidecars.{key}")) => {
            lines.push(format!("sidecar `{key}` is gone"));
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            (1..).zip(old.iter().zip(new)).for_each(|(at, (then, now))| enter(&at, then, now));
        }
        _ => {
            match Some(key).filter(|it| FOLDERS.contains(it)).and_then(|_| files(then, now, blobs))
            {
                Some(found) => lines.extend(found),
                None => lines.push(format!("{path}: {}", change(then, now))),
            }
        }
    }
}

fn files(then: &Value, now: &Value, blobs: &dyn Blobs) -> Option<Vec<String>> {
    let list = |folder: &Value| {
        let mut tar = tar::Archive::new(blobs.open(folder.as_str()?.parse().ok()?).ok()?);
        let mut files = BTreeMap::new();
        for entry in tar.entries().ok()? {
            let (mut entry, mut hasher) = (entry.ok()?, trialrun_core::Hasher::new());
            let path = entry.path().ok()?.into_owned();
            if path.ends_with(skill::FILE) && entry.header().entry_type().is_file() {
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes).ok()?;
                hasher.update(&decode(&bytes, &path).map_or(bytes, String::into_bytes));
                hasher.update(&entry.header().mode().ok()?.to_le_bytes());
            } else {
                std::io::copy(&mut entry, &mut hasher).ok()?;
                hasher.update(entry.header().as_bytes());
            }
            files.insert(path.display().to_string(), Digest::from(&hasher));
        }
        Some(files)
    };
    let (then, now) = (list(then)?, list(now)?);
    let line = |name: &String| match (then.get(name), now.get(name)) {
        (None, _) => Some(format!("{name} is new")),
        (_, None) => Some(format!("{name} is gone")),
        (then, now) => (then != now).then(|| format!("{name} has changed")),
    };
    Some(
        then.keys().chain(now.keys()).collect::<BTreeSet<_>>().into_iter().flat_map(line).collect(),
    )
}

/// Long texts are shown from just before where they part.
fn change(then: &Value, now: &Value) -> String {
    let text = |value: &Value| if value.is_null() { "none".into() } else { value.to_string() };
    let (then, now) = (text(then), text(now));
    let shared = then.chars().zip(now.chars()).take_while(|(a, b)| a == b).count();
    let skipped = shared.saturating_sub(MAX_VALUE_CHARS / 2);
    let excerpt = |text: &str| {
        let dots = |is_cut| if is_cut { "..." } else { "" };
        let kept: String = text.chars().skip(skipped).take(MAX_VALUE_CHARS).collect();
        let has_more = text.chars().count() > skipped + MAX_VALUE_CHARS;
        format!("{}{kept}{}", dots(skipped > 0), dots(has_more))
    };
    format!("{} -> {}", excerpt(&then), excerpt(&now))
}
