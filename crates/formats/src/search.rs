//! Finds the tasks under a path, and reads them side by side.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use trialrun_core::{Blobs, Error, Result, Task, Warning};
use trialrun_plumbing::{cores, map_in_parallel};

use crate::folder::{Folder, Kind, Listing, folder_of, is_misnamed, list_on_disk};
use crate::foreign::{self, Format};
use crate::task;
use crate::text::unreadable;

/// Fewer tasks than this do not repay a thread.
const TASKS_PER_THREAD: usize = 8;

#[derive(Debug, Default)]
pub struct Loaded {
    pub tasks: Vec<Task>,
    pub warnings: Vec<Warning>,
}

impl Loaded {
    pub(crate) fn one((task, warnings): (Task, Vec<Warning>)) -> Self {
        Self { tasks: vec![task], warnings }
    }
}

/// Reads the task at `path`, or every task below it in sorted order.
///
/// A folder that looks like a task but does not load is an error. All errors come together.
pub fn load_tasks(path: &Path, blobs: &dyn Blobs) -> Result<Loaded, Vec<Error>> {
    let (found, mut errors) = find_tasks(path)?;
    let mut all = Loaded::default();
    for result in read_in_parallel(&found, |folder| load_one(folder, blobs)) {
        match result {
            Ok(Loaded { tasks, warnings }) => {
                all.tasks.extend(tasks);
                all.warnings.extend(warnings);
            }
            Err(more) => errors.extend(more),
        }
    }
    if errors.is_empty() { Ok(all) } else { Err(errors) }
}

/// The name and folder of each task that [`load_tasks`] would give, at far less cost. Nothing
/// unless all are in our own format, and `source` could not be a dataset.
pub fn named_folders(source: &str) -> Option<Vec<(String, String)>> {
    if source.contains(['@', ':']) {
        return None;
    }
    let (found, _) = find_tasks(source.as_ref()).ok().filter(|(_, errors)| errors.is_empty())?;
    let named = |(path, format): &Place| {
        let folder = Folder::on_disk(path).ok().filter(|_| format.is_none())?;
        Some((task::name_of(&folder)?, path.to_str()?.into()))
    };
    read_in_parallel(&found, named).into_iter().collect()
}

/// One folder, and what came of reading it.
pub type Attempt = (PathBuf, Result<Loaded, Vec<Error>>);

/// Every folder below `path` that looks like a task, each read by itself. Fails if the search
/// does, or finds none.
pub fn load_each(path: &Path, blobs: &dyn Blobs) -> Result<Vec<Attempt>, Vec<Error>> {
    match find_tasks(path)? {
        (found, errors) if errors.is_empty() => {
            Ok(read_in_parallel(&found, |it| (it.0.clone(), load_one(it, blobs))))
        }
        (_, errors) => Err(errors),
    }
}

/// Whether there is anything to read tasks from.
pub fn source_exists(source: &str) -> bool {
    Path::new(source).exists() || is_in_file(source.as_ref())
}

/// A task may be a file, or one entry of a file.
fn is_in_file(path: &Path) -> bool {
    path.ancestors().take(2).any(Path::is_file)
}

/// Where a task is, and its format if that is not ours.
type Place = (PathBuf, Option<&'static dyn Format>);

fn load_one((path, format): &Place, blobs: &dyn Blobs) -> Result<Loaded, Vec<Error>> {
    if let Some(format) = format {
        return format.load(path, blobs);
    }
    let (task, warnings) = task::load(&Folder::on_disk(path).map_err(|it| vec![it])?, blobs)?;
    Ok(Loaded { tasks: vec![task], warnings })
}

/// The tasks' folders, and what went wrong on the way to them.
fn find_tasks(path: &Path) -> Result<(Vec<Place>, Vec<Error>), Vec<Error>> {
    let mut search = Search::default();
    if !(is_in_file(path) && search.take_foreign(path)) {
        search.enter(folder_of(path, "task.toml").map_err(|error| vec![error])?);
    }
    let Search { found, mut errors, .. } = search;
    if found.is_empty() && errors.is_empty() {
        errors.push(Error::new("there is no task here").at(path.display(), None).hint(
            "a task is a folder with task.toml, instruction.md, environment/ and tests/; \
             hidden folders are not searched",
        ));
    }
    Ok((found, errors))
}

#[derive(Default)]
struct Search {
    found: Vec<Place>,
    errors: Vec<Error>,
    /// Canonical paths, so that links neither loop nor bring a task in twice.
    seen: HashSet<PathBuf>,
    seen_foreign: HashSet<PathBuf>,
}

impl Search {
    /// Visits a path that may lead through links.
    fn enter(&mut self, path: &Path) {
        match path.canonicalize() {
            Ok(real) if real.is_dir() => self.visit(path, real),
            Ok(_) => {}
            Err(error) => self.errors.push(unreadable(path, error)),
        }
    }

    /// Whether `path` is of another system's format.
    fn take_foreign(&mut self, path: &Path) -> bool {
        let Some((format, found)) = foreign::find(path) else { return false };
        for task in found.map_err(|errors| self.errors.extend(errors)).unwrap_or_default() {
            if self.seen_foreign.insert(task.canonicalize().unwrap_or_else(|_| task.clone())) {
                self.found.push((task, Some(format)));
            }
        }
        true
    }

    fn visit(&mut self, path: &Path, real: PathBuf) {
        if !self.seen.insert(real.clone()) {
            return;
        }
        if real.join("task.toml").is_file() {
            return self.found.push((path.into(), None));
        }
        if self.take_foreign(path) {
            return;
        }
        let listing = match list_on_disk(path) {
            Ok(listing) => listing,
            Err(error) => return self.errors.push(unreadable(path, error)),
        };
        if has_task_files(path, &listing) {
            return self.found.push((path.into(), None));
        }
        let before = self.found.len();
        for (name, kind) in &listing {
            match kind {
                _ if name.as_encoded_bytes().starts_with(b".") => {}
                Kind::Folder => self.visit(&path.join(name), real.join(name)),
                Kind::Link => self.enter(&path.join(name)),
                Kind::File | Kind::Special => {}
            }
        }
        // A set of tasks may well have a subject or a task that is called "environment".
        if let Some(environment) = find(&listing, "environment").map(|name| path.join(name))
            && environment.is_dir()
            && !self.found[before..].iter().any(|task| task.0.starts_with(&environment))
        {
            self.found.insert(before, (path.into(), None));
        }
    }
}

fn find<'a>(listing: &'a Listing, wanted: &str) -> Option<&'a str> {
    listing.keys().filter_map(|name| name.to_str()).find(|name| is_misnamed(name, wanted))
}

fn has_task_files(path: &Path, listing: &Listing) -> bool {
    let has_script = |tests| {
        list_on_disk(&path.join(tests)).is_ok_and(|listing| find(&listing, "test.sh").is_some())
    };
    find(listing, "task.toml").or(find(listing, "instruction.md")).is_some()
        || find(listing, "tests").is_some_and(has_script)
}

/// In the order of `items`.
pub fn read_in_parallel<T: Sync, R: Send>(items: &[T], map: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let shares = items.len().div_ceil(TASKS_PER_THREAD);
    map_in_parallel(items, if shares > 1 { shares.min(cores()) } else { 1 }, map)
}
