//! One run as the ledger has it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use trialrun_core::{
    Basis, Claim, Ended, Evidence, Fault, History, LockedTask, Metrics, Result, Run, Slot, Status,
    Timestamp, Trial, Usage,
};
use trialrun_store::Store;

use crate::shares::in_shares;
use crate::{Brief, Shared};

/// Fewer are read sooner than a thread is started.
const TRIALS_A_THREAD: usize = 2000;

#[derive(Clone)]
pub struct Results {
    pub run: Run,
    /// One for each planned trial, by number.
    pub trials: Vec<(Slot, Brief)>,
}

/// A trial by its newest try and verdict.
#[derive(Debug, Serialize)]
pub struct TrialRow<'a> {
    pub id: String,
    pub task: &'a str,
    pub agent: &'a str,
    pub attempt: u32,
    pub status: Status,
    pub score: Option<f64>,
    /// What a suspect would score if it were cleared.
    pub claimed_score: Option<f64>,
    pub ended: Option<Ended>,
    pub metrics: Option<&'a Metrics>,
    pub basis: Option<Basis>,
    /// Over all its tries.
    pub usage: Usage,
    pub tries: usize,
    pub agent_seconds: Option<f64>,
    pub claim: Option<Claim>,
    pub fault: Option<&'a Fault>,
    pub evidence: &'a [Evidence],
    pub notes: Vec<&'a str>,
    pub needs_services: bool,
    /// Its score is an opinion, to be kept apart from the others.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub review_only: bool,
    /// Another harness ran it, and its verdict and usage are that one's word.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub self_reported: bool,
}

/// Trials that failed in the same way.
#[derive(Debug, Serialize)]
pub struct FaultGroup<'a> {
    #[serde(flatten)]
    pub fault: &'a Fault,
    pub tasks: Vec<&'a str>,
    pub trials: Vec<String>,
}

impl Results {
    /// The run of that name, or the newest.
    pub fn load(store: &Store, name: Option<&str>) -> Result<Self> {
        Self::read(store, store.run(name)?, |_, _| {})
    }

    /// `prepare` sees each history before its figures are taken.
    pub fn read(
        store: &Store,
        run: Run,
        prepare: impl Fn(&LockedTask, &mut History) + Sync,
    ) -> Result<Self> {
        let mut trials = Vec::with_capacity(run.size());
        trials.extend(run.slots_from(1).map(|slot| (slot, Brief::default())));
        in_shares(store, &mut trials, TRIALS_A_THREAD, |store, share| {
            let (first, mut shared) =
                (share.first().map_or(1, |it| it.0.number), Shared::default());
            let stored = store.trials(&run.id, run.slots_from(first).take(share.len()));
            share.iter_mut().zip(stored).try_for_each(|((_, brief), stored)| {
                let (slot, mut history) = stored?;
                prepare(&run.tasks[slot.task], &mut history);
                *brief = Brief::of(&history, &mut shared);
                Ok(())
            })
        })?;
        Ok(Self { run, trials })
    }

    /// Whether every trial that is needed has a score.
    pub fn is_complete(&self) -> bool {
        self.needed().all(|(_, brief)| brief.score.is_some())
    }

    /// The commonest first.
    pub fn faults(&self) -> Vec<FaultGroup<'_>> {
        let mut groups = BTreeMap::new();
        for (slot, brief) in &self.trials {
            let Some(fault) = brief.fault() else {
                continue;
            };
            let empty = || FaultGroup { fault, tasks: Vec::new(), trials: Vec::new() };
            let group = groups.entry((fault.cause, &fault.error.message)).or_insert_with(empty);
            group.tasks.push(&self.run.tasks[slot.task].name);
            group.trials.push(self.run.trial_id(*slot).to_string());
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        for group in &mut groups {
            group.tasks.sort_unstable();
            group.tasks.dedup();
        }
        groups.sort_by_key(|group| std::cmp::Reverse(group.trials.len()));
        groups
    }
}

impl<'a> TrialRow<'a> {
    pub fn of(run: &'a Run, slot: Slot, history: &'a History) -> Self {
        let (trial, verdict) = (history.tries.last(), history.verdicts.last());
        let notes =
            verdict.iter().flat_map(|it| &it.notes).chain(trial.iter().flat_map(|it| &it.notes));
        Self {
            id: run.trial_id(slot).to_string(),
            task: &run.tasks[slot.task].name,
            agent: &run.agents[slot.agent].name,
            attempt: slot.attempt,
            status: history.status(),
            score: history.score(),
            claimed_score: verdict.and_then(|it| it.claimed),
            ended: trial.and_then(|it| it.ended),
            metrics: verdict.map(|it| &it.metrics),
            basis: verdict.filter(|it| it.score.is_some()).map(|it| it.basis),
            usage: history.usage(),
            tries: history.tries.len(),
            agent_seconds: trial.and_then(agent_seconds),
            claim: trial.and_then(|it| it.claim),
            fault: verdict.and_then(|it| it.fault.as_ref()),
            evidence: verdict.map_or(&[], |it| &it.evidence),
            notes: notes.map(String::as_str).collect(),
            needs_services: verdict.is_some_and(|it| it.needs_services),
            review_only: run.tasks[slot.task].review_only,
            self_reported: trial.is_some_and(|it| it.reported.is_some()),
        }
    }
}

/// Without the time that went on rate limits.
pub(crate) fn agent_seconds(trial: &Trial) -> Option<f64> {
    trial.ended.map(|_| (trial.timing.agent_ms - trial.timing.waited_ms).max(0.0) / 1000.0)
}

#[derive(Debug, Serialize)]
pub struct RunListing {
    pub run: String,
    pub created: Timestamp,
    pub agents: Vec<String>,
    pub tasks: usize,
    pub trials: usize,
    pub scored: usize,
    pub suspect: usize,
    pub faults: usize,
    pub pending: usize,
    #[serde(skip)]
    pub models: BTreeSet<String>,
}

/// Oldest first.
pub fn list_runs(store: &Store) -> Result<Vec<RunListing>> {
    store.runs()?.iter().map(|it| RunListing::load(store, &it.plan)).collect()
}

impl RunListing {
    /// It takes no more of the run than its outline.
    pub fn load(store: &Store, run: &Run) -> Result<Self> {
        let statuses = store.statuses(&run.id)?;
        let [scored, suspect, faults] =
            ["scored", "suspect", "fault"].map(|it| statuses.get(it).copied().unwrap_or(0));
        let trials = run.size();
        Ok(Self {
            run: run.id.clone(),
            created: run.created,
            agents: run.agents.iter().map(|it| it.name.clone()).collect(),
            tasks: run.waves.last().map_or(0, |it| it.tasks),
            trials,
            scored,
            suspect,
            faults,
            pending: trials.saturating_sub(scored + suspect + faults),
            models: run.agents.iter().flat_map(|it| &it.model).map(ToString::to_string).collect(),
        })
    }
}
