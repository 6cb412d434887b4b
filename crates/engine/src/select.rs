//! From what the user named to tasks.

use std::collections::HashMap;
use std::path::Path;

use trialrun_catalog as catalog;
use trialrun_core::{Blobs, Error, Result, Task};
use trialrun_formats::{self as formats, Loaded};
use trialrun_store::Store;

use crate::BUILTIN;

/// Each source is a path or `builtin:SET[/NAME]`. A task named twice is taken once.
pub fn load_tasks(sources: &[String], store: &Store) -> Result<Loaded, Vec<Error>> {
    let (mut all, mut errors) = (Loaded { tasks: Vec::new(), warnings: Vec::new() }, Vec::new());
    let mut seen: HashMap<String, String> = HashMap::new();
    for source in sources {
        let loaded = match source.strip_prefix(BUILTIN) {
            Some(name) => {
                builtin_tasks(name, store).map(|tasks| Loaded { tasks, warnings: Vec::new() })
            }
            None => formats::load_tasks(Path::new(source), store),
        };
        let Ok(loaded) = loaded.map_err(|more| errors.extend(more)) else { continue };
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

fn builtin_tasks(name: &str, blobs: &dyn Blobs) -> Result<Vec<Task>, Vec<Error>> {
    let (set, only) = name.split_once('/').map_or((name, None), |(set, task)| (set, Some(task)));
    let names = catalog::names(&format!("tasks/{set}"));
    let wanted: Vec<_> =
        names.iter().filter(|it| !set.is_empty() && only.is_none_or(|only| only == **it)).collect();
    if wanted.is_empty() {
        let known =
            if only.is_some() && !names.is_empty() { names } else { catalog::names("tasks") };
        let error = Error::new(format!("there is no `{BUILTIN}{name}`"));
        return Err(vec![error.hint(format!("choose from: {}", known.join(", ")))]);
    }
    let load = |task: &&str| {
        let files = catalog::files(&format!("tasks/{set}/{task}")).unwrap_or_default();
        formats::load_embedded_task(&format!("{BUILTIN}{set}/{task}"), &files, blobs)
    };
    wanted.into_iter().map(load).collect()
}
