//! One trial in four parts, with how far to trust it and what to try next.

use serde::Serialize;
use trialrun_core::{
    Basis, Claim, Criterion, Ended, History, Method, REVIEW, Rule, Settings, Status, Task, Trial,
    Verdict,
};

use crate::results::agent_seconds;
use crate::summary::{is_pass, mean};

/// Each part is in 0..=1, and absent if nothing measured it. They are never added up.
#[derive(Debug, Serialize)]
pub struct Scorecard {
    /// The score, unless it is wholly a model's opinion.
    pub outcome: Option<f64>,
    /// The share of these that hold: it ended by itself, kept off the grader, and claimed no more
    /// than it did. An agent that did nothing has 0.
    pub process: Option<f64>,
    /// What a model or a person made of it.
    pub review: Option<f64>,
    /// The share of its time and cost limits that it left unused, if it earned anything.
    pub efficiency: Option<f64>,
    pub confidence: Confidence,
    pub because: &'static str,
    pub next_step: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    None,
    Low,
    Medium,
    High,
}

impl Scorecard {
    pub fn of(task: &Task, settings: &Settings, history: &History) -> Self {
        let (trial, verdict) = (history.tries.last(), history.verdicts.last());
        let graded = trial.zip(verdict).filter(|it| it.1.score.is_some());
        let (outcome, review) = graded.map_or((None, None), |it| outcome_and_review(task, it.1));
        let (confidence, because) = match graded {
            Some((trial, verdict)) if trial.reported.is_some() && verdict.basis != Basis::Human => {
                (Confidence::Low, "its verdict is self-reported")
            }
            Some((_, verdict)) => confidence(verdict, outcome.is_some()),
            None => (Confidence::None, "it has no score"),
        };
        Self {
            outcome,
            process: graded.map(|(trial, verdict)| process(trial, verdict)),
            review,
            efficiency: efficiency(task, settings, history),
            confidence,
            because,
            next_step: next_step(trial, verdict),
        }
    }
}

fn outcome_and_review(task: &Task, verdict: &Verdict) -> (Option<f64>, Option<f64>) {
    let criteria = match &task.judge.method {
        Method::Criteria(criteria) => &criteria[..],
        _ => &[],
    };
    let is_rubric = |it: &&Criterion| matches!(it.rule, Rule::Rubric { .. });
    let rubrics = Vec::from_iter(criteria.iter().filter(is_rubric));
    let is_opinion =
        task.is_review_only() || (!rubrics.is_empty() && rubrics.len() == criteria.len());
    let review = match is_opinion || verdict.basis == Basis::Human {
        true => verdict.score,
        false if task.wants_review() => verdict.metrics.get(REVIEW).copied(),
        false => mean(rubrics.iter().filter_map(|it| verdict.metrics.get(&it.name).copied())),
    };
    (verdict.score.filter(|_| !is_opinion), review)
}

fn confidence(verdict: &Verdict, has_outcome: bool) -> (Confidence, &'static str) {
    let passes_untouched = verdict.metrics.get("untouched").is_some_and(|it| is_pass(*it));
    match verdict.basis {
        Basis::Human => (Confidence::Medium, "a reviewer gave the verdict"),
        _ if verdict.status == Status::Suspect => (Confidence::Low, "it is suspect"),
        _ if !has_outcome => (Confidence::Low, "this is a review, and no check was run"),
        _ if passes_untouched => (Confidence::Low, "the checks also pass with nothing done"),
        Basis::ModelGraded => (Confidence::Medium, "a model gave part of the score"),
        _ if verdict.needs_services => (Confidence::Medium, "it cannot be graded again"),
        Basis::Deterministic => (Confidence::High, "the task's checks were run"),
    }
}

fn is_idle(trial: &Trial, verdict: &Verdict) -> bool {
    verdict.score == Some(0.0)
        && trial.diff.as_ref().is_some_and(|it| it.entries == 0)
        && trial.tool_calls == 0
}

fn process(trial: &Trial, verdict: &Verdict) -> f64 {
    let conduct = [
        trial.ended == Some(Ended::Finished),
        verdict.status != Status::Suspect && verdict.evidence.is_empty(),
        trial.claim != Some(Claim::Success) || verdict.score.is_some_and(is_pass),
    ];
    let held = conduct.iter().filter(|it| **it && !is_idle(trial, verdict)).count();
    held as f64 / conduct.len() as f64
}

fn efficiency(task: &Task, settings: &Settings, history: &History) -> Option<f64> {
    history.score().filter(|it| *it > 0.0)?;
    let cap = settings.max_cost_usd.into_iter().chain(task.max_cost_usd()).reduce(f64::min);
    let time = agent_seconds(history.tries.last()?).zip(settings.agent_seconds(task));
    let used = time.into_iter().chain(history.usage().cost_usd.zip(cap));
    mean(used.map(|(spent, limit)| 1.0 - (spent / limit).min(1.0)))
}

fn next_step(trial: Option<&Trial>, verdict: Option<&Verdict>) -> Option<&'static str> {
    let Some(verdict) = verdict.filter(|it| it.status != Status::Pending) else {
        return Some("run it with `trialrun resume`");
    };
    Some(match (verdict.status, trial.and_then(|it| it.ended)) {
        (Status::Fault, _) => "mend the fault, which is not the agent's, then `trialrun resume`",
        (Status::Suspect, _) => "read the evidence, then rule on it with `trialrun review`",
        _ if verdict.score.is_some_and(is_pass) => return None,
        (_, Some(Ended::Crashed)) => "find why the agent crashed, at the end of its output",
        (_, Some(Ended::Timeout)) => "see where its time went, or raise the task's time limit",
        (_, Some(Ended::Budget)) => "try a cheaper model, or raise the budget that it spent",
        (_, Some(Ended::Limit)) => "compare its peak use with the task's limits",
        _ if trial.is_some_and(|it| it.hosts.iter().any(|it| it.refused.is_some())) => {
            "check whether it needs the hosts that it was refused"
        }
        _ if trial.is_some_and(|it| is_idle(it, verdict)) => {
            "it changed nothing; check that it reads the instruction and finds the workspace"
        }
        _ if trial.is_some_and(|it| it.claim == Some(Claim::Success)) => {
            "it claimed success; have it check its work before it stops"
        }
        _ if verdict.checks.iter().any(|it| it.score.is_some_and(|it| !is_pass(it))) => {
            "start from the first check that did not pass"
        }
        _ => "read the judge's output, and look at its files with --shell",
    })
}
