//! CAE's `suite-summary.json`, which holds one attempt by one agent at each task.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Map, Value, json};
use trialrun_core::{Context, Error, History, Result, Slot, Status, Task, Total};

use super::{Chosen, needs_output};
use crate::view::file::write_to;

/// Several summaries make `output` a folder. Gives how many trials they hold.
pub fn write(chosen: &Chosen, output: Option<&Path>) -> Result<usize> {
    let Chosen { store, run, .. } = *chosen;
    let tasks: Vec<_> = run.tasks.iter().map(|it| it.load(store)).collect::<Result<_>>()?;
    let mut suites = BTreeMap::<_, Vec<_>>::new();
    for trial in chosen.trials() {
        let (Slot { task, agent, attempt, .. }, history) = trial?;
        let task = &tasks[task];
        suites.entry((agent, attempt)).or_default().push((&task.name, score(task, &history)?));
    }
    let folder = match suites.len() {
        1 => None,
        _ => Some(output.ok_or_else(|| {
            needs_output("the run has a summary for each agent and attempt", "FOLDER")
        })?),
    };
    for ((agent, attempt), trials) in &suites {
        let scores: Vec<_> = trials.iter().filter_map(|it| it.1.as_ref()).collect();
        let total = scores.iter().filter_map(|it| it["totalPoints"].as_f64()).sum();
        let mut summary = json!({
            "suite_name": run.id,
            "timestamp": run.created,
            "benchmarks": scores,
            "suite_total": points(total),
        });
        let unscored: Vec<_> = trials.iter().filter(|it| it.1.is_none()).map(|it| it.0).collect();
        if !unscored.is_empty() {
            summary["unscored"] = json!(unscored);
        }
        let own =
            folder.map(|it| it.join(format!("{}-{attempt}", escaped(&run.agents[*agent].name))));
        if let Some(own) = &own {
            fs::create_dir_all(own).context(format_args!("cannot make {}", own.display()))?;
        }
        let file = own.map(|it| it.join("suite-summary.json"));
        write_to(file.as_deref().or(output), |out| writeln!(out, "{summary:#}"))?;
    }
    Ok(suites.values().flatten().filter(|it| it.1.is_some()).count())
}

/// Nothing for a fault or a pending trial, which is not a zero.
fn score(task: &Task, history: &History) -> Result<Option<Value>> {
    let Some(course) = task.judge.course.as_ref().filter(|it| it.total == Total::Points) else {
        let error = Error::new(format!("task `{}` is not scored in points", task.name));
        return Err(error.hint("a CAE summary holds only such tasks; give --format jsonl"));
    };
    let Some(share) = history.score() else { return Ok(None) };
    // A reviewer's verdict has no marks of its own.
    let judged = history.verdicts.iter().rfind(|it| it.reviewer.is_none());
    let marks = judged.map_or(&[][..], |it| &it.marks);
    let (mut phases, counts) = (Map::new(), history.status() != Status::Suspect);
    for attempts in marks.chunk_by(|one, other| one.phase == other.phase) {
        let Some(phase) = task.phases.list.get(attempts[0].phase) else { continue };
        let best = counts && attempts.iter().any(|it| it.passed);
        let earned = points(if best { course.points(attempts) } else { 0.0 });
        let score = json!({ "points": earned, "attempts": attempts.len(), "best": best });
        phases.insert(phase.name.clone(), score);
    }
    let total = points(share * course.most());
    Ok(Some(json!({ "benchmarkId": task.name, "totalPoints": total, "phases": phases })))
}

/// Without the error of a share, and whole where it can be, as CAE's are.
fn points(amount: f64) -> Value {
    let amount = (amount * 1e6).round() / 1e6;
    if amount.fract() == 0.0 { json!(amount as i64) } else { json!(amount) }
}

/// As one file name, which no other agent's gives.
fn escaped(name: &str) -> String {
    name.replace('%', "%25").replace('/', "%2F")
}
