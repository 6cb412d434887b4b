//! A folder of skills, and the pins of those that were added to it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trialrun_core::{Context, Digest, Error, Result};
use trialrun_formats::read_text;
use trialrun_formats::skill::{FILE, PINS, check_name};

use super::skill::{Digests, Skill, diff, differing, digests, read_files};
use crate::Draft;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Pin {
    /// A relative path starts at the shelf.
    source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    commit: Option<String>,
    files: Digests,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Pinned,
    Edited,
    Missing,
    /// It was put here by other means.
    Unpinned,
}

#[derive(Serialize)]
pub struct Listed {
    pub name: String,
    pub path: PathBuf,
    pub state: State,
    /// Of the files as they were pinned.
    pub digest: Option<Digest>,
    pub source: Option<String>,
    pub commit: Option<String>,
    pub edited: Vec<String>,
}

impl Listed {
    pub fn has_drifted(&self) -> bool {
        matches!(self.state, State::Edited | State::Missing)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Added,
    Updated,
    Unchanged,
    /// It was edited here, and its source has nothing new.
    Edited,
    /// What was asked would have lost work, so it was not done.
    Kept,
    Removed,
    Unpinned,
}

#[derive(Serialize)]
pub struct Change {
    pub name: String,
    pub path: PathBuf,
    pub action: Action,
    pub digest: Option<Digest>,
    pub commit: Option<String>,
    /// The files here that no pin accounted for.
    pub edited: Vec<String>,
    /// From the files that were here to the source's.
    pub diff: String,
}

#[derive(Clone, Copy, Default)]
pub struct Mode {
    pub force: bool,
    pub dry_run: bool,
}

pub(super) struct Shelf {
    pub folder: PathBuf,
    pins: BTreeMap<String, Pin>,
}

impl Shelf {
    pub fn open(folder: &Path) -> Result<Self> {
        let (file, mut pins) = (folder.join(PINS), BTreeMap::<String, Pin>::new());
        if file.exists() {
            let damaged = |error: Error, line| {
                error
                    .at(file.display(), line)
                    .hint("restore it, or delete it and add each skill again")
            };
            pins = serde_json::from_str(&read_text(&file)?).map_err(|error| {
                damaged(Error::new(&error).during("cannot read the pins"), Some(error.line()))
            })?;
            pins.keys().try_for_each(|it| check_name(it)).map_err(|it| damaged(it, None))?;
        }
        Ok(Self { folder: folder.into(), pins })
    }

    pub fn names(&self) -> BTreeSet<String> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let skills = entries.filter(|it| it.path().join(FILE).exists());
        let names = skills.filter_map(|it| it.file_name().into_string().ok());
        names.chain(self.pins.keys().cloned()).collect()
    }

    pub fn is_pinned(&self, name: &str) -> bool {
        self.pins.contains_key(name)
    }

    pub fn describe(&self, name: &str) -> Listed {
        self.look(name).0
    }

    fn look(&self, name: &str) -> (Listed, Draft) {
        let (path, pin) = (self.folder.join(name), self.pins.get(name));
        let is_here = path.symlink_metadata().is_ok();
        let (edited, files) = match read_files(&path, |_| false) {
            _ if !is_here => Default::default(),
            Ok(files) => {
                (differing(pin.map_or(&Digests::new(), |it| &it.files), &digests(&files)), files)
            }
            // We write nothing that cannot be read back, so someone else did.
            Err(error) => (vec![error.place.unwrap_or(error.message)], Draft::default()),
        };
        let state = match pin {
            _ if !is_here => State::Missing,
            None => State::Unpinned,
            Some(_) if edited.is_empty() => State::Pinned,
            Some(_) => State::Edited,
        };
        let listed = Listed {
            name: name.into(),
            path,
            state,
            digest: pin.map(|it| Digest::of_value(&it.files)),
            source: pin.map(|it| self.located(&it.source)),
            commit: pin.and_then(|it| it.commit.clone()),
            edited,
        };
        (listed, files)
    }

    /// Each update would copy the earlier copy into the new one.
    pub fn refuse_holder(&self, skill: &Skill) -> Result<()> {
        let folder = Path::new(".").join(&self.folder);
        let nearest = folder.ancestors().find_map(|it| it.canonicalize().ok());
        match nearest.is_some_and(|it| it.starts_with(&skill.source)) {
            true => Err(Error::new(format!("this skill's folder holds {}", self.folder.display()))
                .at(&skill.source, None)
                .hint("give the skill a folder of its own")),
            false => Ok(()),
        }
    }

