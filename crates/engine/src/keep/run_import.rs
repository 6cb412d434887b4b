//! Reads a run's archive. Anyone may have written it.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;
use trialrun_core::{
    Agent, Blobs, Context, Error, History, Result, Review, Run, Status, Task, Usage, Warning,
    asked_variable,
};
use trialrun_gateway::is_provider_key;
use trialrun_store::Store;

use super::archive::{Archive, Kind};
use super::portable::STORED;
use super::{inspect, references, run_document};
use crate::Engine;
use crate::holdout::is_stand_in;
use crate::run::{MAX_TRIALS, check_plain};

/// Of tokens or calls in one record, so that no sum of them overflows.
const MAX_COUNT: u64 = 1 << 36;

/// A run's archive that has passed every check. Nothing of it is kept yet.
pub struct IncomingRun {
    archive: Archive,
    run: Run,
    tasks: Vec<Task>,
}

pub struct Imported {
    pub run: String,
    pub trials: usize,
    /// False if the store had it already.
    pub is_new: bool,
    pub warnings: Vec<Warning>,
}

impl IncomingRun {
    pub fn read(path: &Path) -> Result<Self> {
        let archive = Archive::unparsed(path, Kind::Run)?;
        let (run, tasks) = check(&archive).map_err(|error| error.at(path.display(), None))?;
        Ok(Self { archive, run, tasks })
    }

    /// Under its own name, unless another is given.
    pub fn add(self, engine: &Engine, name: Option<&str>) -> Result<Imported> {
        let (store, trials) = (&*engine.store, self.run.size());
        // One import of a run at a time, whatever name each gives it.
        let _turn = store.lease(&format!("made at {}", self.run.created))?;
        if let Some(run) = self.copy_in(store)? {
            let warnings = self.add_what_is_new(store, &run)?;
            return Ok(Imported { run, trials, is_new: false, warnings });
        }
        let Self { archive, mut run, tasks } = self;
        let (id, _lease) = engine.claim_name(Some(name.unwrap_or(&run.id)))?;
        archive.copy_to(store, |_| true)?;
        for (locked, task) in run.tasks.iter_mut().zip(tasks) {
            let task = Task { source: format!("{STORED}{}", locked.record), ..task };
            locked.record =
                store.put(&serde_json::to_vec(&task).context("cannot store a task")?)?;
            locked.held_out |= task.is_held_out();
        }
        let warnings = Vec::from_iter(drop_permissions(&mut run));
        run.id = id;
        run.settings.agent_origins.clear();
        store.import_run(&run, archive.digest, |add| {
            run_document::read(&archive, &mut |number, history| add(number, &history)).map(drop)
        })?;
        Ok(Imported { run: run.id, trials, is_new: true, warnings })
    }

    /// Reviewers may each work on a copy of a run, and send it back.
    fn add_what_is_new(&self, store: &Store, name: &str) -> Result<Vec<Warning>> {
        let (mut reviews, mut readings) = (Vec::new(), Vec::new());
        let said = |it: &History| Vec::from_iter(it.verdicts.iter().map(|it| (it.at, it.score)));
        run_document::read(&self.archive, &mut |number, history| {
            let known = store.history(name, number)?;
            if !said(&known).starts_with(&said(&history)) {
                return Err(lacks_records(name));
            }
            // Not by the whole record, since that of a held-out trial travels without its note.
            let is_known =
                |new: &Review| known.reviews.iter().any(|it| (it.at, &it.by) == (new.at, &new.by));
            reviews.extend(
                history.reviews.into_iter().filter(|it| !is_known(it)).map(|it| (number, it)),
            );
            let read =
                HashSet::<_>::from_iter(known.readings.iter().map(|it| (it.at, it.model.clone())));
            let unknown = history
                .readings
                .into_iter()
                .filter(|it| !read.contains(&(it.at, it.model.clone())));
            readings.extend(unknown.map(|it| (number, it)));
            Ok(())
        })?;
        store.add_readings(name, &readings, &reviews)?;
        let added = [("reviews", reviews.len()), ("readings by models", readings.len())];
        let warning = |(what, count)| {
            Error::new(format!("the archive's new {what} were added to the run: {count}"))
        };
        Ok(added.into_iter().filter(|it| it.1 > 0).map(warning).collect())
    }

    /// The name under which the store has this run already.
    fn copy_in(&self, store: &Store) -> Result<Option<String>> {
        let digests = |run: &Run| run.agents.iter().map(Agent::digest).collect::<Vec<_>>();
        let is_same =
            |it: &Run| it.created == self.run.created && digests(it) == digests(&self.run);
        match store.runs()?.into_iter().map(|it| it.plan).find(is_same) {
            Some(known) if known.size() < self.run.size() => Err(lacks_records(&known.id)),
            known => Ok(known.map(|it| it.id)),
        }
    }
}

fn lacks_records(name: &str) -> Error {
    Error::new(format!("run `{name}` is this run, but the archive has records that it lacks"))
        .hint(format!("to replace it, first run `trialrun gc --delete {name}`"))
}

/// What its author allowed on their machine says nothing of this one, and their address for a
/// provider must not get this user's key.
fn drop_permissions(run: &mut Run) -> Option<Warning> {
    let settings = &mut run.settings;
    let given = [
        ("--allow-env", !std::mem::take(&mut settings.allow_env).is_empty()),
        ("--allow-host", !std::mem::take(&mut settings.allow_hosts).is_empty()),
        ("--mount", !std::mem::take(&mut settings.mounts).is_empty()),
        ("--base-url", settings.base_url.take().is_some()),
    ];
    let flags: Vec<_> = given.into_iter().filter(|it| it.1).map(|it| it.0).collect();
    (!flags.is_empty()).then(|| {
        Error::new(format!("the run's {} does not carry over", flags.join(" and ")))
            .hint("give your own if you resume or regrade it")
    })
}

