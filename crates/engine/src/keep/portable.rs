//! A task as it is stored for other machines: with no path of this one.

use trialrun_core::{Blobs, Context, Digest, Environment, Result, Task};

/// Followed by a record's digest, the source of a task that came with an imported run.
pub const STORED: &str = "stored:";

pub fn record(task: &Task) -> Vec<u8> {
    let mut task = Task { source: String::new(), ..task.clone() };
    let separate = task.judge.separate.as_mut().map(|it| &mut it.environment);
    for environment in [&mut task.environment].into_iter().chain(separate) {
        for place in environment.image.steps.iter_mut().map(|step| &mut step.place) {
            without_folders(place);
            // A comment there moves the line and changes nothing.
            if place.starts_with("task.toml:") {
                *place = "task.toml".into();
            }
        }
    }
    serde_json::to_vec(&task).expect("our values have string keys")
}

pub fn without_folders(place: &mut String) {
    place.drain(..place.rfind('/').map_or(0, |slash| slash + 1));
}

pub fn put(task: &Task, blobs: &dyn Blobs) -> Result<Digest> {
    blobs.put(&record(task))
}

pub fn get(record: Digest, blobs: &dyn Blobs) -> Result<Task> {
    parse(&blobs.get(record)?)
}

pub fn parse(record: &[u8]) -> Result<Task> {
    serde_json::from_slice(record).context("cannot read a stored task")
}

/// The agent's, and a separate judge's.
pub fn environments(task: &Task) -> impl Iterator<Item = &Environment> {
    [&task.environment].into_iter().chain(task.judge.separate.as_ref().map(|it| &it.environment))
}

/// The blobs that hold its folders.
pub fn folders(task: &Task) -> impl Iterator<Item = Digest> {
    let own = [task.judge.files, task.solution.as_ref().map(|it| it.files)];
    environments(task).map(|it| it.image.context).chain(own).flatten()
}
