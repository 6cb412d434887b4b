//! What one reviewer should look at next.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use trialrun_core::{Digest, Error, LockedTask, Result, Review, Reviewer, Run, Task};
use trialrun_plumbing::one_or_many;
use trialrun_store::{Glance, Outline, Store};

use super::subject::Aliases;
use super::{MODEL_PASS, Panel, State, Subject};
use crate::summary::is_pass;

/// The keys of a task's metadata that may name a discipline.
const DISCIPLINE_KEYS: [&str; 4] = ["discipline", "domain", "category", "tags"];

/// Why a trial is in the queue, the most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// It scores 0 until someone clears or confirms it.
    Suspect,
    /// People disagree, and no adjudication stands.
    Disputed,
    /// Its answer is known, and the reviewer has not given theirs.
    Calibration,
    /// A model reviewer found something. This is model-labelled.
    ModelFinding,
    /// A model judge, or the one person who has looked, disagrees with the score.
    Disagreement,
    /// The agent said that it had succeeded, and the score says otherwise.
    Overclaim,
    Routine,
    /// The reviewer put it off.
    Deferred,
}

#[derive(Debug, Clone, Default)]
pub struct QueueOptions {
    /// Every run if empty.
    pub runs: Vec<String>,
    pub reviewer: String,
    /// Names trials by their aliases, and no agent.
    pub blind: bool,
    /// Only the trials that have this among their reasons.
    pub reason: Option<Reason>,
    pub offset: usize,
    pub limit: usize,
}

#[derive(Debug, Serialize)]
pub struct Queue {
    pub reviewer: Reviewer,
    /// Before `offset` and `limit`.
    pub total: usize,
    /// How many trials have each reason, whichever was asked for.
    pub reasons: BTreeMap<Reason, usize>,
    /// Trials of held-out tasks, left out for want of clearance.
    pub withheld: usize,
    pub trials: Vec<Waiting>,
}

#[derive(Debug, Serialize)]
pub struct Waiting {
    pub trial: Subject,
    pub task: String,
    /// Absent when hidden.
    pub agent: Option<String>,
    pub score: f64,
    pub reasons: Vec<Reason>,
    /// How many people have said pass or fail.
    pub reviews: usize,
    pub matches_discipline: bool,
    pub held_out: bool,
}

/// A set of [`Reason`]s, whose lowest bit is the most urgent.
#[derive(Clone, Copy, Default)]
struct Reasons(u8);

impl Reason {
    pub const ALL: [Self; 8] = [
        Self::Suspect,
        Self::Disputed,
        Self::Calibration,
        Self::ModelFinding,
        Self::Disagreement,
        Self::Overclaim,
        Self::Routine,
        Self::Deferred,
    ];
}

impl Reasons {
    fn with(self, reason: Reason, holds: bool) -> Self {
        Self(self.0 | u8::from(holds) << reason as u8)
    }

    fn has(self, reason: Reason) -> bool {
        self.0 >> reason as u8 & 1 == 1
    }

    /// None, if the trial wants nothing of this reviewer.
    fn of(glance: Glance, panel: &Panel, reviewer: &Reviewer) -> Self {
        let (state, passed) = (panel.state(), is_pass(glance.score));
        let is_deferred = panel.is_deferred_by(reviewer);
        let rulings = Self::default()
            .with(Reason::Suspect, glance.is_suspect && !glance.is_ruled)
            .with(Reason::Disputed, state.is_open_dispute())
            .with(Reason::Deferred, is_deferred);
        let is_reviewed_elsewhere = glance.is_copy && state != State::Reference;
        if is_deferred || is_reviewed_elsewhere || panel.is_judged_by(reviewer) {
            return rulings;
        }
        let is_open = matches!(state, State::Unreviewed | State::Single);
        let is_notable =
            |it: &&Review| it.judgment.passes() != Some(passed) || !it.categories.is_empty();
        let opinions = [glance.opinion.map(|it| it >= MODEL_PASS), panel.outcome()];
        let all = rulings
            .with(Reason::Calibration, state == State::Reference)
            .with(Reason::ModelFinding, is_open && panel.findings().iter().any(is_notable))
            .with(Reason::Disagreement, is_open && opinions.contains(&Some(!passed)))
            .with(Reason::Overclaim, is_open && glance.claims_success && !passed);
        all.with(Reason::Routine, all.0 == 0)
    }

    fn place(self) -> u32 {
        if self.has(Reason::Deferred) { u32::MAX } else { self.0.trailing_zeros() }
    }
}

struct Entry<'a> {
    /// In outline.
    run: &'a Run,
    number: u32,
    task: u32,
    agent: u32,
    score: f64,
    reasons: Reasons,
    reviews: u32,
    alias: u64,
}

/// What the queue needs of a task. Runs share most of theirs, so each is read once, and a run's
/// are read only if one of them is asked for.
struct Tasks<'a> {
    store: &'a Store,
    reviewer: &'a Reviewer,
    of_runs: HashMap<&'a str, Vec<LockedTask>>,
    known: HashMap<Digest, Traits>,
}

#[derive(Clone, Copy)]
struct Traits {
    wants_review: bool,
    matches_discipline: bool,
}

impl<'a> Tasks<'a> {
    fn of(&mut self, run: &'a Run) -> Result<&[LockedTask]> {
        if !self.of_runs.contains_key(&*run.id) {
            self.of_runs.insert(&run.id, self.store.run(Some(&run.id))?.tasks);
        }
        Ok(&self.of_runs[&*run.id])
    }

