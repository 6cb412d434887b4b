//! Chamfer: CAD cases in one JSON file, and arms that are a prompt and MCP servers.

mod arm;

use std::collections::HashSet;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use trialrun_core::geometry::TOTALS;
use trialrun_core::{Agent, Blobs, Context, Error, Result, Task, Warning};

use super::{Format, Found, waive_reference};
use crate::Loaded;
use crate::folder::Folder;
use crate::geometry::{BUILD_TIMEOUT_SEC, feature};
use crate::task::{self, is_task_name};
use crate::text::read_text;

const CASES: &str = "cases.json";
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Each case reads the file again.
const MAX_CASES: usize = 1000;
const EXPORT_PATH: &str = "/app/design.step";
const AGENT_TIMEOUT_SEC: u32 = 22 * 60;
const HINT: &str = "docs/formats/chamfer.md describes the file";

pub struct Chamfer;

#[derive(Deserialize)]
struct Cases {
    version: u32,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    id: String,
    tier: Option<u32>,
    title: Option<String>,
    prompt: String,
    checks: Vec<Map<String, Value>>,
}

/// A case's path is that of its file, then its id.
impl Format for Chamfer {
    fn find(&self, path: &Path) -> Option<Found> {
        if let Some(file) = path.parent().filter(|it| is_cases(it)) {
            return Some(Ok(vec![file.join(path.file_name()?)]));
        }
        let file = if path.is_dir() { path.join(CASES) } else { path.into() };
        let paths = |cases: Vec<Case>| cases.iter().map(|it| file.join(&it.id)).collect();
        // One that was named is worth an error that says why it is not read.
        let is_huge = || path.metadata().is_ok_and(|it| it.len() > MAX_FILE_BYTES);
        (is_cases(&file) || path.ends_with(CASES) && is_huge())
            .then(|| cases(&file).map(paths).map_err(|error| vec![error]))
    }

    fn load(&self, path: &Path, blobs: &dyn Blobs) -> Result<Loaded, Vec<Error>> {
        let file = path.parent().unwrap_or(path);
        let id = path.file_name().unwrap_or_default().to_string_lossy();
        let at = |error: Error| {
            let text = read_text(file).unwrap_or_default();
            let line = text.lines().position(|it| it.contains(&format!("\"{id}\"")));
            let hint = error.hint.clone().unwrap_or(HINT.into());
            let error = Error::new(error.message).during(format_args!("case `{id}`"));
            error.at(file.display(), line.map(|it| it + 1)).hint(hint)
        };
        let case = cases(file).map_err(|error| vec![error])?.into_iter().find(|it| it.id == id);
        let case = case.ok_or_else(|| vec![at(Error::new("the file has none of this id"))])?;
        let task =
            read(&case, file, blobs).map_err(|all| Vec::from_iter(all.into_iter().map(at)))?;
        Ok(Loaded { tasks: vec![task], warnings: Vec::new() })
    }

    fn agent(&self, path: &Path, _blobs: &dyn Blobs) -> Option<Result<(Agent, Vec<Warning>)>> {
        arm::is_at(path).then(|| Ok((arm::read(path)?, Vec::new())))
    }
}

fn is_cases(file: &Path) -> bool {
    let is_small = file.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES);
    let has_marks = |text: String| text.contains("\"cases\"") && text.contains("{EXPORT_PATH}");
    file.extension().is_some_and(|it| it == "json")
        && is_small
        && read_text(file).is_ok_and(has_marks)
}

fn parse<T: DeserializeOwned>(file: &Path) -> Result<T> {
    serde_json::from_str(&read_text(file)?)
        .map_err(|error| Error::new(&error).at(file.display(), Some(error.line())).hint(HINT))
}

fn cases(file: &Path) -> Result<Vec<Case>> {
    let (Cases { version, cases }, mut seen) = (parse(file)?, HashSet::new());
    let is_unfit =
        |id: &&String| !is_task_name(id) || id.contains('/') || !seen.insert(id.to_string());
    let problem = match cases.iter().map(|it| &it.id).find(is_unfit) {
        _ if version != 1 => format!("version {version} is not known, only 1"),
        _ if cases.len() > MAX_CASES => format!("it has over {MAX_CASES} cases; split the file"),
        Some(id) => format!("the id `{id}` is used twice, or is not of letters, digits and `._-`"),
        None => return Ok(cases),
    };
    Err(Error::new(problem).at(file.display(), None).hint(HINT))
}

/// As the task of our own format that says the same.
fn read(case: &Case, file: &Path, blobs: &dyn Blobs) -> Result<Task, Vec<Error>> {
    let (mut checks, mut taken) = (Vec::new(), HashSet::from(TOTALS.map(String::from)));
    let file = file.canonicalize().context("cannot find it").map_err(|it| vec![it])?;
    let script = reference(case, &file).map_err(|it| vec![it])?;
    // No check of Chamfer's can tell a mirror image. Without weight, `partial` stays its figure.
    let hand = script.as_ref().map(|_| json!({ "kind": "handedness" }));
    let added = hand.and_then(|it| it.as_object().cloned());
    for (number, mut check) in case.checks.iter().cloned().chain(added).enumerate() {
        check.retain(|_, it| !it.is_null());
        let id = check.remove("id").or(check.get("kind").cloned()).unwrap_or_default();
        let id = id.as_str().unwrap_or("check");
        feature(check.clone()).map_err(|why| vec![Error::new(format!("check `{id}`: {why}"))])?;
        let mut names = [id.to_owned()].into_iter().chain((2..).map(|it| format!("{id}-{it}")));
        check.insert("name".into(), names.find(|it| taken.insert(it.clone())).into());
        check.insert("weight".into(), u8::from(number < case.checks.len()).into());
        checks.push(check);
    }
    let mut geometry = json!({ "file": EXPORT_PATH, "checks": checks });
    if script.is_some() {
        geometry["reference"] = "reference.py".into();
    }
    let settings = json!({
        "agent": { "timeout_sec": AGENT_TIMEOUT_SEC },
        "environment": { "build_timeout_sec": BUILD_TIMEOUT_SEC },
        "trialrun": { "geometry": geometry },
    });
    let settings = toml::to_string(&settings).context("cannot read it").map_err(|it| vec![it])?;
    let prompt = case.prompt.replace("{EXPORT_PATH}", EXPORT_PATH);
    let mut files = vec![("task.toml", settings.as_bytes()), ("instruction.md", prompt.as_bytes())];
    files.extend(script.iter().map(|it| ("tests/reference.py", it.as_bytes())));
    let source = file.join(&case.id);
    let (mut task, _) = task::load(&Folder::in_memory(&source.to_string_lossy(), &files), blobs)?;
    let labels =
        [("domain", json!("cad")), ("tier", json!(case.tier)), ("title", json!(case.title))];
    let labels = labels.into_iter().filter(|it| !it.1.is_null());
    task.metadata.extend(labels.map(|(key, value)| (key.into(), value)));
    if script.is_none() {
        waive_reference(&mut task.metadata);
    }
    Ok(task)
}

/// The case's reference build, if one lies beside the file, as a script that sets `part`.
fn reference(case: &Case, file: &Path) -> Result<Option<String>> {
    let folder = file.with_file_name("references");
    let path = folder.join(format!("{}.py", case.id.to_lowercase()));
    if !path.canonicalize().is_ok_and(|it| it.starts_with(&folder) && it.is_file()) {
        return Ok(None);
    }
    let text = read_text(&path)?;
    let builds = text.lines().any(|it| it.starts_with("def build("));
    Ok(builds.then(|| format!("{text}\npart = build()\n")))
}
