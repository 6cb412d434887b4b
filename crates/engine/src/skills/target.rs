//! Whose skills a command is about: an agent's, or those of the author's own coding agent.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use trialrun_core::{Agent, Context, Error, Result, Warning};
use trialrun_formats::skill::{PINS, PROJECT_FOLDERS};
use trialrun_formats::{builtin_agent, choices, load_agent, read_text};

use super::shelf::Shelf;
use super::{Change, Listed, Mode, Skill, Sources, State};
use crate::Draft;
use crate::scaffold::AGENT_FILE;
use crate::select::Unkept;

const KEY: &str = "skills";

pub struct Target {
    folders: Vec<PathBuf>,
    /// Its folder, and the agent as it was.
    agent: Option<(PathBuf, Agent)>,
    /// Held, so that two commands do not lose each other's pins.
    _turn: File,
}

impl Target {
    pub fn project() -> Result<Self> {
        let folders = PROJECT_FOLDERS.map(PathBuf::from).into();
        Ok(Self { folders, agent: None, _turn: take_turn(".".as_ref())? })
    }

    pub fn agent(path: &Path) -> Result<Self> {
        let home = home_of(path);
        if !home.join(AGENT_FILE).is_file() {
            let name = path.to_string_lossy();
            let hint = match builtin_agent(&name) {
                Some(_) => format!("add skills to a variant of it, with -a ./FOLDER --from {name}"),
                None => "give an agent's folder, or make one with `skills add --from AGENT`".into(),
            };
            return Err(Error::new(format!("`{name}` is no folder with an agent.toml")).hint(hint));
        }
        let turn = take_turn(home)?;
        let agent = load_agent(home, &Unkept)?.0;
        let folders = vec![home.join(agent.setup.skills.as_deref().unwrap_or(KEY))];
        Ok(Self { folders, agent: Some((home.into(), agent)), _turn: turn })
    }

    /// Writes a variant of a built-in agent first.
    pub fn variant(folder: &Path, from: &str) -> Result<Self> {
        check_takes_skills(&crate::builtin_agent(from)?)?;
        Draft::variant(from)?.write(folder)?;
        Self::agent(folder)
    }

    pub fn list(&self) -> Result<Vec<Listed>> {
        self.each(|shelf| Ok(shelf.names().iter().map(|it| shelf.describe(it)).collect()))
    }

    pub fn add(&self, skills: &[Skill], mode: Mode) -> Result<Vec<Change>> {
        self.agent.iter().try_for_each(|it| check_takes_skills(&it.1))?;
        self.each(|shelf| skills.iter().map(|it| shelf.refuse_holder(it)).collect())?;
        let changes = self.each(|shelf| skills.iter().map(|it| shelf.put(it, mode)).collect())?;
        // Only a variant finds its folder by the name alone.
        if let Some((home, _)) = &self.agent
            && load_agent(home, &Unkept)?.0.setup.skills.is_none()
        {
            set_folder(home, Some(KEY))?;
        }
        Ok(changes)
    }

    /// Adds those whose name is free, and changes nothing else.
    pub fn add_missing(&self, skills: &[Skill]) -> Result<Vec<Change>> {
        self.add_where(skills, |here| here.state == State::Missing)
    }

    /// Adds or updates them, but not where a namesake is pinned to another source.
    pub fn renew(&self, skills: &[Skill]) -> Result<Vec<Change>> {
        self.add_where(skills, |_| true)
    }

    fn add_where(&self, skills: &[Skill], is_due: fn(&Listed) -> bool) -> Result<Vec<Change>> {
        self.each(|shelf| {
            let is_taken = |skill: &&Skill| {
                let here = shelf.describe(&skill.name);
                is_due(&here) && here.source.is_none_or(|it| it == skill.source)
            };
            let taken: Vec<_> = skills.iter().filter(is_taken).collect();
            taken.into_iter().map(|it| shelf.put(it, Mode::default())).collect()
        })
    }

    /// Every source is read before anything is written. No names means all that are pinned.
    pub fn update(
        &self,
        names: &[String],
        sources: &mut Sources,
        mode: Mode,
    ) -> Result<Vec<Change>> {
        self.check_known(names, "pinned skill", Shelf::is_pinned)?;
        let mut fetched = Vec::<((String, String), Skill)>::new();
        for Listed { name, source, .. } in self.list()? {
            let Some(source) = source.filter(|_| names.is_empty() || names.contains(&name)) else {
                continue;
            };
            let key = (name, source);
            if fetched.iter().all(|it| it.0 != key) {
                let skills = sources.choose(&key.1, std::slice::from_ref(&key.0), false);
                let mut skills =
                    skills.map_err(|it| it.during(format!("cannot update `{}`", key.0)))?;
                fetched.push((key, skills.remove(0)));
            }
        }
        self.each(|shelf| {
            let is_its = |(name, source): &(String, String)| {
                shelf.describe(name).source.as_ref() == Some(source)
            };
            let own: Vec<_> = fetched.iter().filter(|it| is_its(&it.0)).collect();
            own.into_iter().map(|it| shelf.put(&it.1, mode)).collect()
        })
    }

