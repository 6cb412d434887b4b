//! One trial from beginning to end.

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;
use trialrun_core::{Blobs, ChangeKind, Diff, History, Log, Result, Run, Slot, TrialId};
use trialrun_sandbox::list_changes;
use trialrun_store::Store;

use crate::TrialRow;

pub struct Story {
    pub run: Run,
    pub slot: Slot,
    pub history: History,
    pub instruction: String,
    /// The rest of the story is told even if the stored files cannot be read.
    pub changes: Result<Vec<ChangeRow>>,
    pub agent_output: Option<String>,
    pub judge_output: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct ChangeRow {
    pub path: String,
    /// `file`, `folder`, `link`, `special` or `deleted`.
    pub kind: &'static str,
    pub size: Option<u64>,
    pub target: Option<String>,
}

impl Story {
    pub fn load(store: &Store, id: &TrialId) -> Result<Self> {
        let run = store.run(Some(&id.run))?;
        let (slot, history) = (run.slot(id.number)?, store.history(&id.run, id.number)?);
        let text = |log: Option<Log>| log.map(|log| log.text(store)).transpose();
        let trial = history.tries.last();
        Ok(Self {
            instruction: run.tasks[slot.task].load(store)?.instruction,
            changes: trial
                .and_then(|it| it.diff.as_ref())
                .map_or(Ok(Vec::new()), |diff| changes(diff, store)),
            agent_output: text(trial.and_then(|it| it.log))?,
            judge_output: text(history.verdicts.last().and_then(|it| it.output))?,
            run,
            slot,
            history,
        })
    }

    pub fn row(&self) -> TrialRow<'_> {
        TrialRow::of(&self.run, self.slot, &self.history)
    }
}

/// A folder is left out where a change inside it says as much.
fn changes(diff: &Diff, blobs: &dyn Blobs) -> Result<Vec<ChangeRow>> {
    let changes = list_changes(blobs.open(diff.blob)?)?;
    let parents: HashSet<&Path> = changes.iter().filter_map(|it| it.path.parent()).collect();
    let row = |change: &trialrun_core::Change| {
        let (kind, size, target) = match &change.kind {
            ChangeKind::File { size } => ("file", Some(*size), None),
            ChangeKind::Link { target, .. } => {
                ("link", None, Some(target.to_string_lossy().into()))
            }
            ChangeKind::Deleted => ("deleted", None, None),
            ChangeKind::Special => ("special", None, None),
            ChangeKind::Folder { .. } | ChangeKind::Unread => ("folder", None, None),
        };
        ChangeRow { path: change.path.to_string_lossy().into(), kind, size, target }
    };
    Ok(changes.iter().filter(|it| !parents.contains(&*it.path)).map(row).collect())
}
