//! The little of a trial that figures are made from, so that a million fit in memory.

use std::sync::Arc;

use trialrun_core::{
    Attachment, Basis, Claim, Digest, Ended, Fault, History, Score, Status, Timestamp, Trial, Usage,
};

use crate::browse::overclaims;
use crate::results::agent_seconds;
use crate::{Mark, Outcome, Trajectory};

/// So many of the latest lists of names are shared with the trials that follow.
const SHARED_LISTS: usize = 16;

/// A trial by its newest try and verdict, with no text of the task's or the agent's but a fault's.
#[derive(Clone, Default)]
pub struct Brief {
    pub status: Status,
    pub score: Option<f64>,
    /// Absent without a verdict.
    pub judged_at: Option<Timestamp>,
    pub basis: Basis,
    pub judge: Option<Digest>,
    pub ended: Option<Ended>,
    pub claim: Option<Claim>,
    pub is_claim_by_rules: bool,
    pub agent_seconds: Option<f64>,
    /// Absent without a try.
    pub tool_calls: Option<u64>,
    /// Over all its tries.
    pub usage: Usage,
    pub needs_services: bool,
    pub is_self_reported: bool,
    pub has_no_primary_metric: bool,
    pub has_refused_calls: bool,
    /// It has a trajectory, a review or a reading.
    pub(crate) has_conduct: bool,
    /// In any of its tries.
    pub not_enforced: Arc<[String]>,
    metric_names: Arc<[String]>,
    metric_values: Box<[f64]>,
    rare: Option<Box<Rare>>,
}

#[derive(Clone, Default, PartialEq)]
struct Rare {
    claimed: Option<f64>,
    fault: Option<Fault>,
    reused_from: Option<String>,
    attachments: Vec<Attachment>,
    judge_usage: Usage,
}

/// Lists of names, which most trials of a run have in common.
#[derive(Default)]
pub struct Shared(Vec<Arc<[String]>>);

impl Shared {
    fn list<'a>(&mut self, names: impl Iterator<Item = &'a String> + Clone) -> Arc<[String]> {
        if let Some(known) = self.0.iter().find(|it| it.iter().eq(names.clone())) {
            return known.clone();
        }
        self.0.truncate(SHARED_LISTS);
        self.0.insert(0, names.cloned().collect());
        self.0[0].clone()
    }
}

impl Brief {
    pub fn of(history: &History, shared: &mut Shared) -> Self {
        let (trial, verdict) = (history.tries.last(), history.verdicts.last());
        let rare = Rare {
            claimed: verdict.and_then(|it| it.claimed),
            fault: verdict.and_then(|it| it.fault.clone()),
            reused_from: trial.and_then(|it| it.reused_from.clone()),
            attachments: verdict.map(|it| it.attachments.clone()).unwrap_or_default(),
            judge_usage: history.judge_usage(),
        };
        let metrics = || verdict.into_iter().flat_map(|it| &it.metrics);
        let has_note = |start: &str| {
            let notes = verdict.into_iter().flat_map(|it| &it.notes);
            notes.chain(trial.into_iter().flat_map(|it| &it.notes)).any(|it| it.starts_with(start))
        };
        Self {
            status: history.status(),
            score: history.score(),
            judged_at: verdict.map(|it| it.at),
            basis: verdict.map(|it| it.basis).unwrap_or_default(),
            judge: verdict.and_then(|it| it.judge),
            ended: trial.and_then(|it| it.ended),
            claim: trial.and_then(|it| it.claim),
            is_claim_by_rules: trial.is_some_and(|it| it.claim_model.is_none()),
            agent_seconds: trial.and_then(agent_seconds),
            tool_calls: trial.map(|it| it.tool_calls),
            usage: history.usage(),
            needs_services: verdict.is_some_and(|it| it.needs_services),
            is_self_reported: history.tries.iter().any(|it| it.reported.is_some()),
            has_no_primary_metric: has_note(Score::NO_PRIMARY),
            has_refused_calls: has_note(Trial::REFUSED),
            has_conduct: trial.and_then(Trajectory::blob).is_some()
                || !(history.reviews.is_empty() && history.readings.is_empty()),
            not_enforced: shared
                .list(history.tries.iter().flat_map(|it| &it.isolation.not_enforced)),
            metric_names: shared.list(metrics().map(|it| it.0)),
            metric_values: metrics().map(|it| *it.1).collect(),
            rare: (rare != Rare::default()).then(|| rare.into()),
        }
    }

    pub fn metrics(&self) -> impl Iterator<Item = (&str, f64)> {
        self.metric_names.iter().map(String::as_str).zip(self.metric_values.iter().copied())
    }

    /// What a suspect would score if it were cleared.
    pub fn claimed(&self) -> Option<f64> {
        self.rare.as_ref()?.claimed
    }

    pub fn fault(&self) -> Option<&Fault> {
        self.rare.as_ref()?.fault.as_ref()
    }

    pub fn reused_from(&self) -> Option<&str> {
        self.rare.as_ref()?.reused_from.as_deref()
    }

    pub fn attachments(&self) -> &[Attachment] {
        self.rare.as_ref().map_or(&[], |it| &it.attachments)
    }

    /// Over all its verdicts.
    pub fn judge_usage(&self) -> Usage {
        self.rare.as_ref().map(|it| it.judge_usage).unwrap_or_default()
    }

    pub fn outcome(&self) -> Outcome {
        Outcome::new(self.status, self.score)
    }

    pub fn mark(&self) -> Mark {
        Mark::new(self.status, self.score)
    }

    pub fn is_overclaim(&self) -> bool {
        overclaims(self.claim, self.score)
    }
}
