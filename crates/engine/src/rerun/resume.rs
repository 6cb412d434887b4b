//! Finishes or extends a run, on the inputs that it was locked with.

use std::collections::HashMap;

use trialrun_analysis::RunListing;
use trialrun_core::{
    Agent, Error, Event, History, Model, Result, Run, Settings, Status, Task, Warning, Wave,
};

use super::{Baseline, Unkept, drift, spending, work_left};
use crate::plan::{Plan, Purpose, Ready};
use crate::stream::Emitter;
use crate::{Engine, Observer, Pace, load_agents, load_tasks};

/// What the user says now. Whatever is absent stays as it was locked.
#[derive(Default)]
pub struct Changes {
    /// Those that the run lacks are added.
    pub tasks: Vec<Task>,
    /// In all, as is the budget in `settings`.
    pub attempts: Option<u32>,
    pub models: Vec<Model>,
    pub settings: Settings,
    pub baseline: Option<Baseline>,
    /// Go on with the stored copies, whatever has become of their sources.
    pub locked: bool,
    /// Leave the pending trials as they are.
    pub faults_only: bool,
}

impl Engine {
    pub fn resume(
        &self,
        name: &str,
        changes: Changes,
        pace: Pace,
        observer: Observer,
    ) -> Result<()> {
        self.store.run(Some(name))?;
        let _lease = self.store.lease(name)?;
        let before = self.store.run(Some(name))?;
        crate::keep::reported::refuse_outsiders(&before.agents)?;
        if before.settings.replay_of.is_some() {
            return Err(Error::new(format!("run `{name}` is a replay, which cannot be resumed"))
                .hint("replay the recorded trials again"));
        }
        crate::remote::Submission::refuse_open(&self.store, &before)?;
        spending::recover(&self.store, &before)?;
        // A large run's records take gigabytes, and are not read only to find nothing to do.
        let RunListing { pending, faults, .. } = RunListing::load(&self.store, &before)?;
        let is_done =
            pending + faults == 0 && changes.tasks.is_empty() && changes.attempts.is_none();
        let mut histories = if is_done { Vec::new() } else { self.store.histories(&before)? };
        let stored = before.tasks.iter().map(|it| it.load(&*self.store));
        let mut tasks = stored.collect::<Result<Vec<_>>>()?;
        // A task may have been held out only after the run was locked.
        tasks.iter_mut().try_for_each(|it| crate::holdout::mark(it, &self.store))?;
        self.stream(Some(name), observer, |emitter| {
            let mut run = with_settings(&before, &changes.settings)?;
            self.refuse_drift(&before, &run, &tasks, &changes, emitter)?;
            let known: std::collections::HashSet<_> =
                before.tasks.iter().map(|it| &it.name).collect();
            tasks.extend(changes.tasks.iter().filter(|it| !known.contains(&it.name)).cloned());
            let wave = match changes.attempts {
                Some(attempts) => Wave::even(tasks.len(), attempts),
                None => {
                    Wave { tasks: tasks.len(), ..before.waves.last().cloned().unwrap_or_default() }
                }
            };
            let look = extend(&mut run, &before, wave, &histories)?;
            histories.resize(if is_done { 0 } else { run.size() }, History::default());
            let wanted = |it: &History| !changes.faults_only || it.status() == Status::Fault;
            if histories.iter().all(|it| !wanted(it) || work_left(it).is_none()) {
                emitter.emit(Event::Preparing(format!("run {name}: nothing is left to run")));
                return Ok(());
            }
            let spent = spending::spent(&self.store, &before, &histories)?;
            let warnings = [look, budget_warning(&run, &spent), self.moved_provider(&before)];
            warnings.into_iter().flatten().for_each(|it| emitter.emit(Event::Warning(it)));
            let plan = Plan::new(self, run, tasks, Purpose::Attempt, spent.total_usd, emitter)?;
            drift::check_pins(&plan, &before.tasks, &before.agents)?;
            plan.complete(histories, wanted, changes.baseline.as_ref(), pace, emitter)
        })?;
        self.collect_leased(name, observer)
    }

