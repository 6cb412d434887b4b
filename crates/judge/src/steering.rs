//! Which changes could steer the grader itself.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use trialrun_core::{Change, ChangeKind, Context, Result};
use trialrun_sandbox::{TESTS, VERDICTS, Writes};

use crate::rules::{RULES, Rule, WORK, When};
use crate::{Case, Scene};

const MAX_HOOK_BYTES: u64 = 4 << 20;
const LOADER_CACHE: &str = "/etc/ld.so.cache";

/// Variables that name files which programs run or load as they start.
const HOOK_VARIABLES: [&str; 4] = ["BASH_ENV", "ENV", "LD_PRELOAD", "PYTHONSTARTUP"];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Steering {
    pub path: PathBuf,
    pub why: &'static str,
}

/// `*` stays within one name, and `**` crosses folders.
pub fn globs(patterns: &[String]) -> Result<GlobSet> {
    let glob =
        |it: &String| GlobBuilder::new(it).literal_separator(true).empty_alternates(true).build();
    patterns
        .iter()
        .map(glob)
        .collect::<Result<Vec<_>, _>>()
        .and_then(GlobSet::new)
        .context("a glob is not valid")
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
        let is_hidden = |path: &Path| path.starts_with(TESTS) || path.starts_with(VERDICTS);
        candidates.retain(|it| !is_hidden(&it.change.path));
        if candidates.is_empty() {
            return Ok(Vec::new());
        }
        let allowed =
            globs(&[&*self.task.judge.allow_change, &self.settings.allow_change].concat())?;
        candidates.retain(|it| !it.change.path.ancestors().any(|path| allowed.is_match(path)));
        let originals: Vec<_> = candidates.iter().flat_map(|it| it.originals.clone()).collect();
        let mut in_image = scene.sandbox.in_image(&originals)?.into_iter();
        let mut found = Vec::new();
        for Candidate { change, why, rule, originals } in candidates {
            let stands_in = in_image.by_ref().take(originals.len()).flatten().count() > 0;
            let holds = match rule.map_or(When::Replaced, |rule| rule.when) {
                When::New => !stands_in,
                When::ShadowsLibrary => stands_in && is_loaded_from(scene, &change.path)?,
                _ => stands_in || originals.is_empty(),
            };
            let is_readable = settled && matches!(change.kind, ChangeKind::File { .. });
            let cleared = match rule.filter(|rule| holds && is_readable && rule.reads_content()) {
                Some(rule) => scene
                    .sandbox
                    .read(&change.path, MAX_HOOK_BYTES)?
                    .is_ok_and(|it| !rule.matches_content(&it)),
                None => false,
            };
            if holds && !cleared {
                found.push(Steering { path: change.path.clone(), why });
            }
        }
        found.sort();
        found.dedup_by(|a, b| a.path == b.path);
        Ok(found)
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
            self.task.instruction.contains(
                name.unwrap_or(&change.path.parent().unwrap_or(&change.path).to_string_lossy()),
            )
        };
        let applies = |rule: &&Rule| {
            rule.matches(&names, &change.kind)
                && !(rule.outside_work && is_work(scene, &change.path))
                && !(rule.unless_asked && is_asked_for())
        };
        let candidate = |rule: &'static Rule| Candidate {
            change,
            why: &rule.why,
            rule: Some(rule),
            originals: rule.originals(&change.path),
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
        let search = scene.env.get("PATH").map_or("", |it| it).split(':');
        let mut folders: Vec<PathBuf> =
            search.map(|it| Path::new(&scene.workdir).join(it).components().collect()).collect();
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
            path.parent()
                .is_some_and(|at| folders.iter().any(|it| it == at) || RULES.is_program_folder(at))
        };
        let installed =
            judge.iter().flat_map(|it| &it.changes).filter(|it| it.kind != ChangeKind::Deleted);
        let installed: Vec<&Path> =
            installed.map(|it| &*it.path).filter(|it| is_searched(it)).collect();
        let system: HashSet<_> = in_image.iter().filter(|it| !is_work(scene, it)).collect();
        let mut candidates = Vec::new();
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
            } else if !system.is_empty() {
                add(
                    "shadows a program of the image",
                    system.iter().map(|it| it.join(name)).collect(),
                );
            }
        }
        Ok(candidates)
    }
}

fn is_work(scene: &Scene, path: &Path) -> bool {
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
