//! The folder that is being written. A stored task may come from anyone, so nothing in it is
//! trusted to stay inside.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use trialrun_core::{Blobs, Context, Digest, Result};
use trialrun_plumbing::only_descends;

use crate::pack::stays_inside;

const MAX_DOCKERFILE_BYTES: u64 = 1 << 20;

pub struct Output<'a> {
    pub root: PathBuf,
    pub blobs: &'a dyn Blobs,
    pub notes: BTreeSet<String>,
    pub not_for_harbor: BTreeSet<String>,
}

/// What lies at the top of a stored folder.
#[derive(Default)]
pub struct Top {
    names: BTreeSet<PathBuf>,
    pub dockerfile: String,
}

impl Top {
    pub fn has(&self, name: &str) -> bool {
        self.names.contains(Path::new(name))
    }
}

impl<'a> Output<'a> {
    pub fn new(root: PathBuf, blobs: &'a dyn Blobs) -> Self {
        Self { root, blobs, notes: BTreeSet::new(), not_for_harbor: BTreeSet::new() }
    }

    pub fn warn_of_harbor(&mut self, why: impl Into<String>) {
        self.not_for_harbor.insert(why.into());
    }

    pub fn folder(&self, path: &str) -> Result<PathBuf> {
        let is_plain = only_descends(path);
        let folder = self.root.join(path);
        let made = match is_plain {
            true => fs::create_dir_all(&folder),
            false => Err(io::ErrorKind::InvalidFilename.into()),
        };
        made.map(|()| folder).context(format_args!("cannot write {path}"))
    }

    pub fn file(&self, path: &str, text: &str) -> Result<()> {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let mode = if name.ends_with(".sh") { 0o755 } else { 0o644 };
        let file = self.folder(folder)?.join(name);
        let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(file);
        file.and_then(|mut it| it.write_all(text.as_bytes()))
            .context(format_args!("cannot write {path}"))
    }

    pub fn unpack(&self, path: &str, files: Option<Digest>) -> Result<()> {
        let Some(files) = files else { return Ok(()) };
        let (folder, mut archive) =
            (self.folder(path)?, tar::Archive::new(self.blobs.open(files)?));
        archive.set_overwrite(false);
        archive.set_preserve_mtime(false);
        let mut unpack = || {
            for entry in archive.entries()? {
                let mut entry = entry?;
                let kind = entry.header().entry_type();
                let is_sound = match entry.link_name()? {
                    Some(target) => {
                        let name = entry.path()?;
                        let parts =
                            name.components().filter(|it| matches!(it, Component::Normal(_)));
                        let name: PathBuf = parts.collect();
                        let is_linked = |it: &Path| folder.join(it).is_symlink();
                        kind.is_symlink()
                            && stays_inside(&name, &target)
                            && !name.ancestors().any(is_linked)
                    }
                    None => kind.is_file() || kind.is_dir(),
                };
                if !is_sound || !entry.unpack_in(&folder)? {
                    return Err(io::Error::other("a file in it is special, or leads outside"));
                }
            }
            Ok(())
        };
        unpack().context(format_args!("cannot write {path}"))
    }

    pub fn top(&self, files: Option<Digest>) -> Result<Top> {
        let mut top = Top::default();
        let Some(files) = files else { return Ok(top) };
        let mut archive = tar::Archive::new(self.blobs.open(files)?);
        let mut read = || -> io::Result<()> {
            for entry in archive.entries()? {
                let entry = entry?;
                let path = entry.path()?.into_owned();
                if path == Path::new("Dockerfile") {
                    let mut bytes = Vec::new();
                    entry.take(MAX_DOCKERFILE_BYTES).read_to_end(&mut bytes)?;
                    top.dockerfile = String::from_utf8_lossy(&bytes).into();
                }
                top.names.extend(path.iter().find(|it| *it != ".").map(PathBuf::from));
            }
            Ok(())
        };
        read().context("cannot read a stored folder")?;
        Ok(top)
    }
}
