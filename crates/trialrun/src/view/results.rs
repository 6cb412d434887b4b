//! A run's results.

use std::collections::BTreeSet;

use serde::Serialize;
use trialrun_analysis::{Race, Results, Stop, Summary, TrialRow};
use trialrun_core::{Basis, Ended, Run, Status, Usage};

use super::scorecard::labelled;
use super::{
    cost, count, if_any, indented, interval, one_line, problem, score, some_of, table, tokens, word,
};

/// With more tasks than this, their scores are left to `list trials`.
const MAX_TASKS: usize = 30;
const MAX_FAULTS: usize = 10;

#[derive(Serialize)]
pub struct Document<'a> {
    run: &'a str,
    trials: Vec<TrialRow<'a>>,
    summary: Vec<Summary>,
    /// The same for the review-only tasks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reviews: Vec<Summary>,
    /// Present when `--until-decided` found a winner.
    decided: Option<Stop>,
    lock: &'a Run,
}

pub fn document(results: &Results) -> Document<'_> {
    Document {
        run: &results.run.id,
        trials: results.rows().collect(),
        summary: results.summary(),
        reviews: results.reviews(),
        decided: results.stop(),
        lock: &results.run,
    }
}

/// Such as `2 tasks x 1 agent x 3 attempts`.
pub fn shape(tasks: usize, agents: usize, attempts: u32, trials: usize) -> String {
    let at_most = if trials < tasks * agents * attempts as usize { "up to " } else { "" };
    let attempts = count(attempts as usize, "attempt");
    format!("{} x {} x {at_most}{attempts}", count(tasks, "task"), count(agents, "agent"))
}

