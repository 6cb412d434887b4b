//! A stored run's trials, reused where running them again would measure the same thing.

use std::collections::{BTreeMap, HashMap};

use trialrun_core::{
    Agent, Blobs, Error, Event, History, LockedTask, Program, Result, Run, Slot, Task, Trial,
    Usage, Verdict,
};
use trialrun_store::Store;

use super::{drift, is_same_agent, regranted, work_left};
use crate::keep::check_imported_agents;
use crate::plan::Plan;
use crate::stream::Emitter;

pub struct Baseline {
    stored: Run,
    trials: Vec<(Slot, History)>,
    /// Those of its agents that were asked for.
    agents: Vec<usize>,
}

/// What a baseline has for a run.
#[derive(Default)]
pub struct Reuse<'a> {
    /// A slot of the run, and the baseline's.
    pub trials: Vec<(Slot, &'a (Slot, History))>,
    /// How many of the same agents' trials are still to be paid for, by reason.
    pub lacking: BTreeMap<&'static str, usize>,
}

impl Baseline {
    /// `name` is `RUN` or `RUN:AGENT`.
    pub fn load(store: &Store, name: &str) -> Result<Self> {
        let (run, agent) = name.split_once(':').map_or((name, None), |it| (it.0, Some(it.1)));
        let stored = store.run(Some(run))?;
        let trials = store.trials(run, stored.slots_from(1)).collect::<Result<_>>()?;
        if stored.settings.replay_of.is_some() {
            return Err(Error::new(format!("run `{run}` is a replay, and so no baseline"))
                .hint("name the run that it replays"));
        }
        let all = stored.agents.iter().enumerate();
        let agents = all.filter(|it| agent.is_none_or(|name| it.1.name == name)).map(|it| it.0);
        let baseline = Self { agents: agents.collect(), stored, trials };
        match (agent, baseline.agents.is_empty()) {
            (Some(agent), true) => {
                Err(baseline.choose(format!("run `{run}` has no agent `{agent}`")))
            }
            _ => Ok(baseline),
        }
    }

    fn choose(&self, message: String) -> Error {
        let run = &self.stored;
        let names: Vec<_> = run.agents.iter().map(|it| format!("{}:{}", run.id, it.name)).collect();
        Error::new(message).hint(format!("give one of: {}", names.join(", ")))
    }

    fn counterpart(&self, run: &Run, agent: &Agent) -> Option<usize> {
        let stored = &self.stored;
        let is_same = |it: &usize| is_same_agent((stored, &stored.agents[*it]), (run, agent));
        self.agents.iter().copied().find(is_same)
    }

    /// Unless the run has the baseline's agent, it gets the stored one as its first.
    pub(crate) fn join(&self, run: &mut Run, store: &Store) -> Result<()> {
        let stored = &self.stored;
        if !run.agents.iter().any(|agent| self.counterpart(run, agent).is_some()) {
            let [only] = self.agents[..] else {
                return Err(self.choose(format!("run `{}` has several agents", stored.id)));
            };
            let mut agent = stored.agents[only].clone();
            while run.agents.iter().any(|it| it.name == agent.name) {
                agent.name = format!("{}@{}", agent.name, stored.id);
            }
            check_imported_agents(
                store,
                &stored.id,
                std::slice::from_ref(&agent),
                &run.settings.allow_env,
            )?;
            run.agents.insert(0, agent);
        }
        self.check_limits(run, store)
    }

    fn check_limits(&self, run: &Run, store: &Store) -> Result<()> {
        drift::refuse(
            &format!("baseline `{}` ran under other settings", self.stored.id),
            &drift::of_limits(&regranted(&self.stored, &run.settings, store)?, &run.settings),
            "give this run the same settings, or leave --baseline out",
        )
    }

