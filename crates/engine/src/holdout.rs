//! Held-out tasks: only frozen agents attempt them, and every use is logged.

mod veil;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trialrun_analysis::Story;
use trialrun_core::{
    Agent, Digest, Error, LockedTask, Program, Result, Run, Task, Timestamp, TrialId,
};
use trialrun_store::{Entry, Store};

pub use veil::{is_stand_in, left_out, stand_in, told, veil};

use crate::{Engine, keep};

/// In place of a held-out task's instruction.
pub const HELD_OUT: &str = "This task is held out. --reveal shows it, and is logged.";

const FROZEN: &str = "frozen agent";
const USE: &str = "held-out use";

/// Called before any agent is to attempt `tasks`.
pub fn admit(engine: &Engine, run: &Run, tasks: &[Task]) -> Result<()> {
    let store = &*engine.store;
    for origin in [Some(&run.id), run.settings.replay_of.as_ref()].into_iter().flatten() {
        keep::check_imported_agents(store, origin, &run.agents, &run.settings.allow_env)?;
    }
    let held_out = check_admission(store, &run.agents, tasks)?;
    // A mounted folder may hold part of an agent, so with other files there it counts as another.
    let mounted = Vec::from_iter(run.settings.mounts.iter().map(|it| it.fingerprint));
    let digest = |own| if mounted.is_empty() { own } else { Digest::of_value(&(own, &mounted)) };
    let named = |agent: &Agent| Named { name: agent.name.clone(), digest: digest(agent.digest()) };
    let agents = run.agents.iter().map(named).collect();
    Use { agents, attempts: run.attempts(), ..Use::new(Access::Run, &run.id, held_out) }.log(store)
}

/// Gives those of the tasks that are held out, if the agents may attempt them. It logs nothing.
pub fn check_admission(store: &Store, agents: &[Agent], tasks: &[Task]) -> Result<Vec<Named>> {
    if let Some(task) = tasks.iter().find(|task| is_stand_in(task)) {
        return Err(left_out(task));
    }
    let mut held_out = Vec::new();
    for task in tasks {
        if task.is_held_out() || store.is_held_out(task.digest())? {
            held_out.push(Named::from(task));
        }
    }
    let Some(first) = held_out.first() else { return Ok(held_out) };
    for agent in agents.iter().filter(|it| !matches!(it.program, Program::Oracle | Program::Nop)) {
        if store.entry::<Frozen>(FROZEN, &agent.digest().to_string())?.is_some() {
            continue;
        }
        let state = match frozen_agents(store)?.iter().any(|it| it.agent.name == agent.name) {
            true => "has changed since it was frozen",
            false => "is not frozen",
        };
        let model = agent.model.as_ref().map(|it| format!(" -m {it}")).unwrap_or_default();
        let message =
            format!("task `{}` is held out, and agent `{}` {state}", first.name, agent.name);
        return Err(Error::new(message)
            .hint(format!("once you have stopped changing it: trialrun freeze AGENT{model}")));
    }
    Ok(held_out)
}

/// A task of a held-out dataset is held out wherever it is read from.
pub fn mark(task: &mut Task, store: &Store) -> Result<()> {
    if store.is_held_out(task.digest())? {
        task.hold_out();
    }
    Ok(())
}

/// Of a held-out task's trial only the figures, unless it is revealed, which is logged.
pub fn open_story(store: &Store, trial: &TrialId, reveal: bool) -> Result<Story> {
    let mut story = Story::load(store, trial)?;
    let task = &story.run.tasks[story.slot.task];
    if task.held_out && reveal {
        Use::new(Access::Show, &trial.to_string(), vec![task.into()]).log(store)?;
    } else if task.held_out {
        veil(&mut story.history);
        // Every field is named, so that a new one is not shown unawares.
        story = Story {
            run: story.run,
            slot: story.slot,
            history: story.history,
            scorecard: story.scorecard,
            instruction: HELD_OUT.into(),
            changes: Ok(Vec::new()),
            agent_output: None,
            judge_output: None,
            attempts: Vec::new(),
            episode: None,
        };
    }
    Ok(story)
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Frozen {
    pub agent: Agent,
    pub digest: Digest,
    pub at: Timestamp,
}

/// An agent that is frozen already keeps its first record.
pub fn freeze(store: &Store, agent: Agent) -> Result<Frozen> {
    let frozen = Frozen { digest: agent.digest(), agent, at: Timestamp::now() };
    store.register(&Entry::new(FROZEN, frozen.digest, &frozen), &[])?;
    Ok(store.entry(FROZEN, &frozen.digest.to_string())?.unwrap_or(frozen))
}

pub fn frozen_agents(store: &Store) -> Result<Vec<Frozen>> {
    store.entries(FROZEN)
}

/// One time that held-out tasks were attempted or looked at. It outlives the run that it names.
#[derive(Debug, Serialize, Deserialize)]
pub struct Use {
    pub at: Timestamp,
    pub user: Option<String>,
    pub access: Access,
    /// A run, a trial, a task or a dataset.
    pub subject: String,
    pub tasks: Vec<Named>,
    pub agents: Vec<Named>,
    /// By each agent at each task, as planned.
    pub attempts: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Run,
    Show,
    Shell,
    Export,
    Check,
    Review,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Named {
    pub name: String,
    pub digest: Digest,
}

impl From<&Task> for Named {
    fn from(task: &Task) -> Self {
        Self { name: task.name.clone(), digest: task.digest() }
    }
}

impl From<&LockedTask> for Named {
    fn from(task: &LockedTask) -> Self {
        Self { name: task.name.clone(), digest: task.digest }
    }
}

impl Use {
    pub fn new(access: Access, subject: &str, tasks: Vec<Named>) -> Self {
        let (at, user, subject) = (Timestamp::now(), std::env::var("USER").ok(), subject.into());
        Self { at, user, access, subject, tasks, agents: Vec::new(), attempts: 0 }
    }

    /// Comes before the use itself, so that none goes unlogged. With no tasks there is no use.
    pub fn log(&self, store: &Store) -> Result<()> {
        if self.tasks.is_empty() { Ok(()) } else { store.log(USE, self) }
    }

    /// Oldest first.
    pub fn all(store: &Store) -> Result<Vec<Self>> {
        store.entries(USE)
    }
}

/// How worn one held-out task is.
#[derive(Debug, Serialize)]
pub struct Wear<'a> {
    pub task: &'a str,
    pub digest: Digest,
    pub runs: usize,
    /// Distinct ones, over all those runs.
    pub agents: Vec<Digest>,
    pub reveals: usize,
}

/// By the tasks' names.
pub fn wear(uses: &[Use]) -> Vec<Wear<'_>> {
    let mut all = BTreeMap::new();
    for (used, Named { name, digest }) in
        uses.iter().flat_map(|it| it.tasks.iter().map(move |task| (it, task)))
    {
        let unworn =
            || Wear { task: name, digest: *digest, runs: 0, agents: Vec::new(), reveals: 0 };
        let wear = all.entry(digest).or_insert_with(unworn);
        *if used.access == Access::Run { &mut wear.runs } else { &mut wear.reveals } += 1;
        wear.agents.extend(used.agents.iter().map(|it| it.digest));
        wear.agents.sort_unstable();
        wear.agents.dedup();
    }
    let mut all: Vec<_> = all.into_values().collect();
    all.sort_by_key(|it| it.task);
    all
}
