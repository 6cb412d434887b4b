use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, FileType};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use trialrun_core::{Error, Result};

use crate::pack::Part;
use crate::text::{decode, nearest, unreadable};

/// The most that a file which we parse, or the instruction, may hold.
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// A task's or an agent's files, on disk or in memory. All paths are relative to it.
pub struct Folder<'a> {
    /// As the user named it, for messages.
    shown: PathBuf,
    files: Files<'a>,
    /// `steps/NAME/` while that step's parts are read, else empty.
    step: String,
}

#[derive(Clone)]
enum Files<'a> {
    /// Under this canonical path.
    Disk(PathBuf),
    Memory(&'a [(&'a str, &'a [u8])]),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Folder,
    Link,
    Special,
}

impl From<FileType> for Kind {
    fn from(kind: FileType) -> Self {
        match kind {
            _ if kind.is_file() => Self::File,
            _ if kind.is_dir() => Self::Folder,
            _ if kind.is_symlink() => Self::Link,
            _ => Self::Special,
        }
    }
}

pub type Listing = BTreeMap<OsString, Kind>;

pub struct Opened<'a> {
    pub content: Box<dyn Read + 'a>,
    pub size: u64,
    pub executable: bool,
}

pub fn list_on_disk(path: &Path) -> io::Result<Listing> {
    fs::read_dir(path)?
        .map(|entry| entry.and_then(|it| Ok((it.file_name(), it.file_type()?.into()))))
        .collect()
}

/// The folder that `path` stands for: itself, or the one around it if it is the file `main_file`.
pub fn folder_of<'a>(path: &'a Path, main_file: &str) -> Result<&'a Path> {
    if fs::metadata(path).map_err(|error| unreadable(path, error))?.is_dir() {
        return Ok(path);
    }
    match path.parent() {
        Some(parent) if path.ends_with(main_file) => {
            Ok(if parent.as_os_str().is_empty() { Path::new(".") } else { parent })
        }
        _ => Err(Error::new(format!("this is neither a folder nor a file named {main_file}"))
            .at(path.display(), None)
            .hint(format!("give the folder that holds {main_file}"))),
    }
}

impl<'a> Folder<'a> {
    pub fn on_disk(path: &Path) -> Result<Self> {
        let root = path.canonicalize().map_err(|error| unreadable(path, error))?;
        Ok(Self { shown: path.into(), files: Files::Disk(root), step: String::new() })
    }

    pub fn in_memory(source: &str, files: &'a [(&'a str, &'a [u8])]) -> Self {
        Self { shown: source.into(), files: Files::Memory(files), step: String::new() }
    }

    /// The same folder, whose parts are now those of one step.
    pub fn in_step(&self, name: &str) -> Self {
        let (shown, files) = (self.shown.clone(), self.files.clone());
        Self { shown, files, step: format!("steps/{name}/") }
    }

    /// The path of the step's file of this name, or else of the task's.
    pub fn own(&self, name: &str) -> String {
        format!("{}{name}", self.step)
    }

    /// Where a part is.
    pub fn home(&self, part: Part) -> String {
        let is_workdir = part == Part::Environment && !self.step.is_empty();
        self.own(if is_workdir { "workdir" } else { part.path() })
    }

    /// What reads this folder again.
    pub fn source(&self) -> Result<&str> {
        let source = match &self.files {
            Files::Disk(root) => root,
            Files::Memory(_) => &self.shown,
        };
        source.to_str().ok_or_else(|| {
            Error::new("this path is not UTF-8").at(source.display(), None).hint("rename it")
        })
    }

    /// The last part of the source.
    pub fn name(&self) -> Result<&str> {
        let source = self.source()?;
        let path = source.strip_prefix("builtin:").unwrap_or(source);
        Ok(path.rsplit_once('/').map_or(path, |(_, name)| name))
    }

    pub fn shown(&self, path: impl AsRef<Path>) -> PathBuf {
        self.shown.join(path)
    }

    pub fn error(&self, path: impl AsRef<Path>, message: impl std::fmt::Display) -> Error {
        Error::new(message).at(self.shown(path).display(), None)
    }

    pub fn unreadable(&self, path: &Path, error: io::Error) -> Error {
        unreadable(&self.shown(path), error)
    }

