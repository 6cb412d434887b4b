//! Which of the tasks that were named are taken.

use std::collections::BTreeSet;

use globset::Glob;
use serde_json::Value;
use trialrun_core::{Error, Result, Task};
use trialrun_plumbing::one_or_many;

use crate::search::named_folders;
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
    /// Sources that give the same tasks after [`Self::apply`]. Where names alone pick a few tasks
    /// of a folder, the others need not be read.
    pub fn narrow(&self, sources: &[String]) -> Vec<String> {
        let labels = [&self.tags, &self.domains, &self.difficulties];
        let picks = !self.include.is_empty() || self.limit.is_some();
        let by_name = picks && labels.iter().all(|it| it.is_empty());
        let narrowed = |source: &String| {
            let all = by_name.then(|| named_folders(source))??;
            let (include, exclude) = (matchers(&self.include).ok()?, matchers(&self.exclude).ok()?);
            let passes = all.iter().filter(|(name, _)| {
                (include.is_empty() || include.iter().any(|matches| matches(name)))
                    && !exclude.iter().any(|matches| matches(name))
            });
            let few = Vec::from_iter(passes.take(self.limit.unwrap_or(usize::MAX)));
            // A slip is told from all the names. Sources are read one by one, and a folder's tasks
            // side by side.
            let has_slip = !include.iter().all(|matches| few.iter().any(|it| matches(&it.0)));
            let is_worth_it = !has_slip && (1..=all.len() / 2).contains(&few.len());
            is_worth_it.then(|| Vec::from_iter(few.iter().map(|it| it.1.clone())))
        };
        sources.iter().flat_map(|it| narrowed(it).unwrap_or_else(|| vec![it.clone()])).collect()
    }

    /// An entry that selects no task at all is taken for a slip.
    pub fn apply(&self, tasks: Vec<Task>) -> Result<Vec<Task>> {
        let mut kept = vec![true; tasks.len()];
        let mut keep = |passes: &dyn Fn(&Task) -> bool| {
            kept.iter_mut().zip(&tasks).for_each(|(is_kept, task)| *is_kept &= passes(task));
        };
        let (include, exclude) = (matchers(&self.include)?, matchers(&self.exclude)?);
        for (pattern, matches) in self.include.iter().zip(&include) {
            if !tasks.iter().any(|task| matches(&task.name)) {
                return Err(none("name", pattern, tasks.iter().map(|it| &*it.name).collect()));
            }
        }
        keep(&|task| include.is_empty() || include.iter().any(|matches| matches(&task.name)));
        keep(&|task| !exclude.iter().any(|matches| matches(&task.name)));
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
fn matchers(patterns: &[String]) -> Result<Vec<impl Fn(&str) -> bool>> {
    let matcher = |pattern: &String| {
        let glob =
            Glob::new(pattern).map_err(|error| Error::new(error).hint("write it like 'fix-*'"))?;
        let glob = glob.compile_matcher();
        Ok(move |name: &str| {
            glob.is_match(name) || name.split_once('/').is_some_and(|it| glob.is_match(it.1))
        })
    };
    patterns.iter().map(matcher).collect()
}

fn labelled<'a>(task: &'a Task, keys: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let values = keys.iter().flat_map(|key| task.metadata.get(*key));
    values.flat_map(one_or_many).flat_map(Value::as_str)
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

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_the_folders_that_names_pick_are_read() {
        let top = tempfile::tempdir().unwrap();
        for name in ["a", "b", "c", "d", "e", "f"] {
            let text = if name == "c" { "task.name = 'org/other'" } else { "" };
            fs::create_dir_all(top.path().join(name).join("tests")).unwrap();
            fs::write(top.path().join(name).join("task.toml"), text).unwrap();
        }
        let whole = top.path().display().to_string();
        let narrowed = |filter: Filter| {
            let sources = filter.narrow(std::slice::from_ref(&whole));
            Vec::from_iter(sources.iter().map(|it| it.replace(&whole, "."))).join(" ")
        };
        let list = |words: &str| Vec::from_iter(words.split(' ').map(String::from));
        let named = |words| Filter { include: list(words), ..Filter::default() };
        assert_eq!(narrowed(named("e other")), "./c ./e");
        assert_eq!(
            narrowed(Filter { exclude: list("a"), limit: Some(2), ..named("*") }),
            "./b ./c"
        );
        // A slip, a label and most of the tasks each need all to be read.
        assert_eq!(narrowed(named("a c")), ".");
        assert_eq!(narrowed(Filter { tags: list("x"), ..named("a") }), ".");
        assert_eq!(narrowed(named("*")), ".");
        // So does a task that may be named after its place.
        fs::write(top.path().join("f/tests/verify.py"), "").unwrap();
        assert_eq!(narrowed(named("a")), ".");
    }
}
