//! What happened in a trial's world, and what became of its branches.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use trialrun_core::world::{Command, Entry, Fork, Happening, Move, Mover, Timeline, read_lines};
use trialrun_core::{Blobs, Context, History, Result, Task, TrialId};
use trialrun_store::Store;

use crate::Results;

#[derive(Debug, Serialize)]
pub struct Episode {
    /// As the newest replay drew it.
    pub timeline: Option<Timeline>,
    pub rows: Vec<EpisodeRow>,
    pub conversations: u32,
    /// Oldest first.
    pub ancestry: Vec<Fork>,
}

#[derive(Debug, Default, Serialize)]
pub struct EpisodeRow {
    /// From 1. What a branch opens with is in conversation 0.
    pub conversation: u32,
    /// The agent's accepted actions up to and with this one.
    pub step: usize,
    /// On the world's clock, after a move.
    pub time: Option<f64>,
    /// `accepted`, `rejected`, `refused`, `retried`, `control`, `handover` or `interrupted`.
    pub what: &'static str,
    pub name: String,
    pub arguments: Option<Value>,
    /// The receipt, or the reason.
    pub detail: String,
}

impl Episode {
    /// Nothing, unless the trial's last try was in a world.
    pub fn load(task: &Task, history: &History, blobs: &dyn Blobs) -> Result<Option<Self>> {
        let Some(log) = history.tries.last().and_then(|it| it.episode) else { return Ok(None) };
        let read = |it| serde_json::from_slice(&blobs.get(it)?).context("cannot read a timeline");
        let drawn = history.verdicts.iter().rev().find_map(|it| it.timeline);
        let (timeline, ancestry) = (drawn.map(read).transpose()?, ancestry(task));
        let mut episode = Self { timeline, rows: Vec::new(), conversations: 0, ancestry };
        task.world.iter().flat_map(|it| &it.opening).for_each(|it| episode.add(moved(it.clone())));
        let mut is_talking = false;
        for entry in read_lines::<Entry>(&blobs.get(log)?)? {
            let row = |what, name, detail| EpisodeRow { what, name, detail, ..Default::default() };
            episode.add(match entry.happening {
                Happening::Began if is_talking => {
                    row("interrupted", String::new(), "the conversation began anew".into())
                }
                Happening::Began => {
                    (is_talking, episode.conversations) = (true, episode.conversations + 1);
                    continue;
                }
                Happening::Left => {
                    is_talking = false;
                    continue;
                }
                Happening::Accepted { made, .. } | Happening::Hosted { made } => moved(made),
                Happening::Rejected { command, reason, broke, .. } => EpisodeRow {
                    arguments: Some(command.arguments),
                    ..row("rejected", command.name, broke.unwrap_or(reason))
                },
                Happening::Refused { code, asked } => row("refused", code, asked),
                Happening::Retried { request_id } => row("retried", String::new(), request_id),
                Happening::Unlisted { count } => {
                    row("refused", String::new(), format!("{count} more refusals and retries"))
                }
                Happening::Opened { .. }
                | Happening::Saved { .. }
                | Happening::Learnt { .. }
                | Happening::Resumed { .. }
                | Happening::Closed { .. } => continue,
            });
        }
        Ok(Some(episode))
    }

    fn add(&mut self, row: EpisodeRow) {
        let step = self.rows.last().map_or(0, |it| it.step) + usize::from(row.what == "accepted");
        self.rows.push(EpisodeRow { conversation: self.conversations, step, ..row });
    }

    pub fn summary(&self) -> String {
        let own =
            |what| self.rows.iter().filter(|it| it.conversation > 0 && it.what == what).count();
        let kinds = ["rejected", "refused", "retried", "interrupted"].map(|it| (own(it), it));
        let others =
            kinds.iter().filter(|it| it.0 > 0).map(|(count, what)| format!(", {count} {what}"));
        let (accepted, talks) = (own("accepted"), self.conversations);
        let plural = |count: usize| if count == 1 { "" } else { "s" };
        let fork = self.ancestry.last();
        format!(
            "{accepted} action{} accepted{} in {talks} conversation{}{}",
            plural(accepted),
            others.collect::<String>(),
            plural(talks as usize),
            fork.map_or(String::new(), |it| format!(
                "; a branch of {} from step {}",
                it.trial, it.step
            )),
        )
    }
}

fn moved(made: Move) -> EpisodeRow {
    let (name, arguments) =
        made.command.map(|Command { name, arguments }| (name, arguments)).unzip();
    EpisodeRow {
        time: Some(made.time),
        what: match made.by {
            Mover::Agent => "accepted",
            Mover::Control => "control",
            Mover::Handover => "handover",
        },
        name: name.unwrap_or_default(),
        arguments,
        detail: match made.receipt {
            Value::Null => String::new(),
            Value::String(text) => text,
            other => other.to_string(),
        },
        ..EpisodeRow::default()
    }
}

pub fn ancestry(task: &Task) -> Vec<Fork> {
    task.metadata.get(Fork::KEY).and_then(|it| Vec::deserialize(it).ok()).unwrap_or_default()
}

/// One agent's rollouts of one branch.
#[derive(Debug, Serialize)]
pub struct Rollouts {
    pub task: String,
    pub agent: String,
    pub ancestry: Vec<Fork>,
    pub trials: usize,
    /// Of those that have one.
    pub scores: Vec<f64>,
    pub mean: Option<f64>,
    /// Of the trial that it was forked from, if this store has that.
    pub parent_score: Option<f64>,
}

/// In the order of the run's tasks and agents. Held-out tasks are left out.
pub fn rollouts(store: &Store, results: &Results) -> Result<Vec<Rollouts>> {
    let (run, mut all) = (&results.run, Vec::new());
    for (index, locked) in run.tasks.iter().enumerate().filter(|it| !it.1.held_out) {
        let ancestry = ancestry(&locked.load(store)?);
        let Some(fork) = ancestry.last() else { continue };
        let parent = fork.trial.parse::<TrialId>().ok().filter(|id| {
            let task =
                |run: trialrun_core::Run| Some(run.tasks[run.slot(id.number).ok()?.task].digest);
            store.run(Some(&id.run)).ok().and_then(task).is_some_and(|it| it.short() == fork.digest)
        });
        let parent_score = parent.and_then(|id| store.history(&id.run, id.number).ok()?.score());
        for (place, agent) in run.agents.iter().enumerate() {
            let own = Vec::from_iter(run.slots_of(index).filter(|it| it.agent == place));
            let scores = Vec::from_iter(own.iter().filter_map(|it| results.brief(*it).score));
            all.push(Rollouts {
                task: locked.name.clone(),
                agent: agent.name.clone(),
                ancestry: ancestry.clone(),
                trials: own.len(),
                mean: (!scores.is_empty())
                    .then(|| scores.iter().sum::<f64>() / scores.len() as f64),
                scores,
                parent_score,
            });
        }
    }
    Ok(all)
}