    /// Where `path` leads once links are followed, and what is there.
    pub fn find(&self, path: impl AsRef<Path>) -> Result<Option<(PathBuf, Kind)>> {
        let path = path.as_ref();
        let root = match &self.files {
            Files::Disk(root) => root,
            Files::Memory(files) => {
                let holder = files.iter().find(|(name, _)| Path::new(name).starts_with(path));
                return Ok(holder.map(|(name, _)| {
                    (path.into(), if Path::new(name) == path { Kind::File } else { Kind::Folder })
                }));
            }
        };
        let (mut real, mut kind) = (PathBuf::new(), Kind::Folder);
        for part in path {
            real.push(part);
            kind = match fs::symlink_metadata(root.join(&real)) {
                Ok(metadata) => metadata.file_type().into(),
                Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                    return Ok(None);
                }
                Err(error) => return Err(self.unreadable(path, error)),
            };
            if kind == Kind::Link {
                (real, kind) = self.follow(root, &real)?;
            }
        }
        Ok(Some((real, kind)))
    }

    fn follow(&self, root: &Path, link: &Path) -> Result<(PathBuf, Kind)> {
        let refuse = |problem: String| {
            self.error(link, problem).hint("replace the link with a copy of what it stands for")
        };
        let broken = |error| refuse(format!("this link leads nowhere: {error}"));
        let target = root.join(link).canonicalize().map_err(broken)?;
        let inside = target
            .strip_prefix(root)
            .map_err(|_| refuse(format!("this link leads outside {}", self.shown.display())))?;
        Ok((inside.into(), fs::metadata(&target).map_err(broken)?.file_type().into()))
    }

    pub fn is_folder(&self, path: impl AsRef<Path>) -> Result<bool> {
        Ok(matches!(self.find(path)?, Some((_, Kind::Folder))))
    }

    pub fn has(&self, path: impl AsRef<Path>) -> Result<bool> {
        Ok(self.find(path)?.is_some())
    }

    /// `path` must have come from [`Self::find`] or a listing, as for [`Self::open`].
    pub fn list(&self, path: &Path) -> Result<Listing> {
        match &self.files {
            Files::Disk(root) => {
                list_on_disk(&root.join(path)).map_err(|error| self.unreadable(path, error))
            }
            Files::Memory(files) => Ok(files
                .iter()
                .filter_map(|(name, _)| {
                    let mut parts = Path::new(name).strip_prefix(path).ok()?.iter();
                    let child = parts.next()?.to_owned();
                    Some((child, if parts.next().is_some() { Kind::Folder } else { Kind::File }))
                })
                .collect()),
        }
    }

    pub fn open(&self, path: &Path) -> Result<Opened<'a>> {
        let opened = match &self.files {
            Files::Disk(root) => File::open(root.join(path)).and_then(|file| {
                let metadata = file.metadata()?;
                let executable = metadata.permissions().mode() & 0o100 != 0;
                Ok(Opened { content: Box::new(file), size: metadata.len(), executable })
            }),
            Files::Memory(files) => files
                .iter()
                .find(|(name, _)| Path::new(name) == path)
                .map(|(_, bytes)| Opened {
                    content: Box::new(*bytes),
                    size: bytes.len() as u64,
                    executable: false,
                })
                .ok_or(ErrorKind::NotFound.into()),
        };
        opened.map_err(|error| self.unreadable(path, error))
    }

    pub fn link_target(&self, path: &Path) -> Result<PathBuf> {
        match &self.files {
            Files::Disk(root) => fs::read_link(root.join(path)),
            Files::Memory(_) => Err(ErrorKind::InvalidInput.into()),
        }
        .map_err(|error| self.unreadable(path, error))
    }

    /// `None` if there is no such file.
    pub fn text(&self, path: impl AsRef<Path>) -> Result<Option<String>> {
        let path = path.as_ref();
        let Some((real, kind)) = self.find(path)? else { return Ok(None) };
        if kind != Kind::File {
            return Err(self.error(path, "this is not a file").hint("replace it with a text file"));
        }
        let Opened { content, size, .. } = self.open(&real)?;
        if size > MAX_TEXT_BYTES {
            return Err(self
                .error(path, format!("this file has {size} bytes, over the limit of 1 MiB"))
                .hint("move the bulk of it to a data file"));
        }
        let mut bytes = Vec::with_capacity(size as usize);
        content.take(size).read_to_end(&mut bytes).map_err(|error| self.unreadable(path, error))?;
        decode(&bytes, &self.shown(path)).map(Some)
    }

    pub fn required_text(&self, path: &str, hint: &str) -> Result<String> {
        self.text(path)?.ok_or_else(|| self.missing(path, hint))
    }

    /// Says that `path` is missing; `hint` applies unless something has almost its name.
    pub fn missing(&self, path: &str, hint: &str) -> Error {
        let error = self.error(path, "this file is missing");
        match Path::new(path).ancestors().find_map(|it| Some((self.lookalike(it)?, it))) {
            Some((found, wanted)) => {
                error.hint(format!("rename {} to {}", found.display(), wanted.display()))
            }
            None => error.hint(hint),
        }
    }

    fn lookalike(&self, wanted: &Path) -> Option<PathBuf> {
        let (parent, name) = (wanted.parent()?, wanted.file_name()?.to_str()?);
        let listing = self.list(&self.find(parent).ok()??.0).ok()?;
        let names = || listing.keys().filter_map(|it| it.to_str());
        let of_its_type = names().filter(|it| Path::new(it).extension() == wanted.extension());
        let found =
            names().find(|it| is_misnamed(it, name)).or_else(|| nearest(name, of_its_type))?;
        (!listing.contains_key(wanted.file_name()?)).then(|| parent.join(found))
    }
}

/// Whether `name` is `wanted`, give or take letter case and the `.txt` that Notepad adds.
pub fn is_misnamed(name: &str, wanted: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.strip_suffix(".txt").unwrap_or(&name).eq_ignore_ascii_case(wanted)
}
