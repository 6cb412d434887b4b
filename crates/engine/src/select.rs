//! From what the user named to tasks.

use std::collections::HashMap;
use std::io::{BufWriter, Read, Write};
use std::path::Path;

use trialrun_catalog as catalog;
use trialrun_core::{Blobs, Context, Digest, Error, Hasher, Result, Task};
use trialrun_formats::{self as formats, Loaded};
use trialrun_store::Store;
use trialrun_templates::builtin as drawn;

use crate::{BUILTIN, dataset, holdout};

/// Each source is a path, `builtin:SET[/NAME]` or `NAME@VERSION[/TASK]`. A task named twice is
/// taken once.
pub fn load_tasks(sources: &[String], store: &Store) -> Result<Loaded, Vec<Error>> {
    marked(read_tasks(sources, Some(store), store)?, store)
}

/// As [`load_tasks`], but the tasks' files are not kept, and there need be no store.
pub fn peek_tasks(sources: &[String], store: Option<&Store>) -> Result<Loaded, Vec<Error>> {
    let loaded = read_tasks(sources, store, &Unkept)?;
    match store {
        Some(store) => marked(loaded, store),
        None => Ok(loaded),
    }
}

fn marked(mut loaded: Loaded, store: &Store) -> Result<Loaded, Vec<Error>> {
    loaded
        .tasks
        .iter_mut()
        .try_for_each(|task| holdout::mark(task, store))
        .map_err(|it| vec![it])?;
    Ok(loaded)
}

/// The tasks just as their sources have them.
pub fn read_tasks(
    sources: &[String],
    store: Option<&Store>,
    blobs: &dyn Blobs,
) -> Result<Loaded, Vec<Error>> {
    let (mut all, mut errors) = (Loaded::default(), Vec::new());
    let mut seen: HashMap<String, String> = HashMap::new();
    for source in sources {
        let Ok(loaded) = read_source(source, store, blobs).map_err(|more| errors.extend(more))
        else {
            continue;
        };
        all.warnings.extend(loaded.warnings);
        for task in loaded.tasks {
            match seen.insert(task.name.clone(), task.source.clone()) {
                None => all.tasks.push(task),
                Some(other) if other == task.source => {}
                Some(other) => errors.push(
                    Error::new(format!("this task and {other} are both named `{}`", task.name))
                        .at(&task.source, None)
                        .hint("rename one folder, or give it a `name` under [task] in task.toml"),
                ),
            }
        }
    }
    if errors.is_empty() { Ok(all) } else { Err(errors) }
}

fn read_source(
    source: &str,
    store: Option<&Store>,
    blobs: &dyn Blobs,
) -> Result<Loaded, Vec<Error>> {
    if let Some(name) = source.strip_prefix(BUILTIN) {
        return builtin_tasks(name, blobs).map(|tasks| Loaded { tasks, ..Loaded::default() });
    }
    if source.ends_with(crate::keep::task_file::SUFFIX) {
        return crate::keep::task_file::load(Path::new(source), blobs).map_err(|it| vec![it]);
    }
    let Some(tasks) = dataset::stored_tasks(source, store).map_err(|it| vec![it])? else {
        return formats::load_tasks(Path::new(source), blobs);
    };
    let mut loaded = Loaded { tasks, ..Loaded::default() };
    if trialrun_formats::source_exists(source) {
        let warning = Error::new(format!("`{source}` is the dataset, not the folder"));
        loaded.warnings.push(warning.hint(format!("write ./{source} for the folder")));
    }
    Ok(loaded)
}

/// What may follow `builtin:`.
pub fn builtin_sets() -> Vec<&'static str> {
    let mut sets = catalog::names("tasks");
    sets.push(drawn::SET);
    sets.sort_unstable();
    sets
}

fn builtin_tasks(name: &str, blobs: &dyn Blobs) -> Result<Vec<Task>, Vec<Error>> {
    let (set, only) = name.split_once('/').map_or((name, None), |(set, task)| (set, Some(task)));
    if set == drawn::SET {
        return drawn::tasks(only, blobs);
    }
    let names = catalog::names(&format!("tasks/{set}"));
    let wanted: Vec<_> =
        names.iter().filter(|it| !set.is_empty() && only.is_none_or(|only| only == **it)).collect();
    if wanted.is_empty() {
        let known = if only.is_some() && !names.is_empty() { names } else { builtin_sets() };
        let error = Error::new(format!("there is no `{BUILTIN}{name}`"));
        return Err(vec![error.hint(format!("choose from: {}", known.join(", ")))]);
    }
    let load = |task: &&str| {
        let files = catalog::files(&format!("tasks/{set}/{task}")).unwrap_or_default();
        formats::load_embedded_task(&format!("{BUILTIN}{set}/{task}"), &files, blobs)
    };
    wanted.into_iter().map(load).collect()
}

/// Gives digests and keeps nothing.
pub struct Unkept;

impl Blobs for Unkept {
    fn write(&self, fill: &mut dyn FnMut(&mut dyn Write) -> Result<()>) -> Result<Digest> {
        // Small pieces are slow to hash.
        let mut hasher = BufWriter::with_capacity(64 << 10, Hasher::new());
        fill(&mut hasher)?;
        hasher.flush().context("cannot hash a folder")?;
        Ok(Digest::from(hasher.get_ref()))
    }

    fn open(&self, digest: Digest) -> Result<Box<dyn Read + Send>> {
        Err(Error::new(format!("blob {} was not kept", digest.short())))
    }
}
