use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Agent, Digest, Error, Model, Range, Timestamp};

/// A locked plan: every input is named by its content.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub created: Timestamp,
    pub version: String,
    pub tasks: Vec<LockedTask>,
    pub agents: Vec<Agent>,
    pub attempts: u32,
    pub settings: Settings,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LockedTask {
    pub name: String,
    /// The blob that holds the whole [`Task`](crate::Task) as JSON.
    pub record: Digest,
    /// [`Task::digest`](crate::Task::digest).
    pub digest: Digest,
    pub judge: Digest,
    /// Absent when the image could not be built.
    pub image: Option<Digest>,
}

/// The choices, beyond tasks and agents, that can change a result.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub image_aliases: BTreeMap<String, String>,
    pub allow_env: Vec<String>,
    pub allow_hosts: Vec<String>,
    pub allow_change: Vec<String>,
    pub score_range: Option<Range>,
    /// Grades rubrics that name no model, and reads claims of success.
    pub judge_model: Option<Model>,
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
    /// Agents take turns task by task, so that a run stopped early still compares them.
    pub fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        let (tasks, agents) = (self.tasks.len(), self.agents.len());
        (0..tasks * agents * self.attempts as usize).map(move |index| Slot {
            number: index as u32 + 1,
            task: index / agents % tasks,
            agent: index % agents,
            attempt: (index / (agents * tasks)) as u32 + 1,
        })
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