    pub fn remove(&self, names: &[String], force: bool, keep_files: bool) -> Result<Vec<Change>> {
        self.check_known(names, "skill", |shelf, name| shelf.names().contains(name))?;
        let changes = self.each(|shelf| {
            let here = shelf.names().into_iter().filter(|it| names.contains(it));
            here.map(|it| shelf.remove(&it, force, keep_files)).collect()
        })?;
        // A trial refuses a folder of skills that has none.
        if let Some((home, _)) = &self.agent
            && fs::remove_dir(&self.folders[0]).is_ok()
        {
            set_folder(home, None)?;
        }
        Ok(changes)
    }

    fn check_known(
        &self,
        names: &[String],
        what: &str,
        has: fn(&Shelf, &str) -> bool,
    ) -> Result<()> {
        let shelves = self.folders.iter().map(|it| Shelf::open(it)).collect::<Result<Vec<_>>>()?;
        match names.iter().find(|name| !shelves.iter().any(|shelf| has(shelf, name))) {
            Some(name) => Err(Error::new(format!("there is no {what} `{name}`"))
                .at(self.folders[0].display(), None)
                .hint("`trialrun skills list` shows them; for an agent's, give -a FOLDER")),
            None => Ok(()),
        }
    }

    /// One of a project's folders is often a link to the other, and is then visited once.
    fn each<T>(&self, mut visit: impl FnMut(&mut Shelf) -> Result<Vec<T>>) -> Result<Vec<T>> {
        let (mut all, mut seen) = (Vec::new(), Vec::new());
        let mut folders = self.folders.clone();
        // A link may dangle until the folder that it leads to is made.
        folders.sort_by_key(|it| it.ancestors().any(Path::is_symlink));
        for folder in &folders {
            if !folder.canonicalize().is_ok_and(|it| seen.contains(&it)) {
                all.extend(visit(&mut Shelf::open(folder)?)?);
                seen.extend(folder.canonicalize());
            }
        }
        Ok(all)
    }
}

/// A warning for each skill of the agent at `path` that is not as it was pinned.
pub fn drift(path: &Path, agent: &Agent) -> Vec<Warning> {
    let home = home_of(path);
    let folder = agent.setup.skills.as_ref().map(|it| home.join(it));
    let shelf = match folder.filter(|it| it.join(PINS).exists()).map(|it| Shelf::open(&it)) {
        Some(Ok(shelf)) => shelf,
        other => return Vec::from_iter(other.and_then(Result::err)),
    };
    let warning = |Listed { name, state, edited, path, .. }| {
        let how = if state == State::Missing { "it is missing".into() } else { edited.join(", ") };
        let names = format!("{name} -a {}", home.display());
        Error::new(format!("skill `{name}` differs from its pin: {how:.300}"))
            .at(path.display(), None)
            .hint(format!(
                "take the source's with `trialrun skills update {names} --force`, or keep yours with `trialrun skills remove {names} --keep-files`"
            ))
    };
    shelf
        .names()
        .iter()
        .map(|it| shelf.describe(it))
        .filter(Listed::has_drifted)
        .map(warning)
        .collect()
}

fn home_of(path: &Path) -> &Path {
    match path.parent().filter(|_| path.ends_with(AGENT_FILE)) {
        Some(parent) if parent.as_os_str().is_empty() => ".".as_ref(),
        parent => parent.unwrap_or(path),
    }
}

fn take_turn(folder: &Path) -> Result<File> {
    let locked = File::open(folder).and_then(|it| it.lock().map(|()| it));
    locked.context(format_args!("cannot lock {}", folder.display()))
}

fn check_takes_skills(agent: &Agent) -> Result<()> {
    match choices(agent).contains(&KEY) {
        true => Ok(()),
        false => Err(Error::new(format!("`{}` cannot honour `skills`", agent.name))
            .hint("vary another agent; a command that reads them needs supports = [\"skills\"]")),
    }
}

fn set_folder(home: &Path, folder: Option<&str>) -> Result<()> {
    let (file, mut draft) = (home.join(AGENT_FILE), Draft::default());
    let old = read_text(&file)?;
    draft.put(AGENT_FILE, old.clone())?;
    draft.set(KEY, folder)?;
    let written = draft.texts().filter(|it| it.1 != old).try_for_each(|it| fs::write(&file, it.1));
    written.context(format_args!("cannot write {}", file.display()))
}
