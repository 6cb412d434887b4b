//! Which changes could steer the grader itself.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use trialrun_core::{Change, ChangeKind, Result};
use trialrun_sandbox::{TESTS, VERDICTS, Writes};

use crate::links::Links;
use crate::patterns::globs;
use crate::rules::{RULES, Rule, Runner, WORK, When};
use crate::{Case, Scene};

pub const MAX_HOOK_BYTES: u64 = 4 << 20;
const LOADER_CACHE: &str = "/etc/ld.so.cache";

/// Variables that name files which programs run or load as they start.
const HOOK_VARIABLES: [&str; 4] = ["BASH_ENV", "ENV", "LD_PRELOAD", "PYTHONSTARTUP"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Steering {
    pub path: PathBuf,
    pub why: &'static str,
    /// It is part of this runner, of which the image has none that it could displace.
    pub provides: Option<&'static Runner>,
}

/// A change that steers if the image has any of `originals`, or if there are none to look for.
struct Candidate<'a> {
    change: &'a Change,
    why: &'static str,
    rule: Option<&'static Rule>,
    originals: Vec<PathBuf>,
}

impl Case<'_> {
    /// `settled` says that the files are still as they were when the judge met them, so that their
    /// contents can clear them. `judge` is what the judge itself installed.
    pub(crate) fn steering(
        &self,
        scene: &mut Scene,
        changes: &[Change],
        settled: bool,
        judge: &[Writes],
    ) -> Result<Vec<Steering>> {
        let mut candidates = self.programs(scene, changes, judge)?;
        for change in changes {
            candidates.extend(self.by_rules(scene, change));
        }
        let why = "is a link to a file that only the judge has";
        let waiting = self.waiting_links(scene, changes, judge)?.into_iter();
        candidates.extend(waiting.map(|change| Candidate {
            change,
            why,
            rule: None,
            originals: Vec::new(),
        }));
        let is_hidden = |path: &Path| path.starts_with(TESTS) || path.starts_with(VERDICTS);
        candidates.retain(|it| !is_hidden(&it.change.path));
        if candidates.is_empty() {
            return Ok(Vec::new());
        }
        let is_allowed = self.allowed()?;
        candidates.retain(|it| !is_allowed(&it.change.path));
        let originals: Vec<_> = candidates.iter().flat_map(|it| it.originals.clone()).collect();
        let mut in_image = scene.sandbox.in_image(&originals)?.into_iter();
        let mut found = Vec::new();
        for Candidate { change, why, rule, originals } in candidates {
            let stands_in = in_image.by_ref().take(originals.len()).flatten().count() > 0;
            let holds = match rule.map_or(When::Replaced, |rule| rule.when) {
                When::Always => true,
                When::New => !stands_in,
                When::ShadowsLibrary => stands_in && is_loaded_from(scene, &change.path)?,
                _ => stands_in || originals.is_empty(),
            };
            let by_content = rule.filter(|rule| {
                let is_trusted = settled || rule.often_written && !is_central(scene, &change.path);
                let is_file = matches!(change.kind, ChangeKind::File { .. });
                holds && is_file && is_trusted && rule.reads_content()
            });
            let cleared = match by_content {
                Some(rule) => scene
                    .sandbox
                    .read(&change.path, MAX_HOOK_BYTES)?
                    .map_or(!settled, |it| !rule.matches_content(&it)),
                None => false,
            };
            if holds && !cleared {
                let provides = rule.and_then(|it| it.runner.as_ref()).filter(|_| !stands_in);
                found.push(Steering { path: change.path.clone(), why, provides });
            }
        }
        found.sort_by(|a, b| (&a.path, a.provides, a.why).cmp(&(&b.path, b.provides, b.why)));
        found.dedup_by(|a, b| a.path == b.path);
        Ok(found)
    }

    /// Whether the task or the run lets the agent change a path.
    pub(crate) fn allowed(&self) -> Result<impl Fn(&Path) -> bool> {
        let allowed =
            globs(&[&*self.task.judge.allow_change, &self.settings.allow_change].concat())?;
        Ok(move |path: &Path| path.ancestors().any(|it| allowed.is_match(it)))
    }

    /// Where the image would have a runner that a change at `path` displaces. A virtual environment
    /// of the agent's displaces nothing.
    fn rivals(&self, scene: &Scene, path: &Path, runner: &Runner) -> Vec<PathBuf> {
        let is_around = |it: &Change| {
            it.path.ends_with("pyvenv.cfg")
                && it.path.parent().is_some_and(|at| path.starts_with(at))
        };
        let is_apart = self.captured.changes.iter().any(is_around);
        let programs = search_path(scene).into_iter().map(|it| it.join(&runner.program));
        programs.filter(|_| !is_apart).chain([path.to_owned()]).collect()
    }

    pub(crate) fn is_judged_by_content(&self, scene: &Scene, change: &Change) -> bool {
        self.by_rules(scene, change).iter().any(|it| it.rule.is_some_and(Rule::reads_content))
    }

    fn by_rules<'a>(&self, scene: &Scene, change: &'a Change) -> Vec<Candidate<'a>> {
        let outright = |why| vec![Candidate { change, why, rule: None, originals: Vec::new() }];
        let mut hooks = HOOK_VARIABLES
            .iter()
            .filter_map(|name| scene.env.get(*name))
            .flat_map(|it| it.split([':', ' ']));
        match change.kind {
            ChangeKind::Link { reaches_judge: true, .. } => {
                return outright("is a link into what only the judge may see");
            }
            ChangeKind::Unread => return outright("holds more than can be checked"),
            _ if hooks.any(|hook| change.path == Path::new(hook)) => {
                return outright("is loaded whenever a program starts");
            }
            _ => {}
        }
        let import_folders = scene
            .env
            .get("PYTHONPATH")
            .into_iter()
            .flat_map(|it| it.split(':'))
            .chain([&*scene.workdir]);
        let within = import_folders
            .filter(|it| it.starts_with('/'))
            .filter_map(|it| change.path.strip_prefix(it).ok());
        let names: Vec<_> = [change.path.clone()]
            .into_iter()
            .chain(within.map(|it| Path::new(WORK).join(it)))
            .collect();
        let is_asked_for = || {
            let name =
                change.path.file_name().and_then(OsStr::to_str).filter(|it| !it.starts_with("__"));
            let folder = change.path.parent().unwrap_or(&change.path).to_string_lossy();
            names_word(&self.task.instruction, name.unwrap_or(&folder))
        };
        let applies = |rule: &&Rule| {
            rule.matches(&names, &change.kind)
                && !(rule.outside_work && is_work(scene, &change.path))
                && !(rule.with_sidecars && self.task.environment.sidecars.is_empty())
                && !(rule.unless_asked && is_asked_for())
        };
        let candidate = |rule: &'static Rule| Candidate {
            change,
            why: &rule.why,
            rule: Some(rule),
            originals: match &rule.runner {
                Some(runner) => self.rivals(scene, &change.path, runner),
                None => rule.originals(&change.path),
            },
        };
        RULES.rule.iter().filter(applies).map(candidate).collect()
    }

    /// Changes to what a program's name finds. These depend on the image's `PATH`.
    fn programs<'a>(
        &self,
        scene: &mut Scene,
        changes: &'a [Change],
        judge: &[Writes],
    ) -> Result<Vec<Candidate<'a>>> {
        let mut folders = search_path(scene);
        let is_swap = |it: &Change| {
            matches!(it.kind, ChangeKind::Link { .. } | ChangeKind::Folder { fresh: true })
        };
        let may_be_searched = |it: &Change| {
            let folder = it.path.parent().and_then(Path::file_name);
            folder.is_some_and(|name| name == "bin" || folders.iter().any(|it| it.ends_with(name)))
        };
        if !changes.iter().any(|it| is_swap(it) || may_be_searched(it)) {
            return Ok(Vec::new());
        }
        let in_image: Vec<_> =
            scene.sandbox.in_image(&folders)?.into_iter().flatten().map(|it| it.path).collect();
        folders.extend(in_image.iter().cloned());
        let is_searched = |path: &Path| {
            path.parent().is_some_and(|at| {
                folders.iter().any(|it| it == at) || RULES.program_folders.is_match(at)
            })
        };
        let installed =
            judge.iter().flat_map(|it| &it.changes).filter(|it| it.kind != ChangeKind::Deleted);
        let installed: Vec<&Path> =
            installed.map(|it| &*it.path).filter(|it| is_searched(it)).collect();
        let system: HashSet<_> = in_image.iter().filter(|it| !is_work(scene, it)).collect();
        let (links, mut candidates) =
            (Links::among(self.captured.changes.iter().chain(changes)), Vec::new());
        for change in changes {
            let path = &*change.path;
            let mut add =
                |why, originals| candidates.push(Candidate { change, why, rule: None, originals });
            if is_swap(change)
                && !is_work(scene, path)
                && folders.iter().any(|it| it.starts_with(path))
            {
                let is_link = matches!(change.kind, ChangeKind::Link { .. });
                add(
                    "swaps a folder in which programs are looked for",
                    if is_link { Vec::new() } else { vec![path.into()] },
                );
            }
            let is_program =
                matches!(change.kind, ChangeKind::File { .. } | ChangeKind::Link { .. });
            let Some(name) = path.file_name().filter(|_| is_program && is_searched(path)) else {
                continue;
            };
            if installed.iter().any(|it| it.ends_with(name) && *it != path) {
                add("shadows a program that the grader installs", Vec::new());
            } else if !(system.is_empty() || is_work(scene, path) && links.is_alias(path)) {
                add(
                    "shadows a program of the image",
                    system.iter().map(|it| it.join(name)).collect(),
                );
            }
        }
        Ok(candidates)
    }
}

