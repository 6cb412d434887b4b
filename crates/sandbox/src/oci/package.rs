//! A folder of files that a registry keeps, as a small image or as `oras push` leaves it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use trialrun_core::{Context, Digest, Error, Result};

use super::registry::Registry;
use super::{Descriptor, Source, Verified, decompressed};
use crate::Options;

const MAX_BYTES: u64 = 512 << 20;
const TITLE: &str = "org.opencontainers.image.title";
const IS_FOLDER: &str = "io.deis.oras.content.unpack";

/// What a base image brings, where the package was built on one.
const SYSTEM: [&str; 9] = ["bin", "boot", "dev", "etc", "lib", "lib64", "sbin", "usr", "var"];

/// Gives a folder in the cache with the package's regular files.
pub fn pull_package(name: &str, options: &Options) -> Result<PathBuf> {
    pull(name, options).map_err(|error| error.during(format_args!("cannot pull {name}")))
}

fn pull(name: &str, options: &Options) -> Result<PathBuf> {
    if !options.pull {
        return Err(Error::new("trialrun is set to be offline").hint("give a folder instead"));
    }
    let registry = Registry::new(name, options.docker_config.as_deref())?;
    let top = registry.top()?;
    let layers = if top.manifests.is_empty() { top.layers } else { top.resolve(&registry)?.1 };
    let key =
        Digest::of_value(&Vec::from_iter(layers.iter().map(|it| (&it.digest, &it.annotations))));
    let all = options.cache.join("packages");
    // A package that declares no name is called after its folder.
    let last = name.rsplit('/').next().and_then(|it| it.split([':', '@']).next());
    let folder = all.join(key.short()).join(last.unwrap_or(name));
    if folder.exists() {
        return Ok(folder);
    }
    let unwritable = "cannot write to the cache";
    fs::create_dir_all(folder.parent().unwrap_or(&all)).context(unwritable)?;
    let draft = tempfile::tempdir_in(&all).context(unwritable)?;
    let mut unpacker = Unpacker { root: draft.path(), room: MAX_BYTES };
    for layer in &layers {
        let mut stream = Verified::new(registry.blob(&layer.digest)?, &layer.digest);
        unpacker.layer(layer, &mut stream).map_err(Error::new)?;
    }
    if draft.path().join("etc/passwd").exists() {
        SYSTEM.iter().for_each(|it| remove(&draft.path().join(it)));
    }
    // Another run may have been quicker.
    fs::rename(draft.path(), &folder)
        .or_else(|it| if folder.exists() { Ok(()) } else { Err(it) })
        .context(unwritable)?;
    Ok(folder)
}

/// It makes no link, so no path can lead outside `root`.
struct Unpacker<'a> {
    root: &'a Path,
    room: u64,
}

impl Unpacker<'_> {
    fn layer(&mut self, layer: &Descriptor, stream: &mut dyn Read) -> io::Result<()> {
        if let Some(title) = layer.annotations.get(TITLE)
            && !layer.annotations.contains_key(IS_FOLDER)
        {
            return self.file(&self.inside(title.as_ref())?, stream, true);
        }
        let mut written = Vec::new();
        for entry in tar::Archive::new(decompressed(&mut *stream)?.take(MAX_BYTES)).entries()? {
            let mut entry = entry?;
            let (path, header) = (self.inside(&entry.path()?)?, entry.header().clone());
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            match name.strip_prefix(".wh.").filter(|_| path != self.root) {
                Some("" | "." | "..") => {}
                Some(".wh..opq") => {
                    let older =
                        fs::read_dir(path.with_file_name("")).into_iter().flatten().flatten();
                    let is_new =
                        |it: &PathBuf| written.iter().any(|new: &PathBuf| new.starts_with(it));
                    older.map(|it| it.path()).filter(|it| !is_new(it)).for_each(|it| remove(&it));
                }
                Some(gone) => remove(&path.with_file_name(gone)),
                None if header.entry_type().is_file() => {
                    self.file(&path, &mut entry, header.mode()? & 0o100 != 0)?;
                    written.push(path.clone());
                }
                None => {}
            }
        }
        // The digest is checked at the end.
        io::copy(stream, &mut io::sink()).map(drop)
    }

    fn inside(&self, path: &Path) -> io::Result<PathBuf> {
        if path.components().any(|it| it == Component::ParentDir) {
            return Err(io::Error::other(format!("{} leads out of the package", path.display())));
        }
        let names = path.components().filter(|it| matches!(it, Component::Normal(_)));
        Ok(self.root.components().chain(names).collect())
    }

    fn file(&mut self, path: &Path, content: &mut dyn Read, is_program: bool) -> io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(self.root))?;
        let mut file = File::create(path)?;
        file.set_permissions(PermissionsExt::from_mode(if is_program { 0o755 } else { 0o644 }))?;
        let size = io::copy(&mut content.take(self.room + 1), &mut file)?;
        let too_large = || io::Error::other("it holds more than 512 MiB");
        self.room = self.room.checked_sub(size).ok_or_else(too_large)?;
        Ok(())
    }
}

fn remove(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}
