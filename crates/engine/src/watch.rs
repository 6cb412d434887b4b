//! A store as a face that stays open sees it: the figures of runs are kept in memory, veiled, and only
//! the trials that have changed are read again. Any process may be the writer.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::path::Path;
use std::sync::{Arc, Mutex};

use trialrun_analysis::{
    Brief, CompareOptions, Comparison, Progress, Report, ReportOptions, Results, RunListing,
    Shared, Summary, compare_runs, runs_named,
};
use trialrun_core::{Digest, History, LockedTask, Result, Run, Slot};
use trialrun_plumbing::{cores, in_parallel, lock};
use trialrun_store::{Running, Stamp, Store};

use crate::holdout::veil;

/// Of trials and tasks together: about 400 MB. The run that is asked for is kept whatever its size.
const MAX_KEPT_TRIALS: usize = 1_200_000;
const MAX_FIGURES: usize = 200;
/// So many of the newest trials are read before anyone asks.
const READ_AHEAD_TRIALS: usize = 200_000;

/// The runs that are being written, each with its trials under way.
pub type Live = BTreeMap<String, Running>;

pub struct Watch {
    store: Store,
    /// With the revision that they were read at.
    stamps: Mutex<Option<(i64, Arc<[Stamp]>)>>,
    /// The last used comes last.
    kept: Mutex<Vec<Kept>>,
    /// One for each run. Whoever reads a run holds it, so that only those who want that run wait.
    turns: Mutex<HashMap<String, Arc<Mutex<()>>>>,
    listings: Mutex<HashMap<String, (Stamp, Arc<RunListing>)>>,
    task_sets: Mutex<HashMap<String, (Stamp, Digest)>>,
    figures: Mutex<VecDeque<Figure>>,
}

struct Kept {
    stamp: Stamp,
    results: Arc<Results>,
    /// [`Store::growth`], from just before the trials were read.
    growth: Vec<u32>,
}

struct Figure {
    key: String,
    stamps: Vec<Stamp>,
    value: Arc<dyn Any + Send + Sync>,
}

/// The histories of these slots, with only the figures of held-out tasks. Few are in memory at once.
pub fn veiled_trials<'a>(
    store: &'a Store,
    run: &'a Run,
    slots: impl IntoIterator<Item = Slot>,
) -> impl Iterator<Item = Result<(Slot, History)>> {
    store.trials(&run.id, slots).map(|trial| {
        let (slot, mut history) = trial?;
        veil_held_out(&run.tasks[slot.task], &mut history);
        Ok((slot, history))
    })
}

pub fn veil_held_out(task: &LockedTask, history: &mut History) {
    if task.held_out {
        veil(history);
    }
}

impl Watch {
    /// Makes the store if there is none.
    pub fn open(folder: &Path) -> Result<Self> {
        let (stamps, kept, turns, listings, task_sets, figures) = Default::default();
        Ok(Self {
            store: Store::create(folder)?,
            stamps,
            kept,
            turns,
            listings,
            task_sets,
            figures,
        })
    }

    /// For a thread of its own. The newest runs come first, and any that cannot be read is left.
    pub fn read_ahead(&self) -> Result<()> {
        let mut trials = 0;
        let runs = self.runs()?.into_iter().take_while(|it| {
            trials += it.trials;
            trials <= READ_AHEAD_TRIALS
        });
        in_parallel(runs, cores(), |it| {
            let _ = self.summary(&it.run).and_then(|_| self.progress(&it.run));
            true
        });
        Ok(())
    }

    /// Differs once anything has been committed.
    pub fn revision(&self) -> Result<i64> {
        self.store.revision()
    }

    /// Whether a cluster has results of the run that are not collected yet.
    pub fn is_on_cluster(&self, run: &Run) -> Result<bool> {
        crate::remote::Submission::open(&self.store, run).map(|it| it.is_some())
    }