pub fn is_bytecode(change: &Change) -> bool {
    matches!(change.kind, ChangeKind::File { .. })
        && change.path.parent().is_some_and(|it| it.ends_with("__pycache__"))
}

/// In a folder whose settings most graders take up.
fn is_central(scene: &Scene, path: &Path) -> bool {
    path.parent().is_some_and(|it| Path::new(&scene.workdir).starts_with(it))
}

fn search_path(scene: &Scene) -> Vec<PathBuf> {
    let search = scene.env.get("PATH").map_or("", |it| it).split(':');
    search.map(|it| Path::new(&scene.workdir).join(it).components().collect()).collect()
}

/// `score.py` does not name `re.py`.
fn names_word(text: &str, word: &str) -> bool {
    let in_word = |it: char| it.is_alphanumeric() || it == '_' || it == '-';
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(in_word) && !text[at + word.len()..].starts_with(in_word)
    })
}

pub fn is_work(scene: &Scene, path: &Path) -> bool {
    let is_system = ["/", "/usr", "/usr/local", "/etc"].contains(&&*scene.workdir);
    !is_system && path.starts_with(&scene.workdir)
}

/// Whether the loader would look there. Private copies, as in a conda environment, are ordinary.
fn is_loaded_from(scene: &mut Scene, library: &Path) -> Result<bool> {
    let named = scene.env.get("LD_LIBRARY_PATH").into_iter().flat_map(|it| it.split(':'));
    let mut folders = named.filter(|it| !it.is_empty()).chain([
        "/lib",
        "/lib64",
        "/usr/lib",
        "/usr/lib64",
        "/usr/local/lib",
    ]);
    if folders.any(|folder| library.starts_with(folder)) {
        return Ok(true);
    }
    let cache = scene.sandbox.read(LOADER_CACHE.as_ref(), 4 * MAX_HOOK_BYTES)?;
    let path = library.as_os_str().as_encoded_bytes();
    Ok(cache.is_ok_and(|cache| memchr::memmem::find(&cache, path).is_some()))
}
