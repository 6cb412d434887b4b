//! New tasks and agents, as ordinary files. Nothing is ever overwritten.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use toml_edit::DocumentMut;
use trialrun_catalog as catalog;
use trialrun_core::{Context, Error, Result};
use trialrun_plumbing::only_descends;

use crate::builtin_agent;
use crate::select::Unkept;

pub(crate) const AGENT_FILE: &str = "agent.toml";
/// An agent's folder is copied through memory.
const MAX_AGENT_BYTES: u64 = 256 << 20;

/// The files of a folder that is yet to be written, by path.
#[derive(Debug, Default)]
pub struct Draft(pub(crate) BTreeMap<String, File>);

#[derive(Debug)]
pub(crate) struct File {
    pub bytes: Vec<u8>,
    pub is_program: bool,
}

impl Draft {
    /// A small task that works as it is.
    pub fn task() -> Result<Self> {
        Self::starter("starters/task")
    }

    /// A small script of one's own.
    pub fn agent() -> Result<Self> {
        Self::starter("starters/agent")
    }

    /// A variant of a built-in agent. It suggests, in comments, only what that agent honours.
    pub fn variant(from: &str) -> Result<Self> {
        let (base, mut draft) = (builtin_agent(from)?, Self::default());
        let samples = catalog::text("starters/agent-choices.toml").unwrap_or_default();
        let samples: toml::Table = samples.parse().context("cannot read the catalogue")?;
        let choices = trialrun_formats::choices(&base);
        let samples =
            choices.iter().filter_map(|key| Some(format!("\n{}\n", samples.get(*key)?.as_str()?)));
        let text = format!("from = \"{}\"\n{}", base.name, samples.collect::<String>());
        draft.put(AGENT_FILE, text).map(|()| draft)
    }

    /// A copy of an agent's folder, which will take its name from its new place.
    pub fn copy_of_agent(folder: &Path) -> Result<Self> {
        let mut draft = Self::copy_of(folder)?;
        draft.set("name", None).map(|()| draft)
    }

    /// Refuses links and special files.
    pub fn copy_of(folder: &Path) -> Result<Self> {
        let (mut draft, mut size) = (Self::default(), 0);
        let action = format!("cannot copy {}", folder.display());
        let entries = walkdir::WalkDir::new(folder).min_depth(1).into_iter();
        for entry in entries.filter_entry(|it| it.file_name() != ".git") {
            let entry = entry.context(&action)?;
            let metadata = entry.metadata().context(&action)?;
            if metadata.is_dir() {
                continue;
            }
            size += metadata.len();
            let name = entry.path().strip_prefix(folder).ok().and_then(Path::to_str);
            let Some(name) = name.filter(|_| metadata.is_file() && size <= MAX_AGENT_BYTES) else {
                let why =
                    format!("{} is a link, a special file or too much", entry.path().display());
                return Err(Error::new(why).during(action).hint("copy the folder by hand"));
            };
            let bytes = fs::read(entry.path()).context(&action)?;
            let is_program = metadata.permissions().mode() & 0o100 != 0;
            draft.0.insert(name.into(), File { bytes, is_program });
        }
        Ok(draft)
    }

    /// A folder of the catalogue.
    pub fn starter(name: &str) -> Result<Self> {
        let (files, mut draft) = (catalog::files(name).unwrap_or_default(), Self::default());
        files.into_iter().try_for_each(|(name, bytes)| draft.put(name, bytes)).map(|()| draft)
    }

    /// Those that are text.
    pub fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(name, file)| Some((&**name, str::from_utf8(&file.bytes).ok()?)))
    }

    pub fn put(&mut self, name: &str, bytes: impl Into<Vec<u8>>) -> Result<()> {
        let is_inside = only_descends(name);
        if !is_inside || name.is_empty() || name.ends_with('/') {
            return Err(Error::new(format!(
                "`{name}` is not the path of a file inside the folder"
            ))
            .hint("write it like notes/plan.md"));
        }
        let bytes = bytes.into();
        self.0.insert(name.into(), File { is_program: bytes.starts_with(b"#!"), bytes });
        Ok(())
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// Reads it as a run would, so that a mistake is found before anything is written.
    pub fn try_as_task(&self) -> Result<(), Vec<Error>> {
        self.tried(|folder| trialrun_formats::load_tasks(folder, &Unkept).map(drop))
    }

    pub fn try_as_agent(&self) -> Result<(), Vec<Error>> {
        let load = |folder: &Path| trialrun_formats::load_agent(folder, &Unkept);
        self.tried(|folder| load(folder).map(drop).map_err(|it| vec![it]))
    }

    fn tried(&self, load: impl Fn(&Path) -> Result<(), Vec<Error>>) -> Result<(), Vec<Error>> {
        let scratch = tempfile::tempdir().context("cannot make a temporary folder");
        let scratch = scratch.map_err(|it| vec![it])?;
        let folder = scratch.path().join("draft");
        let plain = |text: String| text.replace(&format!("{}/", folder.display()), "");
        let plain =
            |it: Error| Error { message: plain(it.message), place: it.place.map(plain), ..it };
        let loaded = self.write(&folder).map_err(|it| vec![it]).and_then(|_| load(&folder));
        loaded.map_err(|errors| errors.into_iter().map(plain).collect())
    }

    /// Sets or removes a key of `agent.toml`, and leaves the rest as it was written.
    pub fn set(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        let text = self.texts().find(|it| it.0 == AGENT_FILE).map(|it| it.1);
        let text = text.ok_or_else(|| Error::new(format!("this agent has no {AGENT_FILE}")))?;
        let mut document: DocumentMut =
            text.trim_start_matches('\u{feff}').parse().context("cannot read agent.toml")?;
        match value {
            Some(value) => document[key] = toml_edit::value(value),
            None => drop(document.remove(key)),
        }
        self.put(AGENT_FILE, document.to_string())
    }

    /// Gives the paths that it wrote.
    pub fn write(&self, folder: &Path) -> Result<Vec<String>> {
        let is_vacant = folder.symlink_metadata().is_err()
            || folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        if !is_vacant {
            return Err(Error::new(format!("{} already exists", folder.display()))
                .hint("give another name; nothing is ever overwritten"));
        }
        let write = |(name, file): (&String, &File)| {
            let path = folder.join(name);
            file.create(&path).context(format_args!("cannot write {}", path.display()))?;
            Ok(path.display().to_string())
        };
        self.0.iter().map(write).collect()
    }
}

impl File {
    fn create(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mode = if self.is_program { 0o777 } else { 0o666 };
        fs::File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path)?
            .write_all(&self.bytes)
    }
}