/// An agent that came with an imported run is not the user's own, so it needs leave for a variable.
pub fn check_imported_agents(
    store: &Store,
    run: &str,
    agents: &[Agent],
    allowed: &[String],
) -> Result<()> {
    super::reported::refuse_outsiders(agents)?;
    if !store.is_imported(run)? {
        return Ok(());
    }
    let agents = serde_json::to_value(agents).context("cannot read an agent")?;
    let mut ahead = vec![&agents];
    while let Some(value) = ahead.pop() {
        match value {
            Value::Array(items) => ahead.extend(items),
            Value::Object(fields) => ahead.extend(fields.values()),
            _ => {}
        }
        let Some((name, _)) = value.as_str().and_then(asked_variable) else { continue };
        if !is_provider_key(name) && !allowed.iter().any(|it| it == name) {
            return Err(Error::new(format!(
                "an agent of the imported run `{run}` asks for this machine's `{name}`"
            ))
            .hint(format!("to hand it over, give --allow-env {name}")));
        }
    }
    Ok(())
}

/// Gives the run and its tasks.
fn check(archive: &Archive) -> Result<(Run, Vec<Task>)> {
    let of_trial = |number: u32, error: Error| error.during(format_args!("trial {number}"));
    let (mut lowest, mut highest) = (1, 1);
    let run = run_document::read(archive, &mut |number, history| {
        (lowest, highest) = (number.min(lowest), number.max(highest));
        let check = || {
            references::essential(&history).try_for_each(|blob| archive.open(blob).map(drop))?;
            history.reviews.iter().try_for_each(Review::check)?;
            check_figures(&history)
        };
        check().map_err(|error| of_trial(number, error))
    })?;
    check_plan(&run)?;
    run.agents.iter().filter_map(Agent::files).try_for_each(|it| inspect::folder(archive, it))?;
    if let Some(number) = [lowest, highest].into_iter().find(|it| run.slot(*it).is_err()) {
        return Err(of_trial(number, Error::new("the run's plan has no such trial")));
    }
    let read = |locked: &trialrun_core::LockedTask| {
        let task = inspect::task(archive, locked.record, &locked.name)?;
        let matches = match is_stand_in(&task) {
            true => locked.held_out,
            false => (task.digest(), task.judge.digest()) == (locked.digest, locked.judge),
        };
        let mismatch = || Error::new(format!("task `{}` does not match its digests", locked.name));
        matches.then_some(task).ok_or_else(mismatch)
    };
    let tasks = run.tasks.iter().map(read).collect::<Result<_>>()?;
    Ok((run, tasks))
}

fn check_plan(run: &Run) -> Result<()> {
    check_plain(&run.id)?;
    let last = run.waves.last().cloned().unwrap_or_default();
    let size = last.tasks as u128 * u128::from(last.attempts) * run.agents.len() as u128;
    let grows = run.waves.is_sorted_by(|a, b| {
        let keeps = |task| a.attempts_at(task) <= b.attempts_at(task);
        a.tasks <= b.tasks && a.attempts <= b.attempts && (0..run.tasks.len()).all(keeps)
    });
    let tasks: HashSet<_> = run.tasks.iter().map(|it| &it.name).collect();
    let agents: HashSet<_> = run.agents.iter().map(|it| &it.name).collect();
    let is_distinct = (tasks.len(), agents.len()) == (run.tasks.len(), run.agents.len());
    match grows
        && is_distinct
        && last.tasks == tasks.len()
        && (1..=MAX_TRIALS as u128).contains(&size)
    {
        true => Ok(()),
        false => {
            Err(Error::new("the run's plan does not fit its tasks and agents, or is too large"))
        }
    }
}

fn check_figures(history: &History) -> Result<()> {
    let is_score = |score: Option<f64>| score.is_none_or(|it| (0.0..=1.0).contains(&it));
    for verdict in &history.verdicts {
        let fits = match verdict.status {
            Status::Scored => verdict.score.is_some(),
            Status::Suspect => verdict.score == Some(0.0),
            Status::Fault | Status::Pending => verdict.score.is_none(),
        };
        if !(fits && is_score(verdict.score) && is_score(verdict.claimed)) {
            return Err(Error::new("a score is out of range, or does not fit its status"));
        }
    }
    let is_possible = |usage: &Usage| {
        if *usage == Usage::default() {
            return true;
        }
        let fields = serde_json::to_value(usage).unwrap_or_default();
        let mut figures = fields.as_object().into_iter().flatten().filter_map(|it| it.1.as_f64());
        figures.all(|it| (0.0..=MAX_COUNT as f64).contains(&it))
    };
    let of_tries =
        history.tries.iter().all(|it| is_possible(&it.usage) && it.tool_calls <= MAX_COUNT);
    let of_readings = (history.readings.iter())
        .all(|it| is_possible(&it.usage) && (0.0..=MAX_COUNT as f64).contains(&it.charged_usd));
    match of_tries && of_readings && history.verdicts.iter().all(|it| is_possible(&it.usage)) {
        true => Ok(()),
        false => Err(Error::new("its usage is out of range")),
    }
}
