//! A run's results.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use trialrun_analysis::{Race, Results, Stop, Summary};
use trialrun_core::Status;
use trialrun_store::Running;
pub use trialrun_words::results::{
    SUMMARY_HEADER, pass_table, remarks, run_remarks, shape, summary_row,
};

use super::rows::Rows;
use super::scorecard::labelled;
use super::{count, indented, one_line, problem, score, some_of, table, word};

/// With more tasks than this, their scores are left to `list trials`.
const MAX_TASKS: usize = 30;
const MAX_FAULTS: usize = 10;

/// The figures are of the very trials that it lists, though the run may be under way.
pub struct Document<'a> {
    pub rows: Rows<'a>,
    /// It gains each trial as that is written.
    pub results: &'a RefCell<Results>,
    pub running: &'a Running,
}

impl Serialize for Document<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("run", &self.results.borrow().run.id)?;
        map.serialize_entry("trials", &self.rows)?;
        let results = self.results.borrow();
        map.serialize_entry("summary", &results.summary())?;
        if let reviews @ [_, ..] = &results.reviews()[..] {
            map.serialize_entry("reviews", reviews)?;
        }
        if !self.running.is_empty() {
            map.serialize_entry("running", self.running)?;
        }
        map.serialize_entry("decided", &results.stop())?;
        map.serialize_entry("lock", &results.run)?;
        map.end()
    }
}

pub fn text(results: &Results, running: &Running) -> String {
    let (run, summary) = (&results.run, results.summary());
    let size = shape(run.tasks.len(), run.agents.len(), run.attempts(), run.size());
    let mut parts = vec![format!("Run {}: {size}\n", run.id)];
    parts.extend((!running.is_empty()).then(|| {
        let ids = Vec::from_iter(running.keys().map(|number| format!("{}/{number}", run.id)));
        format!("Running now, and counted as they last stood: {}.\n", some_of(&ids))
    }));
    parts.extend((2..=MAX_TASKS).contains(&run.tasks.len()).then(|| by_task(results, running)));
    let has_checked = run.tasks.iter().any(|it| !it.review_only);
    parts.extend(has_checked.then(|| table(SUMMARY_HEADER, summary.iter().map(summary_row))));
    parts.extend((has_checked && run.attempts() > 1).then(|| {
        let (header, rows) = pass_table(&summary);
        table(Vec::from_iter(header.iter().map(String::as_str)), rows)
    }));
    parts.extend(metrics(&summary));
    parts.extend(super::scorecard::reviews(&results.reviews()));
    parts.push(
        summary
            .iter()
            .flat_map(remarks)
            .chain(run_remarks(results, &summary))
            .map(|it| it + "\n")
            .collect(),
    );
    let faults = results.faults();
    for group in faults.iter().take(MAX_FAULTS) {
        let label = format!(
            "{} of {}",
            count(group.trials.len(), &format!("{} fault", word(&group.fault.cause))),
            some_of(&group.tasks)
        );
        parts.push(format!(
            "{}\n  see: trialrun show {}\n",
            problem(&label, &group.fault.error),
            group.trials[0]
        ));
    }
    parts.extend(
        (faults.len() > MAX_FAULTS)
            .then(|| "`trialrun list trials --status fault` has the other faults.\n".into()),
    );
    parts.extend(decision(results));
    parts.retain(|it| !it.is_empty());
    parts.join("\n")
}

fn decision(results: &Results) -> Option<String> {
    let (run, tasks) = (&results.run.id, results.run.tasks.len());
    let standing = match results.stop() {
        Some(Stop { winner, tasks_used }) => {
            format!("Decided after {tasks_used} of {tasks} tasks: {} is better.", one_line(&winner))
        }
        None => Race::of(&results.run).map(|_| "Not decided.".into())?,
    };
    Some(format!("{standing} `trialrun compare {run}` has the figures.\n"))
}

fn by_task(results: &Results, running: &Running) -> String {
    let run = &results.run;
    let columns: Vec<_> = (0..run.agents.len()).map(|agent| results.by_task(agent)).collect();
    let cell = |agent: usize, scores: &trialrun_analysis::TaskScores| {
        let slots = run.slots_of(scores.task).filter(|it| it.agent == agent);
        let (under_way, idle): (Vec<_>, Vec<_>) =
            slots.zip(&scores.attempts).partition(|it| running.contains_key(&it.0.number));
        let others = [Status::Suspect, Status::Fault, Status::Pending]
            .map(|status| (idle.iter().filter(|it| it.1.status == status).count(), word(&status)));
        let others = others.into_iter().chain([(under_way.len(), "running".into())]);
        let others = others.filter(|it| it.0 > 0);
        let others =
            others.map(
                |(number, status)| {
                    if run.attempts() == 1 { status } else { format!("{number} {status}") }
                },
            );
        scores
            .mean()
            .map(|it| score(Some(it)))
            .into_iter()
            .chain(others)
            .collect::<Vec<_>>()
            .join(", ")
    };
    let header: Vec<_> =
        ["task"].into_iter().chain(run.agents.iter().map(|it| &*it.name)).collect();
    let row = |(index, task): (usize, &trialrun_core::LockedTask)| {
        [labelled(&task.name, task.review_only)]
            .into_iter()
            .chain(columns.iter().enumerate().map(|(agent, it)| cell(agent, &it[index])))
            .collect::<Vec<_>>()
    };
    table(header, run.tasks.iter().enumerate().map(row))
}

/// Only where there is more to a verdict than its one reward.
fn metrics(summary: &[Summary]) -> Option<String> {
    let names: BTreeSet<_> = summary.iter().flat_map(|it| it.metrics.keys()).collect();
    let header: Vec<_> =
        ["metric"].into_iter().chain(summary.iter().map(|it| &*it.agent)).collect();
    let row = |name: &&String| {
        [name.to_string()]
            .into_iter()
            .chain(summary.iter().map(|it| score(it.metrics.get(*name).copied())))
            .collect::<Vec<_>>()
    };
    (names.iter().any(|it| *it != "reward") && names.len() <= MAX_TASKS)
        .then(|| table(header, names.iter().map(row)))
}

pub fn section(title: &str, body: &str) -> String {
    if body.trim().is_empty() { String::new() } else { format!("\n{title}\n{}", indented(body)) }
}
