//! `task.json`: a benchmark, as a task of several phases.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use trialrun_core::{
    Blobs, Course, Digest, Env, Environment, Hurdle, Judge, Method, Metrics, Network, Phase,
    Phases, Recipe, Result, Service, Solution, Task, Total,
};
use trialrun_plumbing::only_descends;

use super::json::Node;
use super::{SUITE, TASK};
use crate::experiment::source::Source;
use crate::folder::{Folder, Kind};
use crate::pack::chosen::Choice;
use crate::pack::{Contents, Part};
use crate::report::Report;
use crate::steps::is_step_name;
use crate::task::is_task_name;

/// It has all that CAE's own base image adds to the slim one: bash, a C compiler, git and curl.
const IMAGE: &str = "python:3.11-bookworm";
const WORKSPACE: &str = "/run/impl";
/// Beside the workspace, where scripts count attempts.
const NOTEBOOK: &str = "/run/test";
const USUAL_SCRIPT: &str = "tests/run.sh";
const REFERENCE: &str = "ref";
const AGENT_SECONDS: f64 = 3600.0;
/// Well past the 60 seconds after which `test.sh` itself fails the attempt.
const JUDGE_SECONDS: f64 = 120.0;
const POINTS: &str = "a number from 0 to 1e9";

struct Reader<'a> {
    folder: &'a Folder<'a>,
    blobs: &'a dyn Blobs,
    report: &'a Report,
}

struct Stage {
    phase: Phase,
    points: f64,
    prompt: PathBuf,
}

/// `None` once it has reported why.
pub fn load(file: &Path, blobs: &dyn Blobs, report: &Report) -> Result<Option<Task>> {
    let around = file.parent().filter(|it| !it.as_os_str().is_empty());
    let folder = Folder::on_disk(around.unwrap_or(Path::new(".")))?;
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    // This holds it to the folder, and to the size of any task's file.
    folder.required_text(&name, "correct the path")?;
    let json = Source::read(file)?;
    let (tree, source) = (json.tree()?, format!("{}/{name}", folder.source()?));
    let task = Reader { folder: &folder, blobs, report }.task(&Node::root(&json, &tree, report));
    Ok(task.map(|task| Task { source, ..task }))
}

