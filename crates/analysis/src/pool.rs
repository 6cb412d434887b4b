//! One agent's trials from several runs, each counted once, and the same task found across runs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use trialrun_core::{Agent, Basis, LockedTask, Result, Run, Slot};
use trialrun_store::Store;

use crate::{Brief, Results};

/// One agent of one run.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub results: &'a Results,
    pub agent: usize,
}

impl<'a> Source<'a> {
    pub fn run(self) -> &'a Run {
        &self.results.run
    }

    pub fn agent(self) -> &'a Agent {
        &self.run().agents[self.agent]
    }

    pub fn label(self) -> String {
        format!("{}:{}", self.run().id, self.agent().name)
    }

    /// The limits on one trial that are the run's and not the task's.
    pub fn limits(self) -> [(&'static str, Option<String>); 6] {
        let settings = &self.run().settings;
        [
            ("--max-tokens", settings.max_tokens.map(|it| it.to_string())),
            ("--max-cost", settings.max_cost_usd.map(|it| it.to_string())),
            ("--max-calls", settings.max_calls.map(|it| it.to_string())),
            ("--max-time", settings.max_time_sec.map(|it| it.to_string())),
            ("--seal", settings.seal.then(|| "on".into())),
            ("--mount", self.mounts()),
        ]
    }

    /// By where they appear and what they hold, wherever they were read from.
    pub fn mounts(self) -> Option<String> {
        let mounts = self.run().settings.mounts.iter();
        let mounts: BTreeSet<_> =
            mounts.map(|it| format!("{} ({})", it.at, it.fingerprint.short())).collect();
        mounts.into_iter().reduce(|all, it| format!("{all}, {it}"))
    }

    /// Whether this repeats the model's answers in `other`, or both repeat those of a third run.
    pub fn replays(self, other: Self) -> bool {
        let replayed = |source: Self| source.run().settings.replay_of.as_deref()?.split('/').next();
        replayed(self).is_some_and(|run| run == other.run().id || Some(run) == replayed(other))
            && self.agent().name == other.agent().name
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub run: &'a Run,
    pub slot: Slot,
    pub brief: &'a Brief,
}

impl<'a> Attempt<'a> {
    pub fn task(self) -> &'a LockedTask {
        &self.run.tasks[self.slot.task]
    }

    /// The run and number under which the agent really ran.
    pub fn origin(self) -> (&'a str, u32) {
        let copied = || {
            let (run, number) = self.brief.reused_from()?.split_once('/')?;
            Some((run, number.parse().ok()?))
        };
        copied().unwrap_or((&self.run.id, self.slot.number))
    }

    pub fn basis(self) -> Option<Basis> {
        self.brief.score.map(|_| self.brief.basis)
    }
}

/// A number for each task of some runs, the same wherever the task is the same.
pub(crate) struct TaskIndex<'a> {
    /// By number, as first seen.
    pub tasks: Vec<(&'a Run, &'a LockedTask)>,
    numbers: HashMap<&'a str, Vec<usize>>,
}