    /// Images are compared only where `run` has locked them.
    pub(crate) fn reuse(
        &self,
        run: &Run,
        current: &[&Task],
        is_wanted: impl Fn(Slot) -> bool,
        blobs: &dyn Blobs,
    ) -> Result<Reuse<'_>> {
        let stored = &self.stored;
        let agents: Vec<_> = run.agents.iter().map(|it| self.counterpart(run, it)).collect();
        let tasks = pair_tasks(&stored.tasks, &run.tasks);
        let trials = self.trials.iter();
        let trials: HashMap<_, _> =
            trials.map(|it| ((it.0.task, it.0.agent, it.0.attempt), it)).collect();
        let mut reuse = Reuse::default();
        for slot in run.slots().into_iter().filter(|it| is_wanted(*it)) {
            let Some(agent) = agents[slot.agent] else { continue };
            let (task, now) = (tasks[slot.task], &run.tasks[slot.task]);
            let trial = task.and_then(|task| trials.get(&(task, agent, slot.attempt)));
            let trial = trial.filter(|it| it.1.score().is_some() && !it.1.tries.is_empty());
            let judged_by = trial.and_then(|it| it.1.verdicts.last()?.judge);
            let is_oracle = run.agents[slot.agent].program == Program::Oracle;
            let differs = |now: Option<_>, then| now.is_some() && now != then;
            let why = match (task.map(|it| &stored.tasks[it]), trial) {
                (None, _) => "the task is new or has changed",
                (Some(then), _)
                    if then.judge != now.judge || differs(judged_by, Some(now.judge)) =>
                {
                    "the judge has changed"
                }
                (Some(then), _)
                    if drift::images(then, now).any(|(_, then, now)| differs(now, then)) =>
                {
                    "the image has changed"
                }
                (Some(then), _)
                    if is_oracle
                        && then.load(blobs)?.solutions().ne(current[slot.task].solutions()) =>
                {
                    "the solution has changed"
                }
                (_, None) => "it has no score for that attempt",
                (_, Some(trial)) => {
                    reuse.trials.push((slot, trial));
                    continue;
                }
            };
            *reuse.lacking.entry(why).or_default() += 1;
        }
        Ok(reuse)
    }

    /// Refuses a baseline that has nothing to give, so that no one pays for it unawares.
    pub(crate) fn check_use(&self, reuse: &Reuse) -> Result<()> {
        if !reuse.trials.is_empty() {
            return Ok(());
        }
        let why =
            if reuse.lacking.is_empty() { "no agent lacks one".into() } else { reuse.reasons() };
        Err(Error::new(format!("no trial of `{}` can be reused: {why}", self.stored.id))
            .hint("leave --baseline out"))
    }

    /// Commits the copies together with the plan.
    pub(super) fn copy_into(
        &self,
        plan: &Plan,
        histories: &mut [History],
        emitter: &Emitter,
    ) -> Result<()> {
        let (run, stored, store) = (&plan.run, &self.stored, &*plan.engine.store);
        self.check_limits(run, store)?;
        let installed_alike = |slot: Slot| {
            let agent = &run.agents[slot.agent];
            self.counterpart(run, agent)
                .is_none_or(|it| stored.agents[it].digest() == agent.digest())
        };
        // A trial with a submission of its own only waits for its judge.
        let is_wanted = |slot: Slot| {
            let work = work_left(&histories[slot.number as usize - 1]);
            matches!(work, Some(crate::trial::Work::Attempt { .. })) && installed_alike(slot)
        };
        let tasks: Vec<_> = plan.tasks.iter().map(|it| &it.task).collect();
        let reuse = self.reuse(run, &tasks, is_wanted, store)?;
        self.check_use(&reuse)?;
        let mut events = vec![Event::Began { run: run.clone().into(), trials: 0 }];
        for (slot, (source, history)) in &reuse.trials {
            let Some((trial, verdict)) = history.tries.last().zip(history.verdicts.last()) else {
                continue;
            };
            let reused_from =
                trial.reused_from.clone().or(Some(stored.trial_id(*source).to_string()));
            let trial = Trial { reused_from, usage: history.usage(), ..trial.clone() };
            let verdict = Verdict { usage: Usage::default(), ..verdict.clone() };
            histories[slot.number as usize - 1].verdicts.push(verdict.clone());
            let (slot, trial, verdict) = (*slot, Some(trial.into()), verdict.into());
            events.push(Event::Judged { slot, trial, verdict, last: true });
        }
        store.record(&run.id, &events)?;
        let (count, name) = (reuse.trials.len(), &stored.id);
        emitter.emit(Event::Preparing(format!("reusing {count} of the trials of run {name}")));
        if store.is_imported(name)? {
            let warning = Error::new(format!(
                "baseline `{name}` was imported, so its scores are its author's word"
            ));
            let hint = format!("`trialrun regrade {name}` judges its submissions here");
            emitter.emit(Event::Warning(warning.hint(hint)));
        }
        if !reuse.lacking.is_empty() {
            let message = format!("the baseline's agent is run for the rest: {}", reuse.reasons());
            emitter.emit(Event::Warning(Error::new(message)));
        }
        Ok(())
    }
}

impl Reuse<'_> {
    fn reasons(&self) -> String {
        let reasons = self.lacking.iter().map(|(why, count)| format!("{why} ({count})"));
        reasons.collect::<Vec<_>>().join("; ")
    }
}

/// For each task of `now`, a task of `then` that looks the same to an agent. None is given twice,
/// and namesakes go first.
fn pair_tasks(then: &[LockedTask], now: &[LockedTask]) -> Vec<Option<usize>> {
    let mut named: HashMap<_, _> =
        then.iter().enumerate().map(|(index, it)| ((it.digest, &it.name), index)).collect();
    let namesakes: Vec<_> = now.iter().map(|it| named.remove(&(it.digest, &it.name))).collect();
    let mut left: Vec<_> = named.into_values().collect();
    left.sort_unstable();
    let mut unnamed: HashMap<_, Vec<usize>> = HashMap::new();
    for index in left {
        unnamed.entry((then[index].digest, then[index].judge)).or_default().push(index);
    }
    let mut renamed = |task: &LockedTask| unnamed.get_mut(&(task.digest, task.judge))?.pop();
    namesakes.into_iter().zip(now).map(|(found, task)| found.or_else(|| renamed(task))).collect()
}
