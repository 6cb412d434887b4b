//! The tasks of a Harbor job, which holds only their paths and digests.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use trialrun_core::{Error, Result, Task, Warning};
use trialrun_formats::harbor_job::{Job, TaskRef, ignored_by_harbor, task_digest};
use trialrun_store::Store;

use crate::keep::reported::{distinct, unknown_task};
use crate::load_tasks;
use crate::select::peek_tasks;

pub struct Tasks<'a> {
    pub list: Vec<Task>,
    places: HashMap<&'a TaskRef, usize>,
    /// The names of those whose folders are gone or changed.
    lost: Vec<String>,
}

impl<'a> Tasks<'a> {
    pub fn of(job: &'a Job, moved_to: Option<&Path>, store: &Store) -> Result<Self> {
        let mut wanted: Vec<_> = job.trials.iter().map(|it| &it.task).collect();
        // A lock may spell a task's name and path in another way than a result does.
        let folder = |it: &'a TaskRef| (&it.digest, it.path.as_deref().and_then(Path::file_name));
        let begun: HashSet<_> = wanted.iter().map(|it| folder(it)).collect();
        wanted.extend(job.planned.iter().filter(|it| !begun.contains(&folder(it))));
        wanted.sort_by_key(|it| &it.name);
        let mut tasks = Self { list: Vec::new(), places: HashMap::new(), lost: Vec::new() };
        let mut names = HashSet::new();
        for named in wanted {
            if tasks.places.contains_key(named) {
                continue;
            }
            let folders = folders(job, named, moved_to);
            let is_same = |it: &&PathBuf| {
                task_digest(it).is_some_and(|it| it == named.digest)
                    && ignored_by_harbor(it).is_none()
            };
            let found = folders
                .iter()
                .find(is_same)
                .and_then(|it| load_tasks(&[it.display().to_string()], store).ok()?.tasks.pop());
            let mut task = found.unwrap_or_else(|| {
                tasks.lost.push(format!("{:.100}", named.name));
                placeholder(named, &folders, store)
            });
            task.name = distinct(&task.name, &mut names);
            tasks.places.insert(named, tasks.list.len());
            tasks.list.push(task);
        }
        Ok(tasks)
    }

    pub fn place(&self, task: &TaskRef) -> usize {
        self.places[task]
    }

    pub fn warning(&self) -> Option<Warning> {
        let message = format!(
            "{} of the tasks, such as `{}`, are gone, changed, or have [trialrun] settings that \
             Harbor ignored, so they pair only with other Harbor jobs",
            self.lost.len(),
            self.lost.first()?,
        );
        Some(
            Error::new(message)
                .hint("if they have moved, delete this run and import the job with --tasks FOLDER"),
        )
    }
}

/// Where the task may be. A relative path began where Harbor ran, usually just above `jobs/`.
fn folders(job: &Job, task: &TaskRef, moved_to: Option<&Path>) -> Vec<PathBuf> {
    let path = task.path.as_deref().unwrap_or(task.name.as_ref());
    let moved = moved_to.zip(path.file_name()).map(|(folder, name)| folder.join(name));
    let own =
        job.folder.ancestors().nth(2).into_iter().chain([Path::new(".")]).map(|it| it.join(path));
    let all = moved.into_iter().chain(moved_to.map(PathBuf::from)).chain(own);
    all.filter_map(|it| it.canonicalize().ok())
        .filter(|it| it.join("task.toml").is_file())
        .collect()
}

/// The same wherever Harbor's digest is. It is held out if what now lies in its place is.
fn placeholder(named: &TaskRef, folders: &[PathBuf], store: &Store) -> Task {
    let instruction =
        format!("Harbor's job does not hold this task, only its digest: {:.100}", named.digest);
    let mut task = unknown_task(named.name.clone(), instruction);
    task.judge.env.insert("HARBOR_TASK".into(), format!("{:.100}", named.digest));
    let now =
        folders.iter().filter_map(|it| peek_tasks(&[it.display().to_string()], Some(store)).ok());
    if now.flat_map(|it| it.tasks).any(|it| it.is_held_out()) {
        task.hold_out();
    }
    task
}
