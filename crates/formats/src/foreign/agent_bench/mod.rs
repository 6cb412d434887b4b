//! agent-bench: suites, tasks and agents that are written in Markdown.

mod agent;
mod markdown;
mod task;
mod verifier;

use std::path::{Path, PathBuf};

use trialrun_core::{Agent, Blobs, Error, Result, Warning};

use super::{Format, Found};
use crate::Loaded;
use crate::folder::list_on_disk;
use crate::report::Report;
use crate::text::read_text;

const SUITES: &str = "benchmarks";
const SUITE_FILE: &str = "benchmark.md";
const TASKS: &str = "tasks";

pub struct AgentBench;

impl Format for AgentBench {
    fn find(&self, path: &Path) -> Option<Found> {
        let tasks = match path.is_file() {
            true if is_named(path, SUITE_FILE) => tasks_of(&parent(path)),
            true => Vec::from_iter(is_task(path).then(|| path.into())),
            false if is_named(path, SUITES) => with_loose_tasks(path),
            false if is_named(path, TASKS) => tasks_of(&parent(path)),
            false => tasks_of(path),
        };
        (!tasks.is_empty()).then_some(Ok(tasks))
    }

    fn load(&self, path: &Path, blobs: &dyn Blobs) -> Result<Loaded, Vec<Error>> {
        let report = Report::default();
        let task = report.ok(task::read(path, blobs, &report));
        report.finish(task).map(Loaded::one)
    }

    fn agent(&self, path: &Path, blobs: &dyn Blobs) -> Option<Result<(Agent, Vec<Warning>)>> {
        Some(agent::entry(path)?.and_then(|entry| agent::read(&entry, blobs)))
    }
}

fn tasks_of(suite: &Path) -> Vec<PathBuf> {
    let mut spellings = [TASKS, "Tasks", "TASKS"].into_iter().map(|it| suite.join(it));
    let Some(folder) = spellings.find(|it| it.is_dir()) else { return Vec::new() };
    let files = markdown_in(&folder);
    // Any project may keep notes in a folder of this name.
    let is_suite = child(suite, SUITE_FILE).is_some()
        || (is_named(&parent(suite), SUITES) && files.iter().any(|it| reads_as_task(it)));
    if is_suite { files } else { Vec::new() }
}

/// Nothing unless some task lies outside a suite, since a search finds the suites by itself.
fn with_loose_tasks(suites: &Path) -> Vec<PathBuf> {
    let mut tasks = markdown_in(suites);
    tasks.retain(|it| reads_as_task(it));
    if tasks.is_empty() {
        return tasks_of(suites);
    }
    tasks.extend(children(suites).flat_map(|suite| tasks_of(&suite)));
    tasks
}

fn is_task(file: &Path) -> bool {
    let folder = parent(file);
    let is_in_suite = is_named(&folder, TASKS) && child(&parent(&folder), SUITE_FILE).is_some();
    is_markdown(file) && (is_in_suite || reads_as_task(file))
}

fn reads_as_task(file: &Path) -> bool {
    read_text(file).is_ok_and(|text| {
        let page = markdown::Page::new(file, &text);
        page.section("Task").is_some() && page.section("Expected Outcome").is_some()
    })
}

fn is_markdown(file: &Path) -> bool {
    file.extension().is_some_and(|it| it.eq_ignore_ascii_case("md")) && !is_named(file, "README.md")
}

fn markdown_in(folder: &Path) -> Vec<PathBuf> {
    children(folder).filter(|it| is_markdown(it) && !it.is_dir()).collect()
}

/// In order, without the hidden ones.
fn children(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let names = list_on_disk(folder).unwrap_or_default().into_keys();
    names.filter(|it| !it.as_encoded_bytes().starts_with(b".")).map(move |it| folder.join(it))
}

fn child(folder: &Path, name: &str) -> Option<PathBuf> {
    children(folder).find(|it| is_named(it, name))
}

/// The folder above, also where the path does not spell it out.
fn parent(path: &Path) -> PathBuf {
    match path.file_name().and(path.parent()) {
        Some(parent) if parent.as_os_str().is_empty() => ".".into(),
        Some(parent) => parent.into(),
        None => path.join(".."),
    }
}

fn name(path: &Path) -> String {
    let real = || path.canonicalize().ok()?.file_name().map(ToOwned::to_owned);
    path.file_name().map(ToOwned::to_owned).or_else(real).unwrap_or_default().display().to_string()
}

fn is_named(path: &Path, wanted: &str) -> bool {
    name(path).eq_ignore_ascii_case(wanted)
}