impl<'a> TaskIndex<'a> {
    /// Tasks are the same if the agent sees the same, and they share their name or their judge:
    /// a task may be renamed or get a new judge, but one with both is another task.
    pub fn new(runs: impl IntoIterator<Item = &'a Run>) -> Self {
        let mut index = Self { tasks: Vec::new(), numbers: HashMap::new() };
        let (mut by_name, mut by_judge) = (HashMap::new(), HashMap::<_, Vec<usize>>::new());
        for run in runs {
            if index.numbers.contains_key(&*run.id) {
                continue;
            }
            let mut taken = HashSet::new();
            let named = |task: &'a LockedTask| {
                by_name.get(&(task.digest, &task.name)).copied().filter(|it| taken.insert(*it))
            };
            let named: Vec<Option<usize>> = run.tasks.iter().map(named).collect();
            let known = index.tasks.len();
            let number = |(task, named): (&'a LockedTask, Option<usize>)| {
                named.unwrap_or_else(|| {
                    let alike = by_judge.entry((task.digest, task.judge)).or_default();
                    let mut earlier = alike.iter().copied().take_while(|it| *it < known);
                    let number = earlier.find(|it| taken.insert(*it)).unwrap_or_else(|| {
                        index.tasks.push((run, task));
                        alike.push(index.tasks.len() - 1);
                        index.tasks.len() - 1
                    });
                    by_name.insert((task.digest, &task.name), number);
                    number
                })
            };
            let numbers = run.tasks.iter().zip(named).map(number).collect();
            index.numbers.insert(&run.id, numbers);
        }
        index
    }

    /// Gives a number of its own to each version of a task that `key` tells apart.
    pub fn split<K: std::hash::Hash + Eq>(
        &mut self,
        runs: &'a [Arc<Results>],
        key: impl Fn(&'a Results, usize) -> K,
    ) {
        let mut versions = HashMap::new();
        self.tasks.clear();
        for results in runs {
            let numbers = self.numbers.get_mut(&*results.run.id).into_iter().flatten();
            for (task, number) in numbers.enumerate() {
                *number = *versions.entry((*number, key(results, task))).or_insert_with(|| {
                    self.tasks.push((&results.run, &results.run.tasks[task]));
                    self.tasks.len() - 1
                });
            }
        }
    }
}

pub(crate) struct Pool<'a> {
    pub sources: Vec<Source<'a>>,
    /// By the task's number in the index.
    pub tasks: Vec<Vec<Attempt<'a>>>,
    /// Trials left out as copies or replays of others here.
    pub repeats: usize,
}

impl<'a> Pool<'a> {
    pub fn new(mut named: Vec<Source<'a>>, index: &TaskIndex<'a>) -> Self {
        // What was replayed comes before its replays.
        named.sort_by_key(|it| it.run().settings.replay_of.as_ref().map(|_| it.run().created));
        let mut pool =
            Self { sources: Vec::new(), tasks: vec![Vec::new(); index.tasks.len()], repeats: 0 };
        let mut seen = HashSet::new();
        // Only where there is a copy can a trial be met twice.
        let is_copy = |it: &(Slot, Brief)| it.1.reused_from().is_some();
        let has_copies = named.iter().any(|it| it.results.trials.iter().any(is_copy));
        for (place, &source) in named.iter().enumerate() {
            let run = source.run();
            let trials = source.results.needed().filter(|(slot, _)| {
                slot.agent == source.agent && !run.tasks[slot.task].review_only
            });
            if named[..place].iter().any(|it| it.label() == source.label() || source.replays(*it)) {
                pool.repeats += trials.count();
                continue;
            }
            let numbers = &index.numbers[&*run.id];
            for (slot, brief) in trials {
                let attempt = Attempt { run, slot: *slot, brief };
                match !has_copies || seen.insert(attempt.origin()) {
                    true => pool.tasks[numbers[slot.task]].push(attempt),
                    false => pool.repeats += 1,
                }
            }
            pool.sources.push(source);
        }
        pool
    }

    pub fn attempts(&self) -> impl Iterator<Item = Attempt<'a>> {
        self.tasks.iter().flatten().copied()
    }

    /// How often its most extended run could have been compared.
    pub fn looks(&self) -> u32 {
        self.sources.iter().map(|it| it.run().waves.len() as u32).max().unwrap_or(1)
    }
}

/// A note for each imported run that these trials are of, or are copied from.
pub(crate) fn imports<'a>(
    store: &Store,
    attempts: impl Iterator<Item = Attempt<'a>>,
) -> Result<Vec<String>> {
    let (mut runs, mut reported) = (BTreeSet::new(), HashSet::new());
    for attempt in attempts {
        runs.extend([&*attempt.run.id, attempt.origin().0]);
        if attempt.brief.is_self_reported {
            reported.insert(attempt.origin().0);
        }
    }
    let mut notes = Vec::new();
    for run in runs {
        if reported.contains(run) {
            let how = "so its verdicts and usage are self-reported";
            notes.push(format!("Another harness ran {run}, {how}."));
        } else if store.is_imported(run)? {
            notes.push(format!("Run {run} was imported, so its results are its author's word."));
        }
    }
    Ok(notes)
}
