//! How two datasets differ.

use std::collections::BTreeMap;

use serde::Serialize;
use trialrun_core::{Blobs, Result, Task};

use super::Manifest;
use crate::keep::portable;

/// Tasks are paired by name.
#[derive(Debug, Default, Serialize)]
pub struct Difference {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub changed: Vec<Changed>,
    pub unchanged: usize,
}

#[derive(Debug, Serialize)]
pub struct Changed {
    pub task: String,
    pub parts: Vec<&'static str>,
}

impl Difference {
    pub fn between(old: &Manifest, new: &Manifest, blobs: &dyn Blobs) -> Result<Self> {
        let mut left: BTreeMap<_, _> = old.tasks.iter().map(|it| (&it.name, it.record)).collect();
        let mut difference = Self::default();
        for member in &new.tasks {
            match left.remove(&member.name) {
                None => difference.added.push(member.name.clone()),
                Some(record) if record == member.record => difference.unchanged += 1,
                Some(record) => {
                    let (old, new) =
                        (portable::get(record, blobs)?, portable::get(member.record, blobs)?);
                    difference
                        .changed
                        .push(Changed { parts: changed_parts(&old, &new), task: new.name });
                }
            }
        }
        difference.removed = left.into_keys().cloned().collect();
        Ok(difference)
    }
}

/// Of two tasks whose records differ. It names parts and quotes nothing, as they may be held out.
pub fn changed_parts(old: &Task, new: &Task) -> Vec<&'static str> {
    let others = [
        ("name", old.name != new.name),
        ("judge", old.judge.digest() != new.judge.digest()),
        ("solution", old.solutions().ne(new.solutions())),
        ("metadata", old.metadata != new.metadata),
    ];
    let mut parts = trialrun_analysis::changed_parts(old, new);
    parts.extend(others.into_iter().filter(|it| it.1).map(|it| it.0));
    if parts.is_empty() { vec!["build settings"] } else { parts }
}