    fn locked(&mut self, run: &'a Run, task: usize) -> Result<&LockedTask> {
        let gone = || Error::new(format!("run `{}` was replaced while it was read", run.id));
        self.of(run)?.get(task).ok_or_else(gone)
    }

    fn traits(&mut self, run: &'a Run, task: usize) -> Result<Traits> {
        let record = self.locked(run, task)?.record;
        if let Some(known) = self.known.get(&record) {
            return Ok(*known);
        }
        let store = self.store;
        let task = self.locked(run, task)?.load(store)?;
        let matches_discipline = has_discipline(&task, &self.reviewer.disciplines);
        let traits = Traits { wants_review: task.wants_review(), matches_discipline };
        self.known.insert(record, traits);
        Ok(traits)
    }

    fn matches(&mut self, entry: &Entry<'a>) -> Result<bool> {
        Ok(!self.reviewer.disciplines.is_empty()
            && self.traits(entry.run, entry.task as usize)?.matches_discipline)
    }
}

fn has_discipline(task: &Task, disciplines: &[String]) -> bool {
    let values = DISCIPLINE_KEYS.iter().filter_map(|key| task.metadata.get(*key));
    let values = values.flat_map(one_or_many);
    values.filter_map(|it| it.as_str()).any(|it| disciplines.contains(&it.trim().to_lowercase()))
}

impl Queue {
    /// By the most urgent reason, then the fewest reviews, then the reviewer's disciplines, then in
    /// an order that is fixed but says nothing of run or agent.
    pub fn load(store: &Store, options: &QueueOptions) -> Result<Self> {
        let (runs, reviewer) =
            (super::runs(store, &options.runs)?, store.reviewer(&options.reviewer)?);
        let (of_runs, known) = Default::default();
        let mut tasks = Tasks { store, reviewer: &reviewer, of_runs, known };
        let (mut entries, mut withheld) = (Vec::new(), 0);
        for Outline { plan: run, may_hold_out } in &runs {
            let (reviews, aliases) = (store.reviews(&run.id)?, Aliases::of(run));
            let closed = match *may_hold_out && !reviewer.clearance {
                true => Vec::from_iter(tasks.of(run)?.iter().map(|it| it.held_out)),
                false => Vec::new(),
            };
            for (slot, glance) in run.slots_from(1).zip(store.glances(&run.id, run.size())?) {
                let Some(mut glance) = glance else { continue };
                // Any judge may give a metric of that name.
                if glance.opinion.is_some() && !tasks.traits(run, slot.task)?.wants_review {
                    glance.opinion = None;
                }
                let (number, task, agent) = (slot.number, slot.task as u32, slot.agent as u32);
                let panel = Panel::of(reviews.get(&number).map_or(&[], Vec::as_slice));
                let (reasons, score) = (Reasons::of(glance, &panel, &reviewer), glance.score);
                let (reviews, alias) = (panel.standing().len() as u32, aliases.at(number));
                match reasons.0 {
                    0 => {}
                    _ if closed.get(slot.task) == Some(&true) => withheld += 1,
                    _ => entries.push(Entry {
                        run,
                        number,
                        task,
                        agent,
                        score,
                        reasons,
                        reviews,
                        alias,
                    }),
                }
            }
            // Few runs are wanted again.
            if runs.len() > 1 {
                tasks.of_runs.clear();
            }
        }
        let count = |reason| (reason, entries.iter().filter(|it| it.reasons.has(reason)).count());
        let reasons = Reason::ALL.map(count).into();
        entries.retain(|it| options.reason.is_none_or(|reason| it.reasons.has(reason)));
        let (total, wanted) = (entries.len(), options.offset.saturating_add(options.limit));
        let order = |it: &Entry| (it.reasons.place(), it.reviews, it.alias);
        // Only a discipline can bring a later one forward.
        if wanted < total && (wanted == 0 || reviewer.disciplines.is_empty()) {
            entries.select_nth_unstable_by_key(wanted, order);
            entries.truncate(wanted);
        }
        entries.sort_unstable_by_key(order);
        let (first, mut trials) = (first(&entries, wanted, &mut tasks)?, Vec::new());
        for (entry, matches_discipline) in first.into_iter().skip(options.offset) {
            let (run, task) = (entry.run, tasks.locked(entry.run, entry.task as usize)?);
            let agent = &run.agents[entry.agent as usize];
            trials.push(Waiting {
                trial: Subject::of(run, entry.number, options.blind),
                task: task.name.clone(),
                agent: (!options.blind).then(|| agent.name.clone()),
                score: entry.score,
                reasons: Reason::ALL.into_iter().filter(|it| entry.reasons.has(*it)).collect(),
                reviews: entry.reviews as usize,
                matches_discipline,
                held_out: task.held_out,
            });
        }
        Ok(Self { total, reasons, withheld, trials, reviewer })
    }
}

/// The first `wanted`, with matching disciplines ahead among equals. It reads no further tasks than
/// that takes.
fn first<'e, 'a>(
    sorted: &'e [Entry<'a>],
    wanted: usize,
    tasks: &mut Tasks<'a>,
) -> Result<Vec<(&'e Entry<'a>, bool)>> {
    let mut first = Vec::new();
    let rank = |it: &Entry| (it.reasons.place(), it.reviews);
    for equals in sorted.chunk_by(|one, other| rank(one) == rank(other)) {
        let mut others = Vec::new();
        for entry in equals {
            if first.len() >= wanted {
                break;
            }
            let matches = tasks.matches(entry)?;
            if matches { &mut first } else { &mut others }.push((entry, matches));
        }
        first.append(&mut others);
    }
    first.truncate(wanted);
    Ok(first)
}