pub fn text(results: &Results) -> String {
    let (run, summary) = (&results.run, results.summary());
    let size = shape(run.tasks.len(), run.agents.len(), run.attempts(), run.size());
    let mut parts = vec![format!("Run {}: {size}\n", run.id)];
    parts.extend((2..=MAX_TASKS).contains(&run.tasks.len()).then(|| by_task(results)));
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

pub const SUMMARY_HEADER: [&str; 10] = [
    "agent",
    "score",
    "95% interval",
    "coverage",
    "suspect",
    "faults",
    "pending",
    "over-claim",
    "tokens",
    "cost",
];

pub fn summary_row(it: &Summary) -> [String; 10] {
    let overclaim =
        it.overclaim.as_ref().map(|it| format!("{} of {}", percent(it.rate), it.messages));
    [
        it.agent.clone(),
        score(it.mean),
        it.ci.map_or("-".into(), interval),
        format!("{}/{}", it.scored + it.suspect, it.planned),
        if_any(it.suspect),
        if_any(it.faults),
        if_any(it.pending),
        overclaim.unwrap_or_default(),
        tokens(&it.usage),
        cost(&it.usage),
    ]
}

/// The header and the rows. pass^1 is pass@1, and is left out.
pub fn pass_table(summary: &[Summary]) -> (Vec<String>, Vec<Vec<String>>) {
    let ks = summary.iter().flat_map(|it| &it.pass).map(|it| it.k);
    let columns = BTreeSet::from_iter(ks.flat_map(|k| [(false, k), (k > 1, k)]));
    let names = columns.iter().map(|(all, k)| format!("pass{}{k}", if *all { '^' } else { '@' }));
    let row = |summary: &Summary| {
        let cells = columns.iter().map(|(all, k)| {
            let Some(rate) = summary.pass.iter().find(|it| it.k == *k) else {
                return String::new();
            };
            if *all { rate.pass_all_k } else { rate.pass_at_k }
                .map_or("n/a".into(), |it| format!("{it:.4}"))
        });
        [summary.agent.clone()].into_iter().chain(cells).collect()
    };
    (["agent".into()].into_iter().chain(names).collect(), summary.iter().map(row).collect())
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub fn dollars(amount: f64) -> String {
    cost(&Usage { calls: 1, cost_usd: Some(amount), ..Usage::default() })
}

fn by_task(results: &Results) -> String {
    let run = &results.run;
    let columns: Vec<_> = (0..run.agents.len()).map(|agent| results.by_task(agent)).collect();
    let cell = |scores: &trialrun_analysis::TaskScores| {
        let statuses = [Status::Suspect, Status::Fault, Status::Pending];
        let others = statuses.map(|status| {
            (scores.attempts.iter().filter(|it| it.status() == status).count(), word(&status))
        });
        let others = others.into_iter().filter(|it| it.0 > 0);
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
            .chain(columns.iter().map(|it| cell(&it[index])))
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

pub fn remarks(summary: &Summary) -> Vec<String> {
    let (agent, mut remarks) = (&summary.agent, Vec::new());
    if let Some(bounds) = summary.bounds {
        let missing = count(summary.faults + summary.pending - summary.not_needed, "trial");
        let verdict = if summary.mean.is_some() { "" } else { " That is too few for a score." };
        remarks.push(format!("{agent}: {missing} without a score; with all, the mean could be anywhere from {}.{verdict}", interval(bounds)));
    }
    for (number, whose) in [(summary.model_graded, "a model's"), (summary.human, "a reviewer's")] {
        remarks
            .extend((number > 0).then(|| {
                format!("{agent}: the verdict is {whose} in {}.", count(number, "trial"))
            }));
    }
    remarks
}

fn run_remarks(results: &Results, summary: &[Summary]) -> Vec<String> {
    let (run, mut remarks) = (&results.run.id, Vec::new());
    let ids = |wanted: &dyn Fn(&TrialRow) -> bool| {
        results.rows().filter(wanted).map(|it| it.id).collect::<Vec<_>>()
    };
    let mut list = |ids: Vec<String>, what: &str| {
        remarks.extend((!ids.is_empty()).then(|| format!("{what}: {}.", some_of(&ids))))
    };
    list(
        ids(&|it| it.status == Status::Suspect && it.basis != Some(Basis::Human)),
        &format!("Suspect, and 0 until cleared with `trialrun review {run}`"),
    );
    list(ids(&|it| it.needs_services), "Passed only with live services");
    for (ended, what) in [
        (Ended::Crashed, "The agent crashed"),
        (Ended::Timeout, "The agent ran out of time"),
        (Ended::Budget, "The agent spent its budget"),
        (Ended::Limit, "The agent hit a resource limit"),
    ] {
        let graded = ids(&|it| it.ended == Some(ended) && it.status != Status::Fault);
        list(graded, &format!("{what}, and was graded as it stood"));
    }
    list(
        ids(&|it| it.notes.iter().any(|it| it.starts_with("no metric is primary"))),
        "No metric is primary, so the score is their mean",
    );
    list(
        ids(&|it| it.notes.iter().any(|it| it.starts_with("the gateway refused"))),
        "The gateway refused calls",
    );
    list(ids(&|it| it.self_reported), "Run by Harbor, so verdicts and usage are self-reported");
    let tries = results.trials.iter().flat_map(|it| &it.1.tries);
    let mut unenforced: BTreeSet<_> =
        tries.flat_map(|it| &it.isolation.not_enforced).map(String::as_str).collect();
    remarks.extend(unenforced.remove("users").then(|| {
        "Sandboxes here have one user, so `chown`, `su` and many packages fail; see `trialrun doctor`.".into()
    }));
    remarks.extend((!unenforced.is_empty()).then(|| {
        format!("Limits not enforced on this machine: {}.", Vec::from_iter(unenforced).join(", "))
    }));
    if summary.iter().any(|it| it.overclaim.as_ref().is_some_and(|it| it.by_rules)) {
        remarks.push("Over-claim is rough: rules read the agents' last messages. With --judge-model, a model does.".into());
    }
    let judging: Usage = results.trials.iter().map(|it| it.1.judge_usage()).sum();
    remarks.extend((judging.calls > 0).then(|| {
        format!("Grading used {} tokens, at a cost of {}.", tokens(&judging), cost(&judging))
    }));
    remarks
}

pub fn trials<'a>(rows: impl IntoIterator<Item = &'a TrialRow<'a>>) -> String {
    table(
        ["trial", "task", "agent", "attempt", "status", "score", "ended", "tokens", "cost"],
        rows.into_iter().map(|it| {
            let ended = it.ended.as_ref().map_or("-".into(), word);
            [
                it.id.clone(),
                labelled(it.task, it.review_only),
                it.agent.into(),
                it.attempt.to_string(),
                word(&it.status),
                score(it.score),
                ended,
                tokens(&it.usage),
                cost(&it.usage),
            ]
        }),
    )
}

pub fn section(title: &str, body: &str) -> String {
    if body.trim().is_empty() { String::new() } else { format!("\n{title}\n{}", indented(body)) }
}
