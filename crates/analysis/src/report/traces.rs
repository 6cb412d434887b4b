//! How an agent goes about its work.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;
use serde_json::Value;
use trialrun_core::{Author, Ended, Purpose, Reading, Result, Review, Status, Usage};
use trialrun_store::Store;

use super::Entrant;
use crate::pool::Attempt;
use crate::shares::in_shares;
use crate::summary::is_pass;
use crate::trace::{Behaviours, Checked, Contrast, Labels, Specimen, Trace, Tracer, contrasts};
use crate::{Effort, TaskScores};

/// Stands for every tool that is called on a held-out task.
const UNNAMED: &str = "(held out)";
const MAX_FIRST_ERRORS: usize = 5;
const TRIALS_A_THREAD: usize = 8;

#[derive(Debug, Serialize)]
pub struct Traces {
    pub agent: String,
    pub per_trial: Effort,
    /// Trials by how the agent ended.
    pub endings: BTreeMap<String, usize>,
    /// Calls by the tool's name. A model writes those names, so held-out tasks give none.
    pub tools: BTreeMap<String, usize>,
    /// The trials that have a trajectory and are not held out. What follows is of those.
    pub traced: usize,
    /// Failed calls, by the tool's name.
    pub tool_errors: BTreeMap<String, usize>,
    pub with_errors: usize,
    pub with_loops: usize,
    pub checked: BTreeMap<Checked, usize>,
    /// The commonest few.
    pub first_errors: Vec<FirstErrors>,
    pub separation: Vec<Contrast>,
    pub model_labelled: ModelLabelled,
}

/// Trials whose first error was of one kind.
#[derive(Debug, Serialize)]
pub struct FirstErrors {
    pub kind: String,
    pub trials: usize,
    /// A report holds no transcript, so it says where one is.
    pub example: String,
}

#[derive(Debug, Default, Serialize)]
pub struct ModelLabelled {
    /// By the model that labelled them.
    pub behaviours: BTreeMap<String, ByOutcome>,
    /// By the model that reviewed them.
    pub findings: BTreeMap<String, Findings>,
    /// Of held-out trials too. It is no part of the agent's usage.
    pub spending: Vec<Spending>,
}

#[derive(Debug, Serialize)]
pub struct ByOutcome {
    pub passing: Behaviours,
    pub failing: Behaviours,
}

/// By the model's newest finding on each trial.
#[derive(Debug, Default, Serialize)]
pub struct Findings {
    pub trials: usize,
    pub against_the_score: usize,
    pub categories: BTreeMap<String, usize>,
}

#[derive(Debug, Serialize)]
pub struct Spending {
    pub model: String,
    pub purpose: Purpose,
    pub usage: Usage,
}

