//! One trial in a few words.

use trialrun_analysis::{ChangeRow, Outcome, TrialRow};
use trialrun_core::{Check, Ended, History, Peak, Status, Trial, Verdict};

use crate::{cost, count, score, some_of, tokens, word};

/// In place of [`reason`], for a trial that is under way.
pub const RUNNING: &str = "It is running now";

/// Where a link leads, or a file's size.
pub fn change_detail(change: &ChangeRow) -> String {
    let target = change.target.as_ref().map(|it| format!("-> {it}"));
    target.or(change.size.map(|it| count(it as usize, "byte"))).unwrap_or_default()
}

/// Who gave it: a reviewer, or a judge by its digest.
pub fn verdict_author(verdict: &Verdict) -> String {
    let judge = verdict.judge.map(|it| format!("judge {}", it.short()));
    verdict.reviewer.clone().or(judge).unwrap_or_default()
}

/// Its fault, or else its last note.
pub fn verdict_note(verdict: &Verdict) -> &str {
    let fault = verdict.fault.as_ref().map(|it| &it.error.message);
    fault.or(verdict.notes.last()).map_or("", String::as_str)
}

/// Why it did not pass, in one line. Nothing if it did. Tasks and agents wrote parts of it.
pub fn reason(history: &History) -> Option<String> {
    let (trial, verdict) = (history.tries.last(), history.verdicts.last());
    let Some(verdict) = verdict.filter(|it| it.status != Status::Pending) else {
        return Some("It has no verdict yet".into());
    };
    if let Some(fault) = &verdict.fault {
        let first = fault.error.message.lines().next().unwrap_or_default();
        return Some(format!("Not the agent's fault: {first}"));
    }
    match (Outcome::of(history), verdict.evidence.first()) {
        (Outcome::Passed, _) => return None,
        (Outcome::Suspect, Some(it)) => return Some(format!("Suspect: {} {}", it.path, it.why)),
        (Outcome::Suspect, None) => return Some("Suspect, so it scores 0".into()),
        _ => {}
    }
    let is_failed = |it: &&Check| it.score.is_some_and(|it| it < 1.0);
    let failed = Vec::from_iter(verdict.checks.iter().filter(is_failed).map(|it| &it.name));
    let code = trial.and_then(|it| it.exit_code).map(|it| format!(" with exit code {it}"));
    Some(match trial.and_then(|it| it.ended) {
        Some(Ended::Crashed) => format!("The agent crashed{}", code.unwrap_or_default()),
        Some(Ended::Timeout) => "The agent ran out of time".into(),
        Some(Ended::Budget) => "The agent spent its budget".into(),
        Some(Ended::Limit) => "The agent hit a resource limit".into(),
        _ if !failed.is_empty() => {
            let all = count(verdict.checks.len(), "check");
            format!("{} of {all} failed: {}", failed.len(), some_of(&failed))
        }
        _ if trial.and_then(|it| it.diff.as_ref()).is_some_and(|it| it.entries == 0) => {
            format!("The agent changed no file, and the judge gave {}", score(verdict.score))
        }
        _ => format!("The judge gave {}", score(verdict.score)),
    })
}

pub fn facts(row: &TrialRow, trial: Option<&Trial>) -> Vec<[String; 2]> {
    let status = match (row.status, row.basis) {
        (Status::Suspect, _) => format!("suspect, so 0; it claimed {}", score(row.claimed_score)),
        (Status::Scored, Some(basis)) => format!("scored {} ({})", score(row.score), word(&basis)),
        (status, _) => word(&status),
    };
    let metrics = row.metrics.into_iter().flatten().map(|(name, value)| format!("{name} {value}"));
    let mut facts =
        vec![["status".into(), status], ["metrics".into(), metrics.collect::<Vec<_>>().join(", ")]];
    if let Some((trial, ended)) = trial.zip(row.ended) {
        let code =
            trial.exit_code.map(|code| format!(" with exit code {code}")).unwrap_or_default();
        let left = match trial.survivors {
            0 => String::new(),
            count => format!(", with {count} still running"),
        };
        facts.push([
            "agent".into(),
            format!("{}{code} after {:.1} s{left}", word(&ended), row.agent_seconds.unwrap_or(0.0)),
        ]);
        facts.push(["claim".into(), row.claim.as_ref().map(word).unwrap_or_default()]);
        facts.push(["sandbox".into(), trial.isolation.to_string()]);
        facts.push(["peak".into(), peak(trial.peak)]);
        let services = Vec::from_iter(trial.artifacts.keys().map(String::as_str)).join(", ");
        facts.extend(
            (!services.is_empty()).then(|| {
                ["artifacts".into(), format!("of {services}; --artifacts DIR unpacks them")]
            }),
        );
    }
    if row.usage.calls > 0 {
        let (usage, calls) = (&row.usage, count(row.usage.calls as usize, "call"));
        facts.push([
            "usage".into(),
            format!(
                "{calls}; tokens {} ({} cached); cost {}",
                tokens(usage),
                usage.cached_tokens,
                cost(usage)
            ),
        ]);
    }
    facts.extend((row.tries > 1).then(|| ["tries".into(), row.tries.to_string()]));
    facts.retain(|it| !it[1].is_empty());
    facts
}

/// A figure of zero was not measured.
fn peak(Peak { memory_mb, processes, storage_mb, cpu_sec }: Peak) -> String {
    let figures = [
        (memory_mb > 0).then(|| format!("memory {memory_mb} MB")),
        (processes > 0).then(|| format!("processes {processes}")),
        (storage_mb > 0).then(|| format!("storage {storage_mb} MB")),
        (cpu_sec > 0.0).then(|| format!("CPU time {cpu_sec:.2} s")),
    ];
    Vec::from_iter(figures.into_iter().flatten()).join(", ")
}