    /// The newest first.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(self.store.run_names()?.into_iter().rev().collect())
    }

    /// The newest first.
    pub fn runs(&self) -> Result<Vec<Arc<RunListing>>> {
        let (mut listings, stamps) = (lock(&self.listings), self.stamps()?);
        let by_name = HashMap::<_, _>::from_iter(stamps.iter().map(|it| (&it.run, it)));
        listings.retain(|name, (then, _)| by_name.get(name) == Some(&&*then));
        if listings.len() < stamps.len() {
            for run in self.store.runs()?.into_iter().map(|it| it.plan) {
                let stamp = by_name.get(&run.id).filter(|_| !listings.contains_key(&run.id));
                if let Some(stamp) = stamp {
                    let listing = RunListing::load(&self.store, &run)?;
                    listings.insert(run.id.clone(), ((*stamp).clone(), listing.into()));
                }
            }
        }
        Ok(stamps.iter().filter_map(|it| Some(listings.get(&it.run)?.1.clone())).collect())
    }

    /// The same for runs of the same tasks.
    pub fn task_set(&self, name: &str) -> Result<Digest> {
        let stamp = self.stamp(name)?;
        if let Some((_, known)) = lock(&self.task_sets).get(name).filter(|it| it.0 == stamp) {
            return Ok(*known);
        }
        let tasks = self.store.run(Some(name))?.tasks;
        let set = Digest::of_value(&BTreeSet::from_iter(tasks.iter().map(|it| it.digest)));
        lock(&self.task_sets).insert(name.into(), (stamp, set));
        Ok(set)
    }

    /// The whole histories of a few trials, as they now are.
    pub fn trials(
        &self,
        run: &Run,
        slots: impl IntoIterator<Item = Slot>,
    ) -> Result<Vec<(Slot, History)>> {
        veiled_trials(&self.store, run, slots).collect()
    }

    pub fn results(&self, name: &str) -> Result<Arc<Results>> {
        let turn =
            self.stamp(name).map(|it| lock(&self.turns).entry(it.run).or_default().clone())?;
        let _turn = lock(&turn);
        let stamp = self.stamp(name)?;
        let before = lock(&self.kept).extract_if(.., |it| it.stamp.run == name).next();
        let kept = match before.filter(|it| it.stamp.held_out == stamp.held_out) {
            Some(kept) if kept.stamp == stamp => kept,
            Some(kept) => self.refresh(kept, stamp)?,
            None => self.load(stamp)?,
        };
        let (results, mut all) = (kept.results.clone(), lock(&self.kept));
        all.push(kept);
        while all.len() > 1
            && all.iter().map(|it| it.growth.len() + it.results.run.tasks.len()).sum::<usize>()
                > MAX_KEPT_TRIALS
        {
            all.remove(0);
        }
        Ok(results)
    }

    /// Nothing, if the run is not being written.
    pub fn running(&self, name: &str) -> Result<Option<Running>> {
        self.store.running(name)
    }

    pub fn live(&self) -> Result<Live> {
        let live = |name: String| Ok(self.running(&name)?.map(|trials| (name, trials)));
        self.names()?.into_iter().map(live).filter_map(Result::transpose).collect()
    }

    pub fn progress(&self, name: &str) -> Result<Arc<Progress>> {
        let running = self.running(name)?;
        let live = running.is_some();
        let stored =
            self.figure(format!("progress {live}"), &[name], |it| Ok(it[0].progress(live)))?;
        Ok(Progress { running: running.unwrap_or_default(), ..(*stored).clone() }.into())
    }

    pub fn summary(&self, name: &str) -> Result<Arc<Vec<Summary>>> {
        self.figure("summary".into(), &[name], |runs| Ok(runs[0].summary()))
    }

    /// The options must name the runs.
    pub fn report(&self, options: &ReportOptions) -> Result<Arc<Report>> {
        self.figure(format!("{options:?}"), &options.runs, |runs| {
            Report::of(&self.store, runs, options)
        })
    }

    /// The sides are as [`trialrun_analysis::compare`] takes them.
    pub fn compare(
        &self,
        a: &str,
        b: Option<&str>,
        options: &CompareOptions,
    ) -> Result<Arc<Vec<Comparison>>> {
        self.figure(format!("{:?}", (a, b, options)), &runs_named(Some(a), b)?, |runs| {
            compare_runs(&self.store, &runs, Some(a), b, options)
        })
    }

    /// What `make` gives for these runs, kept under `key` until one of them changes.
    pub fn figure<T: Any + Send + Sync>(
        &self,
        key: String,
        runs: &[impl AsRef<str>],
        make: impl FnOnce(Vec<Arc<Results>>) -> Result<T>,
    ) -> Result<Arc<T>> {
        let mut stamps = Vec::<Stamp>::new();
        for run in runs.iter().map(|it| it.as_ref()) {
            if stamps.iter().all(|it| it.run != run) {
                stamps.push(self.stamp(run)?);
            }
        }
        let is_its_place = |it: &Figure| {
            it.key == key && it.stamps.iter().map(|it| &it.run).eq(stamps.iter().map(|it| &it.run))
        };
        let known = lock(&self.figures)
            .iter()
            .find(|it| is_its_place(it) && it.stamps == stamps)
            .and_then(|it| it.value.clone().downcast().ok());
        if let Some(known) = known {
            return Ok(known);
        }
        let runs = stamps.iter().map(|it| self.results(&it.run)).collect::<Result<_>>()?;
        let value = Arc::new(make(runs)?);
        let mut figures = lock(&self.figures);
        figures.retain(|it| !is_its_place(it));
        figures.truncate(MAX_FIGURES);
        figures.push_front(Figure { key, stamps, value: value.clone() });
        Ok(value)
    }

    fn stamps(&self) -> Result<Arc<[Stamp]>> {
        let (mut stamps, revision) = (lock(&self.stamps), self.revision()?);
        match &*stamps {
            Some((then, stamps)) if *then == revision => Ok(stamps.clone()),
            _ => Ok(stamps.insert((revision, self.store.stamps()?.into())).1.clone()),
        }
    }

    fn stamp(&self, name: &str) -> Result<Stamp> {
        match self.stamps()?.iter().find(|it| it.run == name) {
            Some(stamp) => Ok(stamp.clone()),
            // Either the store says what is wrong, or the run has just begun.
            None => self.store.run(Some(name)).and_then(|_| self.stamp(name)),
        }
    }

    fn load(&self, stamp: Stamp) -> Result<Kept> {
        // A connection of its own, so that no other question waits for this one.
        let store = Store::open(self.store.folder())?;
        let run = store.run(Some(&stamp.run))?;
        let growth = store.growth(&run.id, run.size())?;
        let results = Results::read(&store, run, veil_held_out)?;
        Ok(Kept { stamp, results: results.into(), growth })
    }

    fn refresh(&self, mut kept: Kept, stamp: Stamp) -> Result<Kept> {
        let plan = self.store.run(Some(&stamp.run))?;
        if plan.created != kept.results.run.created {
            return self.load(stamp);
        }
        let Results { run, trials } = Arc::make_mut(&mut kept.results);
        *run = plan;
        let growth = self.store.growth(&run.id, run.size())?;
        // Extending a run renumbers no trial.
        let added = run.slots_from(trials.len() as u32 + 1);
        trials.extend(added.map(|slot| (slot, Brief::default())));
        kept.growth.resize(trials.len(), 0);
        let counts = trials.iter().zip(kept.growth.iter().zip(&growth));
        let changed =
            Vec::from_iter(counts.filter(|(_, (then, now))| then != now).map(|it| it.0.0));
        let mut shared = Shared::default();
        for trial in veiled_trials(&self.store, run, changed) {
            let (slot, history) = trial?;
            trials[slot.number as usize - 1].1 = Brief::of(&history, &mut shared);
        }
        Ok(Kept { stamp, growth, ..kept })
    }
}