impl Reader<'_> {
    fn task(&self, root: &Node) -> Option<Task> {
        let [id, name, description, phases, tests, scoring] =
            root.fields(["id", "name", "description", "phases", "tests", "scoring"]);
        let id = id.text().and_then(|text| {
            id.expect(is_task_name(text).then_some(text), "letters, digits and `._-`", "\"calc\"")
        });
        let mut taken = HashSet::new();
        let stages: Vec<_> = phases.items().iter().map(|it| self.stage(it, &mut taken)).collect();
        let [penalty, floor] = (scoring.fields(["penaltyPerAttempt", "penaltyFloor"]))
            .map(|it| it.number(POINTS, |_| true).unwrap_or(0.0));
        let [script] = tests.fields(["script"]);
        let script = self.script(&script)?;
        let stages: Vec<_> = stages.into_iter().collect::<Option<_>>()?;
        let files = self.report.ok(self.tests(&script, &stages))?;
        let solution = self.report.ok(self.solution())?;

        let hurdles = stages.iter().map(|it| hurdle(it, files, &script)).collect();
        let (total, notebook) = (Total::Points, Some(NOTEBOOK.into()));
        let course = Course { hurdles, total, penalty, floor, retest: false, notebook };
        let judge = Judge { course: Some(course), ..Judge::new(Method::Script) };
        let environment = Environment {
            workdir: Some(WORKSPACE.into()),
            env: Env::from([("CAE_ARTIFACT_ROOT".into(), WORKSPACE.into())]),
            // That of an image built for CAE would start its own worker.
            service: Service { entrypoint: Some(Vec::new()), ..Service::default() },
            ..Environment::on(Recipe::named(IMAGE))
        };
        let list: Vec<_> = stages.into_iter().map(|it| it.phase).collect();
        let instruction = list.first()?.instruction.clone();
        let remarks = [("title", name), ("description", description)].into_iter();
        Some(Task {
            metadata: remarks
                .filter_map(|(key, it)| Some((key.into(), it.remark()?.into())))
                .collect(),
            agent_timeout_sec: Some(AGENT_SECONDS),
            later_solutions: list[1..].iter().filter_map(|_| solution.clone()).collect(),
            solution,
            phases: Phases { list, fresh: false, strict: true },
            ..Task::new(id?.into(), instruction, environment, judge)
        })
    }

    fn stage<'a>(&self, table: &Node<'a>, taken: &mut HashSet<&'a str>) -> Option<Stage> {
        let [id, prompt, points, attempts, time] =
            table.fields(["id", "promptFile", "points", "maxAttempts", "maxTime"]);
        let name = id.text().and_then(|text| {
            // Its value goes into a variable, where `${NAME}` would ask for the machine's.
            let is_plain = is_step_name(text) && !text.contains('$');
            id.expect(is_plain.then_some(text), "a plain name", "\"phase-1\"")
        });
        if let Some(name) = name.filter(|it| !taken.insert(*it)) {
            id.error(format!("two phases have the id `{name}`"), "rename one");
        }
        let points = points.number(POINTS, |_| true).unwrap_or(0.0);
        let is_count = |it: f64| it.fract() == 0.0 && (1.0..=1000.0).contains(&it);
        let attempts = attempts.number("a whole number from 1 to 1000", is_count).unwrap_or(3.0);
        let time = Some(time).filter(Node::exists);
        let timeout_sec =
            time.and_then(|it| it.number("a number of seconds above 0", |it| it > 0.0));
        let (path, instruction) = self.file(&prompt, prompt.text()?)?;
        let (name, attempts) = (name?.into(), attempts as u32);
        let phase = Phase { name, instruction, attempts, timeout_sec, ..Phase::default() };
        Some(Stage { phase, points, prompt: path })
    }

    fn script(&self, key: &Node) -> Option<PathBuf> {
        let (path, text) = self.file(key, if key.exists() { key.text()? } else { USUAL_SCRIPT })?;
        if !text.starts_with("#!") {
            let message = format!("`{}` does not say what runs it", path.display());
            key.error(message, "begin it with a line like #!/usr/bin/env bash");
            return None;
        }
        Some(path)
    }

    /// The path and the text of a file that `key` names.
    fn file(&self, key: &Node, written: &str) -> Option<(PathBuf, String)> {
        let path = PathBuf::from(written.replace('\\', "/"));
        let path: PathBuf = path.components().filter(|it| *it != Component::CurDir).collect();
        let is_inside = only_descends(&path);
        let path =
            key.expect(is_inside.then_some(path), "a path in this folder", "\"dir/file\"")?;
        match self.report.ok(self.folder.text(&path))? {
            Some(text) if !text.trim().is_empty() => return Some((path, text)),
            Some(_) => key.error(format!("`{written}` is empty"), "write it, or correct the path"),
            None => {
                let missing =
                    self.folder.missing(&path.to_string_lossy(), "add it, or correct the path");
                key.error(
                    format!("there is no file `{written}`"),
                    &missing.hint.unwrap_or_default(),
                );
            }
        }
        None
    }

    /// The benchmark's folder. Submitted code runs beside the tests and could read the prompts and
    /// the reference there, so those are left out unless a file beside the script names them.
    fn tests(&self, script: &Path, stages: &[Stage]) -> Result<Digest> {
        let home = script.parent().unwrap_or(Path::new(""));
        let real = self.folder.find(home)?.map(|it| it.0).unwrap_or_default();
        let is_about = |path: &Path| {
            stages.iter().any(|it| it.prompt == path)
                || path == Path::new(TASK)
                || path == Path::new(SUITE)
        };
        let beside = self.folder.list(&real)?.into_keys().map(|it| home.join(it));
        let texts: Vec<_> =
            beside.filter(|it| !is_about(it)).filter_map(|it| self.folder.text(it).ok()?).collect();
        let is_kept = |path: &Path| {
            let top = path.iter().next().unwrap_or_default().to_string_lossy();
            let is_reference = top.split(['-', '_', '.']).next() == Some(REFERENCE);
            !(is_reference || is_about(path))
                || script.starts_with(path)
                || texts.iter().any(|text| names(text, &top))
        };
        let would_dangle =
            |link: &Path| matches!(self.folder.find(link), Ok(Some(to)) if !is_kept(&to.0));
        let choose = |path: &Path, kind| match kind {
            _ if !is_kept(path) => Choice::Skip,
            Kind::Link if would_dangle(path) => Choice::CopyTarget,
            _ => Choice::Take,
        };
        let all = (Path::new(""), "benchmark");
        let files = Contents::chosen(self.folder, Part::Tests, all, &choose, self.report)?;
        files.pack_after(&[("test.sh", include_str!("../../../data/cae/test.sh"))], self.blobs)
    }

    fn solution(&self) -> Result<Option<Solution>> {
        let Some((real, Kind::Folder)) = self.folder.find(REFERENCE)? else { return Ok(None) };
        let (place, all) = ((&*real, REFERENCE), |_: &Path, _| Choice::Take);
        let files = Contents::chosen(self.folder, Part::Solution, place, &all, self.report)?;
        let entry = ("solve.sh", include_str!("../../../data/cae/solve.sh"));
        let files = files.pack_after(&[entry], self.blobs)?;
        Ok(Some(Solution { files, entry: entry.0.into(), env: Env::new() }))
    }
}

/// Whether `name` is in `text` as a whole part of a path.
fn names(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + name.len()..]);
        let is_in_word = |it: char| it.is_alphanumeric() || "-_.".contains(it);
        !before.ends_with(is_in_word)
            && !after.starts_with(is_in_word)
            && (before.ends_with(['/', '"', '\'']) || after.starts_with('/'))
    })
}

fn hurdle(stage: &Stage, files: Digest, script: &Path) -> Hurdle {
    let env = Env::from([
        ("CAE_ARTIFACT_ROOT".into(), WORKSPACE.into()),
        ("CAE_PHASE".into(), stage.phase.name.clone()),
        ("CAE_TEST_SCRIPT".into(), format!("/tests/benchmark/{}", script.display())),
    ]);
    let judge = Judge {
        files: Some(files),
        timeout_sec: JUDGE_SECONDS,
        env,
        network: Some(Network::None),
        ..Judge::new(Method::Script)
    };
    Hurdle { judge, points: stage.points, least: Metrics::new(), required: true }
}
