//! Which of the tasks that were named are taken.

use std::collections::BTreeSet;

use globset::Glob;
use serde_json::Value;
use trialrun_core::{Error, Result, Task};

use crate::text::nearest;

/// A task must pass each list that is not empty, by any one of its entries.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Filter {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub tags: Vec<String>,
    pub domains: Vec<String>,
    pub difficulties: Vec<String>,
    pub limit: Option<usize>,
}

impl Filter {
    /// An entry that selects no task at all is taken for a slip.
    pub fn apply(&self, tasks: Vec<Task>) -> Result<Vec<Task>> {
        let mut kept = vec![true; tasks.len()];
        let mut keep = |passes: &dyn Fn(&Task) -> bool| {
            kept.iter_mut().zip(&tasks).for_each(|(is_kept, task)| *is_kept &= passes(task));
        };
        let (include, exclude) = (matchers(&self.include)?, matchers(&self.exclude)?);
        for (pattern, matches) in self.include.iter().zip(&include) {
            if !tasks.iter().any(matches) {
                return Err(none("name", pattern, tasks.iter().map(|it| &*it.name).collect()));
            }
        }
        keep(&|task| include.is_empty() || include.iter().any(|matches| matches(task)));
        keep(&|task| !exclude.iter().any(|matches| matches(task)));
        let labels: [(_, &[_]); 3] = [
            (&self.tags, &["tag", "tags"]),
            (&self.domains, &["domain", "category"]),
            (&self.difficulties, &["difficulty"]),
        ];
        for (wanted, keys) in labels.into_iter().filter(|it| !it.0.is_empty()) {
            let has = |task: &Task, it: &str| {
                labelled(task, keys).any(|own| own.eq_ignore_ascii_case(it))
            };
            if let Some(slip) = wanted.iter().find(|it| !tasks.iter().any(|task| has(task, it))) {
                return Err(none(
                    keys[0],
                    slip,
                    tasks.iter().flat_map(|it| labelled(it, keys)).collect(),
                ));
            }
            keep(&|task| wanted.iter().any(|it| has(task, it)));
        }
        let count = tasks.len();
        let left = tasks.into_iter().zip(kept).filter(|it| it.1).map(|it| it.0);
        let left: Vec<_> = left.take(self.limit.unwrap_or(usize::MAX)).collect();
        if left.is_empty() && count > 0 {
            return Err(Error::new(format!("the filters leave none of the {count} tasks"))
                .hint("a task must pass every kind of filter that is given"));
        }
        Ok(left)
    }
}

/// A name such as `org/task` also matches by its last part.
fn matchers(patterns: &[String]) -> Result<Vec<impl Fn(&Task) -> bool>> {
    let matcher = |pattern: &String| {
        let glob =
            Glob::new(pattern).map_err(|error| Error::new(error).hint("write it like 'fix-*'"))?;
        let glob = glob.compile_matcher();
        Ok(move |task: &Task| {
            glob.is_match(&task.name)
                || task.name.split_once('/').is_some_and(|it| glob.is_match(it.1))
        })
    };
    patterns.iter().map(matcher).collect()
}

fn labelled<'a>(task: &'a Task, keys: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let items =
        |value: &'a Value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    keys.iter().flat_map(|key| task.metadata.get(*key)).flat_map(items).flat_map(Value::as_str)
}

fn none(what: &str, wanted: &str, known: BTreeSet<&str>) -> Error {
    let some: Vec<_> = known.iter().copied().take(10).collect();
    let hint = match nearest(wanted, known.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None if known.is_empty() => "a task declares it under [metadata] in task.toml".into(),
        None if known.len() > some.len() => format!("there are, among others: {}", some.join(", ")),
        None => format!("there are: {}", some.join(", ")),
    };
    Error::new(format!("no task has the {what} `{wanted}`")).hint(hint)
}