    fn refuse_drift(
        &self,
        before: &Run,
        run: &Run,
        stored: &[Task],
        changes: &Changes,
        emitter: &Emitter,
    ) -> Result<()> {
        let mut lines =
            drift::of_limits(&super::regranted(before, &run.settings, &self.store)?, &run.settings);
        lines.extend(model_drift(before, &changes.models));
        let is_told = !lines.is_empty();
        let mut current = changes.tasks.clone();
        if !changes.locked {
            let moves = super::Moves::of(&self.store, &before.id)?;
            current.extend(self.read_again(stored, &moves)?);
            for agent in &before.agents {
                lines.extend(self.agent_drift(before, agent, &moves)?);
            }
            lines.extend(self.image_drift(run, stored, emitter)?);
        }
        let by_name: HashMap<_, _> = current.iter().rev().map(|it| (&it.name, it)).collect();
        for (then, now) in stored.iter().filter_map(|it| Some((it, by_name.get(&it.name)?))) {
            lines.extend(drift::of_task(then, now, drift::runs_solution(before), &*self.store));
        }
        let name = &before.id;
        let hint = match is_told {
            true => "keep the settings that it was locked with, or start a new run".into(),
            false => format!(
                "`trialrun resume {name} --locked` goes on with the stored copies, and \
                 `trialrun regrade {name}` takes up a changed judge; for the rest, start a new run"
            ),
        };
        drift::refuse(&format!("inputs have changed since run `{name}` was locked"), &lines, &hint)
    }

    /// The tasks whose sources are still here, as they are now.
    fn read_again(&self, stored: &[Task], moves: &super::Moves) -> Result<Vec<Task>> {
        let sources = stored.iter().map(|it| moves.find(&it.source)).filter(|it| is_here(it));
        let sources: std::collections::BTreeSet<_> = sources.collect();
        let loaded = load_tasks(&Vec::from_iter(sources), &self.store);
        loaded.map(|it| it.tasks).map_err(|mut errors| unreadable(errors.remove(0)))
    }

    fn agent_drift(&self, run: &Run, agent: &Agent, moves: &super::Moves) -> Result<Vec<String>> {
        let origin = run.settings.agent_origins.get(&agent.name);
        let origin = origin.map(|it| (moves.find(&it.source), it.digest));
        let Some((source, digest)) = origin.filter(|it| is_here(&it.0)) else {
            return Ok(Vec::new());
        };
        let (now, _) =
            load_agents(&[source], agent.model.as_slice(), &*self.store).map_err(unreadable)?;
        let changed = now.iter().filter(|now| now.digest() != digest);
        Ok(changed.flat_map(|now| drift::of_agent(agent, now, &*self.store)).collect())
    }

    /// An image that cannot be made now is no change: its locked copy may still be here.
    fn image_drift(&self, run: &Run, stored: &[Task], emitter: &Emitter) -> Result<Vec<String>> {
        let gateway = self.gateway(&run.settings, 0.0);
        let built = Ready::all(self, stored.to_vec(), &[], &run.settings, &gateway, emitter)?;
        let mut lines = Vec::new();
        for (then, ready) in run.tasks.iter().zip(built) {
            let now = ready.lock(&Unkept)?;
            let both = drift::images(then, &now).filter_map(|it| Some((it.0, it.1?, it.2?)));
            lines.extend(both.flat_map(|it| drift::of_image(it.0, &now.name, it.1, it.2)));
        }
        Ok(lines)
    }

    fn moved_provider(&self, before: &Run) -> Option<Warning> {
        let (then, now) = (&before.settings.base_url, self.machine.gateway.base_url.as_ref()?);
        let is_used = before.agents.iter().any(|agent| agent.model.is_some());
        (is_used && then.as_ref().is_some_and(|then| then != now)).then(|| {
            Error::new("--base-url is not the one that the run began with")
                .hint("the trials compare only if it serves the same model")
        })
    }
}

