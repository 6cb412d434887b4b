//! CAE (coding-agent-eval): suites, benchmarks and agent templates.

mod benchmark;
mod json;
mod template;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use regex::Regex;
use trialrun_core::{Agent, Blobs, Error, Result, Warning};

use self::json::Node;
use super::{Format, Found};
use crate::Loaded;
use crate::experiment::source::Source;
use crate::folder::{is_misnamed, list_on_disk};
use crate::report::Report;

const TASK: &str = "task.json";
const SUITE: &str = "suite.json";
const MAX_SNIFFED_BYTES: u64 = 1 << 20;

pub struct Cae;

impl Format for Cae {
    fn find(&self, path: &Path) -> Option<Found> {
        let files: Vec<_> = match list_on_disk(path) {
            Ok(listing) => (listing.keys().filter_map(|it| it.to_str()))
                .filter(|name| is_misnamed(name, SUITE) || is_misnamed(name, TASK))
                .map(|name| path.join(name))
                .collect(),
            Err(_) if path.extension()?.eq_ignore_ascii_case("json") => vec![path.into()],
            Err(_) => return None,
        };
        let tasks_of = |file: PathBuf| match is_benchmark(&file) {
            true => Some(Ok(vec![file])),
            false => has_key(&file, "benchmarks").then(|| suite(&file)),
        };
        files.into_iter().filter_map(tasks_of).reduce(|one, other| Ok([one?, other?].concat()))
    }

    fn load(&self, task: &Path, blobs: &dyn Blobs) -> Result<Loaded, Vec<Error>> {
        let report = Report::default();
        let task = report.ok(benchmark::load(task, blobs, &report)).flatten();
        report.finish(task).map(Loaded::one)
    }

    fn agent(&self, path: &Path, blobs: &dyn Blobs) -> Option<Result<(Agent, Vec<Warning>)>> {
        template::is_at(path).then(|| {
            let report = Report::default();
            let agent = report.ok(template::load(path, blobs, &report));
            report.finish(agent).map_err(|mut errors| errors.swap_remove(0))
        })
    }
}

fn is_benchmark(file: &Path) -> bool {
    let has_layout = file.ends_with(TASK) && file.with_file_name("tests/run.sh").is_file();
    has_layout || has_key(file, "phases")
}

/// The start of a file, in whatever encoding. Nothing of a pipe or a folder.
fn sniff(file: &Path) -> String {
    let mut bytes = Vec::new();
    if file.is_file() {
        let _ = File::open(file).and_then(|it| it.take(MAX_SNIFFED_BYTES).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).replace(['\0', '\u{feff}'], "")
}

/// At its top, or anywhere in a file that does not parse, so that a broken one is not passed over.
fn has_key(file: &Path, key: &str) -> bool {
    let text = sniff(file);
    match serde_json::from_str::<serde_json::Value>(&text) {
        Ok(tree) => json::entry(&tree, key).is_some(),
        Err(_) => {
            Regex::new(&format!(r#"(?i)\b{key}["”']?\s*:"#)).is_ok_and(|it| it.is_match(&text))
        }
    }
}

fn suite(file: &Path) -> Found {
    let report = Report::default();
    let read = || {
        let source = Source::read(file)?;
        let tree = source.tree()?;
        let listed = Node::root(&source, &tree, &report).get("benchmarks").items();
        Ok(listed.iter().filter_map(|it| listed_task(file, it)).collect())
    };
    let tasks = report.ok(read());
    report.finish(tasks).map(|(tasks, _)| tasks)
}

fn listed_task(suite: &Path, item: &Node) -> Option<PathBuf> {
    let written = item.text()?;
    let path = suite.parent()?.join(written.replace('\\', "/"));
    let path = if path.is_dir() { path.join(TASK) } else { path };
    if !path.is_file() {
        let hint = "give the path of a task.json, absolute or from this file's folder";
        item.error(format!("there is no benchmark at `{written}`"), hint);
        return None;
    }
    Some(path)
}