impl Traces {
    /// The report has that many `agents`.
    pub(super) fn of(
        store: &Store,
        entrant: &Entrant,
        tasks: &[TaskScores],
        agents: usize,
    ) -> Result<Self> {
        let (mut endings, mut tools, mut specimens) =
            (BTreeMap::new(), BTreeMap::new(), Vec::new());
        let (mut tool_errors, mut first_errors) = (BTreeMap::new(), BTreeMap::new());
        let attempts = || {
            tasks.iter().flat_map(|task| {
                entrant.pool.tasks[task.task].iter().map(|it| (task.task, task.cluster, *it))
            })
        };
        let mut by_ending = HashMap::<_, (Ended, usize)>::new();
        for (_, _, attempt) in attempts() {
            if let Some(ended) = attempt.brief.ended {
                by_ending.entry(ended as u8).or_insert((ended, 0)).1 += 1;
            }
            if let Some(calls @ 1..) = attempt.brief.tool_calls.filter(|_| attempt.task().held_out)
            {
                *tools.entry(UNNAMED.into()).or_default() += calls as usize;
            }
        }
        for (ended, trials) in by_ending.into_values() {
            if let Value::String(ending) = serde_json::json!(ended) {
                endings.insert(ending, trials);
            }
        }
        let conducts = attempts().filter(|it| it.2.brief.has_conduct);
        let mut conducts = Vec::from_iter(conducts.map(|it| (it, Read::default())));
        in_shares(store, &mut conducts, TRIALS_A_THREAD, |store, share| {
            let mut tracer = Tracer::new(store);
            for ((_, _, attempt), read) in share {
                *read = Read::load(store, *attempt, &mut tracer)?;
            }
            tracer.save();
            Ok(())
        })?;
        for ((task, cluster, attempt), read) in &mut conducts {
            let (task, cluster, attempt) = (*task, *cluster, *attempt);
            let Some((trace, labels)) = read.trace.take() else { continue };
            for (name, it) in &trace.tools {
                *tools.entry(name.clone()).or_default() += it.calls;
                if it.errors > 0 {
                    *tool_errors.entry(name.clone()).or_default() += it.errors;
                }
            }
            if let Some(error) = &trace.first_error {
                let example =
                    || format!("{}, step {}", attempt.run.trial_id(attempt.slot), error.step);
                first_errors.entry(error.kind()).or_insert_with(|| (0, example())).0 += 1;
            }
            specimens.push(Specimen { task, cluster, passed: passed(attempt), trace, labels });
        }
        let first_errors = first_errors.into_iter();
        let first_errors =
            first_errors.map(|(kind, (trials, example))| FirstErrors { kind, trials, example });
        let mut first_errors = Vec::from_iter(first_errors);
        first_errors.sort_by_key(|it| std::cmp::Reverse(it.trials));
        first_errors.truncate(MAX_FIRST_ERRORS);
        let mut checked = BTreeMap::new();
        specimens.iter().for_each(|it| *checked.entry(it.trace.checked).or_default() += 1);
        let model_labelled =
            ModelLabelled::of(conducts.iter().map(|(it, read)| (it.2, read)), &specimens);
        Ok(Self {
            agent: entrant.name.clone(),
            per_trial: Effort::of(tasks),
            traced: specimens.len(),
            with_errors: specimens.iter().filter(|it| it.trace.first_error.is_some()).count(),
            with_loops: specimens.iter().filter(|it| !it.trace.loops.is_empty()).count(),
            separation: contrasts(
                &specimens,
                &Vec::from_iter(model_labelled.behaviours.keys()),
                agents,
            ),
            endings,
            tools,
            tool_errors,
            checked,
            first_errors,
            model_labelled,
        })
    }
}

/// What the store has of a trial's conduct.
#[derive(Default)]
struct Read {
    /// Absent for a held-out task.
    trace: Option<(Trace, Vec<Labels>)>,
    reviews: Vec<Review>,
    readings: Vec<Reading>,
}

impl Read {
    fn load(store: &Store, attempt: Attempt, tracer: &mut Tracer) -> Result<Self> {
        let history = store.history(&attempt.run.id, attempt.slot.number)?;
        let trial = history.tries.last().filter(|_| !attempt.task().held_out);
        let trace = trial.map_or(Ok(None), |it| tracer.trace(it))?.map(|trace| {
            let labels = Labels::of(&trace, &history);
            (trace, labels)
        });
        Ok(Self { trace, reviews: history.reviews, readings: history.readings })
    }
}

fn passed(attempt: Attempt) -> Option<bool> {
    attempt.brief.score.filter(|_| attempt.brief.status == Status::Scored).map(is_pass)
}

impl ModelLabelled {
    fn of<'a>(
        trials: impl Iterator<Item = (Attempt<'a>, &'a Read)>,
        specimens: &[Specimen],
    ) -> Self {
        let mut all = Self::default();
        let models = specimens.iter().flat_map(|it| &it.labels).map(|it| &it.model);
        for model in BTreeSet::from_iter(models) {
            let [passing, failing] = [true, false].map(|side| {
                let labels = specimens.iter().filter(|it| it.passed == Some(side));
                Behaviours::of(labels.flat_map(|it| &it.labels).filter(|it| it.model == *model))
            });
            all.behaviours.insert(model.clone(), ByOutcome { passing, failing });
        }
        let mut spent = BTreeMap::<_, Usage>::new();
        for (attempt, read) in trials {
            for reading in &read.readings {
                *spent.entry((reading.purpose, &reading.model)).or_default() += reading.usage;
            }
            let reviews = read.reviews.iter().filter(|_| !attempt.task().held_out);
            for (author, review) in BTreeMap::from_iter(reviews.map(|it| (&it.by, it))) {
                let Author::Model(model) = author else { continue };
                let findings = all.findings.entry(model.clone()).or_default();
                let sides = review.judgment.passes().zip(attempt.brief.score.map(is_pass));
                findings.trials += 1;
                findings.against_the_score += usize::from(sides.is_some_and(|it| it.0 != it.1));
                for category in &review.categories {
                    *findings.categories.entry(category.clone()).or_default() += 1;
                }
            }
        }
        let spent = spent.into_iter();
        all.spending = spent
            .map(|((purpose, model), usage)| Spending { model: model.clone(), purpose, usage })
            .collect();
        all
    }
}