fn is_here(source: &str) -> bool {
    source.starts_with(crate::BUILTIN)
        || (source.starts_with('/') && trialrun_formats::source_exists(source))
}

fn unreadable(error: Error) -> Error {
    let error = error.during("an input of the run no longer loads");
    error.hint("mend it, or give --locked to go on with the stored copy")
}

fn with_settings(before: &Run, given: &Settings) -> Result<Run> {
    let mut run = crate::regrade::amended(before.clone(), given.clone());
    let settings = &mut run.settings;
    settings.max_tokens = given.max_tokens.or(settings.max_tokens);
    settings.max_cost_usd = given.max_cost_usd.or(settings.max_cost_usd);
    settings.max_calls = given.max_calls.or(settings.max_calls);
    settings.max_time_sec = given.max_time_sec.or(settings.max_time_sec);
    settings.budget_usd = given.budget_usd.or(settings.budget_usd);
    settings.seal |= given.seal;
    settings.sandbox = given.sandbox.clone().or(settings.sandbox.take());
    settings.base_url = given.base_url.clone().or(settings.base_url.take());
    let locked = &before.settings.mounts;
    let added = given.mounts.iter().filter(|new| locked.iter().all(|it| it.at != new.at));
    settings.mounts = super::mounts_now(locked, &given.mounts)?;
    settings.mounts.extend(added.cloned());
    Ok(run)
}

fn model_drift(run: &Run, given: &[Model]) -> Option<String> {
    let names = |models: Vec<&Model>| {
        let names: std::collections::BTreeSet<_> = models.iter().map(|it| it.to_string()).collect();
        if names.is_empty() { "none".into() } else { Vec::from_iter(names).join(", ") }
    };
    let then = names(run.agents.iter().flat_map(|it| &it.model).collect());
    let now = names(given.iter().collect());
    (!given.is_empty() && then != now).then(|| format!("model: {then} -> {now}"))
}

/// Adds a wave if the run is to go further than it was planned to, and says so.
fn extend(run: &mut Run, before: &Run, wave: Wave, past: &[History]) -> Result<Option<Warning>> {
    if wave.attempts < before.attempts() {
        let (name, attempts) = (&run.id, before.attempts());
        return Err(Error::new(format!(
            "run `{name}` already has {attempts} attempts at each task"
        ))
        .hint("-k gives the number in all, and can only grow"));
    }
    let is_larger = before.waves.last() != Some(&wave);
    // Stopping early already allows for a look at any time.
    let is_richer = before.settings.budget_usd.is_some_and(|it| Some(it) < run.settings.budget_usd)
        && !before.settings.until_decided
        && past.iter().any(|it| it.score().is_some())
        && past.iter().any(|it| work_left(it).is_some());
    if !is_larger && !is_richer {
        return Ok(None);
    }
    run.waves.push(wave);
    run.settings.until_decided = false;
    crate::run::check_size(run)?;
    let look = run.waves.len();
    Ok((run.agents.len() > 1).then(|| {
        Error::new(format!("this extends the run, so its next comparison is look {look}"))
            .hint("each look is another chance of a false winner, and is held to a stricter level")
    }))
}

fn budget_warning(run: &Run, spent: &spending::Spent) -> Option<Warning> {
    let (budget, total, unrecorded) =
        (run.settings.budget_usd?, spent.total_usd, spent.unrecorded_usd);
    let mut message = format!("${total:.4} of the budget of ${budget:.4} is already spent");
    let is_noticeable = unrecorded >= 0.00005;
    if is_noticeable {
        message += &format!(", ${unrecorded:.4} of it on calls that no trial shows");
    }
    (is_noticeable || total >= budget * (1.0 - 1e-9))
        .then(|| Error::new(message).hint("--budget gives the run a new total"))
}
