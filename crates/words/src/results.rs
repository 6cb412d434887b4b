//! A run's figures as rows, and what must be said beside them.

use std::collections::BTreeSet;

use trialrun_analysis::{Brief, Results, Summary};
use trialrun_core::{Basis, Ended, Status, Usage};

use crate::figures::{NAMED, first_of};
use crate::{cost, count, if_any, interval, percent, score, tokens};

/// Such as `2 tasks x 1 agent x 3 attempts`.
pub fn shape(tasks: usize, agents: usize, attempts: u32, trials: usize) -> String {
    let at_most = if trials < tasks * agents * attempts as usize { "up to " } else { "" };
    let attempts = count(attempts as usize, "attempt");
    format!("{} x {} x {at_most}{attempts}", count(tasks, "task"), count(agents, "agent"))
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

pub fn run_remarks(results: &Results, summary: &[Summary]) -> Vec<String> {
    let (run, mut remarks) = (&results.run.id, Vec::new());
    let mut list = |wanted: &dyn Fn(&Brief) -> bool, what: &str| {
        let mut found = results.trials.iter().filter(|it| wanted(&it.1));
        let first = found.by_ref().take(NAMED).map(|it| results.run.trial_id(it.0).to_string());
        let first = Vec::from_iter(first);
        let ids = first_of(&first, first.len() + found.count());
        remarks.extend((!first.is_empty()).then(|| format!("{what}: {ids}.")))
    };
    list(
        &|it| it.status == Status::Suspect && it.basis != Basis::Human,
        &format!("Suspect, and 0 until cleared with `trialrun review {run}`"),
    );
    list(&|it| it.needs_services, "Passed only with live services");
    for (ended, what) in [
        (Ended::Crashed, "The agent crashed"),
        (Ended::Timeout, "The agent ran out of time"),
        (Ended::Budget, "The agent spent its budget"),
        (Ended::Limit, "The agent hit a resource limit"),
    ] {
        let is_graded = |it: &Brief| it.ended == Some(ended) && it.status != Status::Fault;
        list(&is_graded, &format!("{what}, and was graded as it stood"));
    }
    list(&|it| it.has_no_primary_metric, "No metric is primary, so the score is their mean");
    list(&|it| it.has_refused_calls, "The gateway refused calls");
    list(&|it| it.is_self_reported, "Run elsewhere, so verdicts and usage are self-reported");
    let mut unenforced = BTreeSet::new();
    unenforced
        .extend(results.trials.iter().flat_map(|it| it.1.not_enforced.iter().map(String::as_str)));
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
