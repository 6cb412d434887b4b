use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Agent, Blobs, Context, Digest, Error, Model, Range, Result, Task, Timestamp};

/// A locked plan: every input is named by its content.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub created: Timestamp,
    pub version: String,
    pub tasks: Vec<LockedTask>,
    pub agents: Vec<Agent>,
    /// The plan's size as first made, then after each time that it was extended.
    pub waves: Vec<Wave>,
    /// Fixes the order in which tasks are taken.
    pub seed: u64,
    pub settings: Settings,
}

/// So many attempts at each of the run's first `tasks` tasks.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wave {
    pub tasks: usize,
    pub attempts: u32,
    /// Each task's own number, if some have fewer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub each: Vec<u32>,
}

impl Wave {
    pub fn even(tasks: usize, attempts: u32) -> Self {
        Self { tasks, attempts, each: Vec::new() }
    }

    pub fn attempts_at(&self, task: usize) -> u32 {
        let own = self.each.get(task).map_or(self.attempts, |it| *it.max(&1));
        if task < self.tasks { own.min(self.attempts) } else { 0 }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LockedTask {
    pub name: String,
    /// Tasks that share one, such as a template's instances, are not independent.
    pub cluster: Option<String>,
    /// Its instruction and transcripts stay out of reports and exports.
    pub held_out: bool,
    /// [`Task::is_review_only`](crate::Task::is_review_only).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub review_only: bool,
    /// The blob that holds the whole [`Task`](crate::Task) as JSON.
    pub record: Digest,
    /// [`Task::digest`](crate::Task::digest).
    pub digest: Digest,
    pub judge: Digest,
    /// Absent when the image could not be built.
    pub image: Option<Digest>,
    /// A separate judge's image.
    pub judge_image: Option<Digest>,
    /// Those of the agent's sidecars, then of a separate judge's.
    #[serde(default)]
    pub sidecar_images: Vec<Option<Digest>>,
}

impl LockedTask {
    /// The task as it was when the run was locked or last regraded.
    pub fn load(&self, blobs: &dyn Blobs) -> Result<Task> {
        serde_json::from_slice(&blobs.get(self.record)?).context("cannot read a stored task")
    }
}

/// The choices, beyond tasks and agents, that can change a result.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub image_aliases: BTreeMap<String, String>,
    pub allow_env: Vec<String>,
    pub allow_hosts: Vec<String>,
    /// The agent has no network, whatever its task says.
    #[serde(default)]
    pub seal: bool,
    #[serde(default)]
    pub mounts: Vec<Mount>,
    /// The provider that ran it.
    pub sandbox: Option<String>,
    pub allow_change: Vec<String>,
    pub score_range: Option<Range>,
    /// Grades rubrics that name no model, and reads claims of success.
    pub judge_model: Option<Model>,
    pub base_url: Option<String>,
    /// For each trial, over all its tries.
    pub max_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
    pub max_calls: Option<u64>,
    /// Takes the place of each task's own limit on the agent's time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_time_sec: Option<u64>,
    /// For the whole run.
    pub budget_usd: Option<f64>,
    /// Stop comparing two agents as soon as the difference is decided.
    pub until_decided: bool,
    /// The run whose recorded answers stand in for the model's, so that this is no new evidence.
    pub replay_of: Option<String>,
    /// By the agent's name. They change no result, and let `resume` see that a source has changed.
    #[serde(default)]
    pub agent_origins: BTreeMap<String, Origin>,
}

impl Settings {
    /// The agent's time at this task.
    pub fn agent_seconds(&self, task: &Task) -> Option<f64> {
        self.max_time_sec.map(|it| it as f64).or(task.agent_timeout_sec)
    }
}

/// A folder of the user's that trials see, read-only.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub source: String,
    pub at: String,
    /// Of the names, sizes and times of its files.
    pub fingerprint: Digest,
}

/// Where an agent was read from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// An absolute path, or `builtin:NAME`.
    pub source: String,
    /// [`Agent::digest`] as it was read, before the run pinned what it installs.
    pub digest: Digest,
}

/// One planned trial. `task` and `agent` index the run's lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Slot {
    pub number: u32,
    pub task: usize,
    pub agent: usize,
    pub attempt: u32,
}

impl Run {
    /// The most that any task has.
    pub fn attempts(&self) -> u32 {
        self.waves.last().map_or(0, |wave| wave.attempts)
    }

    /// Every planned trial, by number. Extending the plan renumbers none.
    pub fn slots(&self) -> Vec<Slot> {
        self.slots_from(1).collect()
    }

    /// Those from that number on, without making the earlier ones.
    pub fn slots_from(&self, number: u32) -> impl Iterator<Item = Slot> {
        self.stretches().flat_map(move |it| self.slots_in(it, number))
    }

    pub fn slots_of(&self, task: usize) -> impl Iterator<Item = Slot> {
        self.stretches().filter(move |it| it.0.task == task).flat_map(|it| self.slots_in(it, 1))
    }

    /// The trials that each wave adds to each task: the first, and how many.
    fn stretches(&self) -> impl Iterator<Item = (Slot, u32)> {
        let added = self.waves.iter().enumerate().flat_map(move |(place, wave)| {
            let before = self.waves[..place].last();
            (0..wave.tasks).map(move |task| {
                let had = before.map_or(0, |it| it.attempts_at(task));
                (task, had + 1, wave.attempts_at(task).saturating_sub(had))
            })
        });
        added.scan(1, |next: &mut u32, (task, attempt, attempts)| {
            let first = Slot { number: *next, task, agent: 0, attempt };
            let count = attempts * self.agents.len() as u32;
            *next += count;
            Some((first, count))
        })
    }

    fn slots_in(&self, (first, count): (Slot, u32), from: u32) -> impl Iterator<Item = Slot> {
        let agents = self.agents.len() as u32;
        (from.saturating_sub(first.number)..count).map(move |place| Slot {
            number: first.number + place,
            task: first.task,
            agent: (place % agents) as usize,
            attempt: first.attempt + place / agents,
        })
    }

    /// How many trials are planned.
    pub fn size(&self) -> usize {
        let attempts =
            |it: &Wave| (0..it.tasks).map(|task| it.attempts_at(task) as usize).sum::<usize>();
        self.waves.last().map_or(0, attempts) * self.agents.len()
    }

    pub fn slot(&self, number: u32) -> Result<Slot> {
        self.slots_from(number).next().filter(|slot| slot.number == number).ok_or_else(|| {
            Error::new(format!("run `{}` has no trial {number}", self.id))
                .hint(format!("its trials are numbered 1 to {}", self.size()))
        })
    }

    pub fn trial_id(&self, slot: Slot) -> TrialId {
        TrialId { run: self.id.clone(), number: slot.number }
    }
}

/// `RUN/NUMBER`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TrialId {
    pub run: String,
    pub number: u32,
}

impl fmt::Display for TrialId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.run, self.number)
    }
}

impl FromStr for TrialId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.split_once('/').map(|(run, number)| (run, number.parse())) {
            Some((run, Ok(number))) => Ok(Self { run: run.to_owned(), number }),
            _ => Err(Error::new(format!("`{text}` is not a trial id of the form RUN/NUMBER"))
                .hint("`trialrun list trials` shows them")),
        }
    }
}
