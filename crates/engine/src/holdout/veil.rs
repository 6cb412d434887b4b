//! What may be seen of a held-out task and its trials. Each field is let through by name, so that
//! a new one stays out.

use serde_json::json;
use trialrun_analysis::HELD_OUT_LABELS;
use trialrun_core::{
    Error, Fault, History, LockedTask, Network, Reading, Recipe, Review, Task, Trial, Verdict,
};

const WITHHELD: &str = "withheld";

fn withheld() -> Error {
    Error::new("the task is held out, so only figures are given")
        .hint("`trialrun show TRIAL --reveal` has the rest, and is logged")
}

/// What may be said of a fault of this task.
pub fn told(fault: &Fault, task: &LockedTask) -> Error {
    if task.held_out { withheld() } else { fault.error.clone() }
}

/// Keeps the figures, and drops all that the task, the agent or the judge wrote.
pub fn veil(history: &mut History) {
    for trial in &mut history.tries {
        *trial = Trial {
            started: trial.started,
            timing: trial.timing,
            ended: trial.ended,
            exit_code: trial.exit_code,
            usage: trial.usage,
            reused_from: trial.reused_from.take(),
            worker: trial.worker.take(),
            tool_calls: trial.tool_calls,
            claim: trial.claim,
            isolation: std::mem::take(&mut trial.isolation),
            peak: trial.peak,
            reported: trial.reported.as_ref().map(|_| Default::default()),
            diverged: trial.diverged.as_ref().map(|_| WITHHELD.into()),
            ..Trial::default()
        };
    }
    for verdict in &mut history.verdicts {
        *verdict = Verdict {
            at: verdict.at,
            status: verdict.status,
            score: verdict.score,
            claimed: verdict.claimed,
            basis: verdict.basis,
            judge: verdict.judge,
            metrics: std::mem::take(&mut verdict.metrics),
            fault: verdict.fault.as_ref().map(|it| it.cause.fault(withheld())),
            usage: verdict.usage,
            reviewer: verdict.reviewer.take(),
            ..Verdict::default()
        };
    }
    for review in &mut history.reviews {
        let Review { at, role, judgment, blind, .. } = *review;
        let (by, categories, note) = (review.by.clone(), Vec::new(), None);
        *review = Review { at, by, role, judgment, categories, note, blind };
    }
    for reading in &mut history.readings {
        let Reading { at, purpose, of_try, answered, usage, charged_usd, .. } = *reading;
        let (model, labels, problem) = (reading.model.clone(), Default::default(), None);
        *reading =
            Reading { at, model, purpose, of_try, answered, labels, problem, usage, charged_usd };
    }
}

/// Enough of a task to report on its trials, with no instruction, image, tests or solution.
pub fn stand_in(task: &Task) -> Task {
    let mut metadata = task.metadata.clone();
    metadata.retain(|key, _| HELD_OUT_LABELS.contains(&key.as_str()));
    metadata.insert("visibility".into(), "holdout".into());
    let (environment, judge) = (&task.environment, &task.judge);
    let kind = |network: &Network| match network {
        Network::Allowlist(_) => Network::Allowlist(vec![WITHHELD.into()]),
        Network::None | Network::Public => network.clone(),
    };
    let kept = json!({
        "name": task.name,
        "source": task.source,
        "metadata": metadata,
        "instruction": "",
        "environment": {
            "image": Recipe::named(WITHHELD),
            "build_timeout_sec": environment.build_timeout_sec,
            "env": {},
            "network": kind(&environment.network),
            "limits": environment.limits,
        },
        "agent_timeout_sec": task.agent_timeout_sec,
        "agent_network": task.agent_network.as_ref().map(kind),
        "services": task.services,
        "judge": {
            "method": "script",
            "timeout_sec": judge.timeout_sec,
            "env": {},
            "scoring": judge.scoring,
            "allow_change": [],
        },
    });
    serde_json::from_value(kept).expect("every other field has a default")
}

/// No real task has an empty instruction.
pub fn is_stand_in(task: &Task) -> bool {
    task.instruction.is_empty()
}

pub fn left_out(task: &Task) -> Error {
    Error::new(format!("task `{}` is held out, and its run's archive left it out", task.name))
        .hint("it can be run and regraded only where that run was made")
}
