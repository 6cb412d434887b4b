//! Reads tasks so that one which does not load hides no other.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use trialrun_core::{Error, Task, Warning};
use trialrun_store::Store;

use super::{Check, Finding, Level, Report};
use crate::load_tasks;

pub const SCHEMA_FIX: &str = "see docs/tasks.md for the layout and the keys";

/// The tasks to check. A report without a task is of a folder that did not load.
#[derive(Default)]
pub struct Subjects {
    pub(super) all: Vec<(Report, Option<Task>)>,
    /// Those that belong to no one task.
    pub warnings: Vec<Warning>,
    sources: HashSet<String>,
    searched: HashSet<PathBuf>,
}

impl Subjects {
    /// Fails only for a source that names no task at all.
    pub fn load(sources: &[String], store: &Store) -> Result<Self, Vec<Error>> {
        let (mut subjects, mut unusable) = (Self::default(), Vec::new());
        for source in sources {
            let path = Path::new(source);
            let folder = match path.ends_with("task.toml") && path.is_file() {
                true => path.parent().filter(|it| *it != Path::new("")).unwrap_or(".".as_ref()),
                false => path,
            };
            let errors = subjects.add(folder, store);
            if !folder.is_dir() || is_empty(&errors) {
                unusable.extend(errors);
            }
        }
        if unusable.is_empty() { Ok(subjects) } else { Err(unusable) }
    }

    /// Gives all the errors under `path`.
    fn add(&mut self, path: &Path, store: &Store) -> Vec<Error> {
        let errors = match load_tasks(&[path.to_string_lossy().into()], store) {
            Ok(loaded) => {
                self.admit(loaded.tasks, loaded.warnings);
                return Vec::new();
            }
            Err(errors) => errors,
        };
        let Some(real) = path.canonicalize().ok().filter(|it| it.is_dir() && !is_empty(&errors))
        else {
            return errors;
        };
        if !self.searched.insert(real.clone()) {
            return errors;
        }
        let below: Vec<_> = subfolders(path).iter().flat_map(|it| self.add(it, store)).collect();
        let own = errors.iter().filter(|it| !below.contains(it));
        let findings: Vec<_> = own.map(|it| Check::Schema.failed(it, SCHEMA_FIX)).collect();
        if !findings.is_empty() {
            let task = real.file_name().unwrap_or_default().to_string_lossy().into();
            let source = real.to_string_lossy().into();
            self.all.push((Report { task, source, findings, ..Report::default() }, None));
        }
        errors
    }

    fn admit(&mut self, tasks: Vec<Task>, warnings: Vec<Warning>) {
        let first = self.all.len();
        for task in tasks.into_iter().filter(|it| self.sources.insert(it.source.clone())) {
            let (name, source) = (task.name.clone(), task.source.clone());
            self.all.push((Report { task: name, source, ..Report::default() }, Some(task)));
        }
        for warning in warnings {
            let place = Path::new(warning.place.as_deref().unwrap_or_default());
            let folders: Vec<_> = place
                .ancestors()
                .filter_map(|it| Path::new(".").join(it).canonicalize().ok())
                .collect();
            let owns = |report: &Report| folders.iter().any(|it| it == Path::new(&report.source));
            match self.all[first..].iter_mut().find(|it| owns(&it.0)) {
                Some((report, _)) => report.findings.push(Finding {
                    level: Level::Warning,
                    ..Check::Schema.failed(&warning, SCHEMA_FIX)
                }),
                None => self.warnings.push(warning),
            }
        }
    }
}

fn is_empty(errors: &[Error]) -> bool {
    matches!(errors, [only] if only.message.starts_with("there is no task"))
}

/// None within a task, whose files may well look like tasks.
fn subfolders(path: &Path) -> Vec<PathBuf> {
    if path.join("task.toml").is_file() {
        return Vec::new();
    }
    let entries = path.read_dir().into_iter().flatten().flatten();
    let shown = entries.filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
    let mut folders: Vec<_> = shown.map(|it| it.path()).filter(|it| it.is_dir()).collect();
    folders.sort();
    folders
}
