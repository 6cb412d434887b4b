//! Whether a dataset is whole, and whether its sources still say the same.

use std::sync::mpsc;

use serde::Serialize;
use trialrun_core::{Blobs, Digest, Error, Result, Task};
use trialrun_plumbing::{cores, in_parallel};
use trialrun_store::Store;

use super::diff::changed_parts;
use super::{Dataset, Member};
use crate::keep::portable;
use crate::select::{Unkept, read_tasks};

#[derive(Debug, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Drift {
    pub task: String,
    pub kind: DriftKind,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "snake_case")]
pub enum DriftKind {
    /// In the store, so that the task cannot run.
    Damaged,
    /// At the source. The stored task is as it was.
    Changed,
    Gone,
    Unreadable,
}

impl Dataset {
    /// By the tasks' names.
    pub fn verify(&self, store: &Store) -> Result<Vec<Drift>> {
        let (sender, receiver) = mpsc::channel();
        let check = |member: &Member| {
            let stored = read_whole(member, store);
            let origin = self.origins.get(&member.name);
            let moved = origin.and_then(|it| drift_at(it, member, stored.as_ref().ok(), store));
            let damaged = stored.err().map(|error| (DriftKind::Damaged, error.message));
            let drift = |(kind, detail)| Drift { task: member.name.clone(), kind, detail };
            damaged.into_iter().chain(moved).all(|it| sender.send(drift(it)).is_ok())
        };
        store.at_one_moment(|| in_parallel(self.manifest.tasks.iter(), cores(), check))?;
        let mut drifts: Vec<_> = receiver.try_iter().collect();
        drifts.sort();
        Ok(drifts)
    }
}

fn read_whole(member: &Member, store: &Store) -> Result<Task> {
    let record = store.get(member.record)?;
    if Digest::of(&record) != member.record {
        return Err(Error::new(format!("blob {} is damaged", member.record.short())));
    }
    let task = portable::parse(&record)?;
    portable::folders(&task).try_for_each(|folder| store.check_blob(folder).map(drop))?;
    Ok(task)
}

fn drift_at(
    origin: &str,
    member: &Member,
    stored: Option<&Task>,
    store: &Store,
) -> Option<(DriftKind, String)> {
    let tasks = match read_tasks(&[origin.into()], Some(store), &Unkept) {
        Ok(loaded) => loaded.tasks,
        Err(_) if origin.starts_with('/') && !trialrun_formats::source_exists(origin) => {
            return Some((DriftKind::Gone, origin.into()));
        }
        Err(errors) => return Some((DriftKind::Unreadable, errors.first()?.to_string())),
    };
    let [now] = &tasks[..] else {
        return Some((DriftKind::Unreadable, format!("{origin} is no longer one task")));
    };
    if portable::put(now, &Unkept) == Ok(member.record) {
        return None;
    }
    let parts = stored.map_or("files".into(), |stored| changed_parts(stored, now).join(", "));
    Some((DriftKind::Changed, format!("{parts} in {origin}")))
}