    pub fn put(&mut self, skill: &Skill, mode: Mode) -> Result<Change> {
        let (was, old) = self.look(&skill.name);
        let (name, files) = (&skill.name, digests(&skill.files));
        // A pin that led to the skill itself would let `remove` delete the only copy.
        let is_its_source = was.path.canonicalize().is_ok_and(|it| it == Path::new(&skill.source));
        let gains_program = (skill.files.0.iter())
            .any(|(name, new)| new.is_program && old.0.get(name).is_some_and(|it| !it.is_program));
        let action = match was.state {
            State::Missing => Action::Added,
            State::Pinned if gains_program => Action::Updated,
            _ if digests(&old) == files => Action::Unchanged,
            _ if was.edited.is_empty() || mode.force => Action::Updated,
            _ if was.digest == Some(skill.digest()) => Action::Edited,
            _ => Action::Kept,
        };
        if !mode.dry_run && action != Action::Kept && !is_its_source {
            if matches!(action, Action::Added | Action::Updated) {
                self.replace(name, Some(&skill.files))?;
            }
            let pin =
                Pin { source: self.portable(&skill.source), commit: skill.commit.clone(), files };
            if self.pins.insert(name.clone(), pin.clone()) != Some(pin) {
                self.save()?;
            }
        }
        let differs = matches!(action, Action::Updated | Action::Kept);
        Ok(Change {
            name: was.name,
            path: was.path,
            action,
            digest: Some(skill.digest()),
            commit: skill.commit.clone(),
            edited: if action == Action::Unchanged { Vec::new() } else { was.edited },
            diff: if differs { diff(&old, &skill.files) } else { String::new() },
        })
    }

    pub fn remove(&mut self, name: &str, force: bool, keep_files: bool) -> Result<Change> {
        let Listed { name, path, digest, commit, edited, .. } = self.describe(name);
        let action = match keep_files {
            true => Action::Unpinned,
            false if force || edited.is_empty() => Action::Removed,
            false => Action::Kept,
        };
        if action == Action::Removed {
            self.replace(&name, None)?;
        }
        if action != Action::Kept && self.pins.remove(&name).is_some() {
            self.save()?;
        }
        Ok(Change { name, path, action, digest, commit, edited, diff: String::new() })
    }

    /// By renaming, so that no skill is ever half written, and no link is followed.
    fn replace(&self, name: &str, files: Option<&Draft>) -> Result<()> {
        let path = self.folder.join(name);
        let action = format!("cannot write {}", path.display());
        fs::create_dir_all(&self.folder).context(&action)?;
        let scratch = tempfile::tempdir_in(&self.folder).context(&action)?;
        let new = scratch.path().join("new");
        files.map(|it| it.write(&new)).transpose()?;
        match fs::rename(&path, scratch.path().join("old")) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error).context(&action),
            _ => files.map_or(Ok(()), |_| fs::rename(new, path)).context(&action),
        }
    }

    fn save(&self) -> Result<()> {
        let file = self.folder.join(PINS);
        let action = format!("cannot write {}", file.display());
        if self.pins.is_empty() {
            return fs::remove_file(file).context(action);
        }
        let scratch = tempfile::tempdir_in(&self.folder).context(&action)?;
        let (new, text) = (scratch.path().join(PINS), serde_json::to_string_pretty(&self.pins));
        fs::write(&new, text.context(&action)? + "\n")
            .and_then(|()| fs::rename(new, file))
            .context(action)
    }

    /// A folder of this project is named from the shelf, so that the pin holds in any clone.
    fn portable(&self, source: &str) -> String {
        let relative = || {
            let (project, shelf) = (fs::canonicalize(".").ok()?, self.folder.canonicalize().ok()?);
            let up = shelf.strip_prefix(&project).ok()?.iter().map(|_| Path::new(".."));
            let down = Path::new(source).strip_prefix(&project).ok()?;
            Some(up.collect::<PathBuf>().join(down).display().to_string())
        };
        relative().filter(|it| it.starts_with("..")).unwrap_or_else(|| source.into())
    }

    fn located(&self, source: &str) -> String {
        if !source.starts_with("..") {
            return source.into();
        }
        let path = self.folder.join(source);
        let (real, project) = (path.canonicalize().unwrap_or(path), fs::canonicalize("."));
        let within = project.ok().and_then(|it| real.strip_prefix(it).ok());
        Path::new(".").join(within.unwrap_or(&real)).display().to_string()
    }
}
