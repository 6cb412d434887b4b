//! A task as it is stored for other machines: with no path of this one.

use trialrun_core::{Blobs, Context, Digest, Result, Task};

/// Followed by a record's digest, the source of a task that came with an imported run.
pub const STORED: &str = "stored:";

pub fn record(task: &Task) -> Vec<u8> {
    let mut task = Task { source: String::new(), ..task.clone() };
    let hurdles = task.judge.course.iter_mut().flat_map(|it| &mut it.hurdles);
    let separate = hurdles.map(|it| &mut it.judge.separate).chain([&mut task.judge.separate]);
    let separate = separate.flatten().map(|it| &mut it.environment);
    for main in [&mut task.environment].into_iter().chain(separate) {
        let sidecars = main.sidecars.iter_mut().map(|it| &mut it.environment.image);
        for recipe in sidecars.chain([&mut main.image]) {
            recipe.edit_places(&|place| {
                without_folders(place);
                // A comment there moves the line and changes nothing.
                if place.starts_with("task.toml:") {
                    *place = "task.toml".into();
                }
            });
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

/// The blobs that hold its folders.
pub fn folders(task: &Task) -> impl Iterator<Item = Digest> {
    (task.environments().flat_map(|it| it.image.blobs()))
        .chain(task.judges().filter_map(|it| it.files))
        .chain(task.solutions().map(|it| it.files))
        .chain(task.phases.list.iter().filter_map(|it| it.files))
}
