//! Tasks, agents, experiments and templates, ours and other systems'.

use std::path::Path;

use trialrun_core::{Error, Task};
use trialrun_formats::experiment::Experiment;
use trialrun_formats::harbor_job::{Job, Registry};
use trialrun_formats::{load_agent, load_embedded_task, load_tasks, write_task};
use trialrun_templates::{NoPrograms, Order, Plan, Suite, draw};

use crate::input::{Memory, folder, plain_files, scratch};

const PLAIN_TASK: [(&str, &[u8]); 4] = [
    ("instruction.md", b"Do it."),
    ("task.toml", b""),
    ("tests/test.sh", b"true"),
    ("environment/Dockerfile", b"FROM host"),
];

pub fn task(data: &[u8]) {
    in_memory(plain_files(data));
}

/// The Dockerfile comes first, and then any other files.
pub fn dockerfile(data: &[u8]) {
    task(&[b"-- environment/Dockerfile\n", data].concat());
}

pub fn compose(data: &[u8]) {
    task(&[b"-- environment/docker-compose.yaml\n", data].concat());
}

fn in_memory(mut files: Vec<(&str, &[u8])>) {
    for (name, bytes) in PLAIN_TASK {
        let clashes = |it: &str| Path::new(it).starts_with(name) || Path::new(name).starts_with(it);
        if !files.iter().any(|it| clashes(it.0)) {
            files.push((name, bytes));
        }
    }
    let blobs = Memory::default();
    match load_embedded_task("builtin:fuzz/task", &files, &blobs) {
        Ok(task) => keeps(&task, &blobs),
        Err(errors) => explained(&errors),
    }
}

/// A task that was read can be stored and read back, and is converted or refused.
fn keeps(task: &Task, blobs: &Memory) {
    let stored = serde_json::to_vec(task).unwrap();
    assert_eq!(serde_json::from_slice::<Task>(&stored).unwrap(), *task);
    let parent = scratch();
    if let Ok(written) = write_task(task, parent.path(), blobs) {
        assert_eq!(written.folder.parent(), Some(parent.path()));
    }
}

fn explained(errors: &[Error]) {
    assert!(!errors.is_empty() && errors.iter().all(|it| !it.message.is_empty()));
}

pub fn tasks_on_disk(data: &[u8]) {
    let (folder, blobs) = (folder(&plain_files(data)), Memory::default());
    match load_tasks(folder.path(), &blobs) {
        Ok(loaded) => loaded.tasks.iter().for_each(|it| keeps(it, &blobs)),
        Err(errors) => explained(&errors),
    }
}

/// The agent is the folder, or else its first file.
pub fn agent(data: &[u8]) {
    let files = plain_files(data);
    let (folder, blobs) = (folder(&files), Memory::default());
    let first = folder.path().join(files.first().map_or("", |it| it.0));
    if let Ok((agent, _)) =
        load_agent(folder.path(), &blobs).or_else(|_| load_agent(&first, &blobs))
    {
        let stored = serde_json::to_vec(&agent).unwrap();
        assert_eq!(agent, serde_json::from_slice(&stored).unwrap());
    }
}

pub fn experiment(data: &[u8]) {
    let files = plain_files(data);
    let Some((name, bytes)) = files.first() else { return };
    if let Err(errors) = Experiment::load(&folder(&files).path().join(name)) {
        explained(&errors);
    }
    let _ = Registry::parse(bytes, name).map(|it| it.tasks("a@1").is_ok());
}

pub fn harbor_job(data: &[u8]) {
    if let Err(errors) = Job::read(folder(&plain_files(data)).path(), &[], &Memory::default()) {
        explained(&errors);
    }
}

/// A template, and a suite if there is a `suite.toml`.
pub fn template(data: &[u8]) {
    let folder = folder(&plain_files(data));
    let suite = folder.path().join("suite.toml");
    let source = if suite.is_file() { &suite } else { folder.path() };
    let suite = match Suite::load(&[source.display().to_string()]) {
        Ok(suite) => suite,
        Err(errors) => return explained(&errors),
    };
    let plan = Plan { seed: Some(1), instances: Some(1), difficulties: Vec::new() };
    let Some(order) = suite.orders(&plan).into_iter().flatten().next() else { return };
    let texts = || {
        let drawn = draw(Order { count: 1, ..order }, &mut NoPrograms).ok()?;
        Some(Vec::from_iter(drawn.iter().map(|it| (it.instruction(), it.describe()))))
    };
    assert_eq!(texts(), texts());
}
