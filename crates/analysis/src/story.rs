//! One trial from beginning to end.

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;
use trialrun_core::{
    ChangeKind, Check, Digest, History, Log, Mark, Result, Run, Slot, Status, TrialId,
};
use trialrun_sandbox::place_changes;
use trialrun_store::Store;

use crate::TrialRow;

pub struct Story {
    pub run: Run,
    pub slot: Slot,
    pub history: History,
    pub scorecard: crate::Scorecard,
    pub instruction: String,
    /// The rest of the story is told even if the stored files cannot be read.
    pub changes: Result<Vec<ChangeRow>>,
    pub agent_output: Option<String>,
    pub judge_output: Option<String>,
    /// At a task's phases, as the newest verdict has them.
    pub attempts: Vec<AttemptRow>,
    pub episode: Option<crate::Episode>,
}

#[derive(Debug, Serialize)]
pub struct AttemptRow {
    pub phase: String,
    /// From 1, within its phase.
    pub attempt: usize,
    pub passed: bool,
    pub status: Status,
    pub score: Option<f64>,
    pub checks: Vec<Check>,
    /// Only with a phase's first attempt.
    pub instruction: Option<String>,
    pub judge_output: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct ChangeRow {
    pub path: String,
    /// `file`, `folder`, `link`, `special` or `deleted`.
    pub kind: &'static str,
    pub size: Option<u64>,
    pub target: Option<String>,
    /// Where a plain file's bytes are in its archive.
    #[serde(skip)]
    pub at: Option<u64>,
}

impl Story {
    pub fn load(store: &Store, id: &TrialId) -> Result<Self> {
        let run = store.run(Some(&id.run))?;
        let (slot, history) = (run.slot(id.number)?, store.history(&id.run, id.number)?);
        let text = |log: Option<Log>| log.map(|log| log.text(store)).transpose();
        let trial = history.tries.last();
        let (task, mut attempts) = (run.tasks[slot.task].load(store)?, Vec::new());
        let marks = history.verdicts.last().map_or(&[][..], |it| &it.marks);
        for marks in marks.chunk_by(|one, other| one.phase == other.phase) {
            let phase = task.phases.list.get(marks[0].phase).cloned().unwrap_or_default();
            for (attempt, Mark { passed, verdict, .. }) in (1..).zip(marks) {
                attempts.push(AttemptRow {
                    phase: phase.name.clone(),
                    attempt,
                    passed: *passed,
                    status: verdict.status,
                    score: verdict.score,
                    checks: verdict.checks.clone(),
                    instruction: (attempt == 1).then(|| phase.instruction.clone()),
                    judge_output: text(verdict.output)?,
                });
            }
        }
        Ok(Self {
            scorecard: crate::Scorecard::of(&task, &run.settings, &history),
            episode: crate::Episode::load(&task, &history, store)?,
            instruction: task.instruction,
            attempts,
            changes: trial
                .and_then(|it| it.diff.as_ref())
                .map_or(Ok(Vec::new()), |diff| changes_in(diff.blob, store)),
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
pub fn changes_in(archive: Digest, store: &Store) -> Result<Vec<ChangeRow>> {
    let listed = store.listing(archive, |blob| {
        let changes = place_changes(blob)?;
        let parents: HashSet<_> =
            changes.iter().filter_map(|it| it.0.path.parent().map(Path::as_os_str)).collect();
        let is_leaf = |path: &Path| !parents.contains(path.components().as_path().as_os_str());
        let rows = changes.iter().filter(|it| is_leaf(&it.0.path)).map(|(change, at)| {
            let text = |path: &Path| path.to_string_lossy().into_owned();
            let (kind, size, target) = match &change.kind {
                ChangeKind::File { size } => (Kind::File, Some(*size), None),
                ChangeKind::Link { target, .. } => (Kind::Link, None, Some(text(target))),
                ChangeKind::Deleted => (Kind::Deleted, None, None),
                ChangeKind::Special => (Kind::Special, None, None),
                ChangeKind::Folder { .. } | ChangeKind::Unread => (Kind::Folder, None, None),
            };
            (text(&change.path), kind, size, target, *at)
        });
        Ok(Vec::from_iter(rows))
    })?;
    let row = |(path, kind, size, target, at)| {
        let kind = match kind {
            Kind::File => "file",
            Kind::Link => "link",
            Kind::Deleted => "deleted",
            Kind::Special => "special",
            Kind::Folder => "folder",
        };
        ChangeRow { path, kind, size, target, at }
    };
    Ok(listed.into_iter().map(row).collect())
}

#[derive(Serialize, serde::Deserialize)]
enum Kind {
    File,
    Link,
    Deleted,
    Special,
    Folder,
}
