//! The summary, broken down by the tasks' metadata.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;
use trialrun_core::{Error, Result};
use trialrun_store::Store;

use super::Entrant;
use crate::Summary;
use crate::pool::TaskIndex;

/// All that is shown of a held-out task's metadata, since other keys may describe the task.
pub const HELD_OUT_LABELS: [&str; 7] =
    ["tags", "domain", "category", "difficulty", "cluster", "template", "visibility"];

#[derive(Debug, Serialize)]
pub struct Grouping {
    pub key: String,
    pub groups: Vec<Group>,
}

/// A task is in one group for each item of a list, such as its tags.
#[derive(Debug, Serialize)]
pub struct Group {
    /// Absent for the tasks that lack the key.
    pub value: Option<String>,
    pub tasks: usize,
    pub summary: Vec<Summary>,
}

pub(super) fn by_keys(
    store: &Store,
    keys: &[String],
    index: &TaskIndex,
    entrants: &[Entrant],
    clusters: &[u32],
) -> Result<Vec<Grouping>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let metadata = index.tasks.iter().map(|(_, task)| {
        let mut metadata = task.load(store)?.metadata;
        metadata.retain(|key, _| !task.held_out || HELD_OUT_LABELS.contains(&&**key));
        Ok(metadata)
    });
    let metadata = metadata.collect::<Result<Vec<_>>>()?;
    let group = |(value, tasks): (Option<String>, Vec<usize>)| {
        let summaries = entrants
            .iter()
            .map(|it| Summary::of(&it.name, &it.scores(tasks.iter().copied(), clusters)));
        Group {
            value,
            tasks: tasks.len(),
            summary: summaries.filter(|it| it.planned > 0).collect(),
        }
    };
    let grouping = |key: &String| {
        let mut members = BTreeMap::<_, Vec<usize>>::new();
        for (task, metadata) in metadata.iter().enumerate() {
            let found = metadata.get(key).or_else(|| metadata.get("tags").filter(|_| key == "tag"));
            values(found)
                .into_iter()
                .for_each(|value| members.entry(value).or_default().push(task));
        }
        if members.keys().all(Option::is_none) {
            let known: BTreeSet<_> =
                metadata.iter().flat_map(|it| it.keys()).map(String::as_str).collect();
            let hint = match known.is_empty() {
                true => "add it under [metadata] in task.toml".into(),
                false => format!("they have: {}", Vec::from_iter(known).join(", ")),
            };
            return Err(
                Error::new(format!("no task has a value for the metadata key `{key}`")).hint(hint)
            );
        }
        let mut groups: Vec<_> = members.into_iter().map(group).collect();
        groups.sort_by_key(|it| it.value.is_none());
        Ok(Grouping { key: key.clone(), groups })
    };
    keys.iter().map(grouping).collect()
}

fn values(found: Option<&Value>) -> BTreeSet<Option<String>> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    match found {
        Some(Value::Array(items)) if !items.is_empty() => {
            items.iter().map(|it| Some(text(it))).collect()
        }
        None | Some(Value::Array(_) | Value::Null) => [None].into(),
        Some(value) => [Some(text(value))].into(),
    }
}
