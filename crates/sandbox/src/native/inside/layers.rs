//! Image layers on disk, and what an overlay of them shows.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, CWD, FileType, OFlags, ResolveFlags};
use rustix::io::Errno;
use trialrun_core::{Digest, Hasher};

use super::super::wire::{Channel, Packing};
use super::Doing;
use crate::Found;
use crate::tree::{self, Entry, Packer, Unpacking};

/// Small pieces are slow to hash.
const HASHED_BYTES: usize = 128 << 10;

/// Relative to the cache. Short, because all of an image's layers must fit in one page of options.
pub fn layer_folder(layer: Digest) -> String {
    format!("layers/{}", &layer.to_string()[..24])
}

/// Unpacks the stream into a layer named by its digest.
pub fn add(channel: &Channel, scratch: &str, packing: Packing) -> io::Result<Digest> {
    let digest = channel.receive_stream(|tar| {
        fs::mkdir(scratch, 0o755.into())?;
        let root = tree::open_folder(CWD, scratch)?;
        let mut tar = BufReader::with_capacity(HASHED_BYTES, Hashing(tar, Hasher::new()));
        tree::unpack(
            root.as_fd(),
            &mut tar,
            &Unpacking { oci: packing == Packing::Oci, ..Unpacking::default() },
        )?;
        io::copy(&mut tar, &mut io::sink())?;
        let names = tree::names(&root)?;
        if packing == Packing::Root && !names.iter().any(|name| name == "bin" || name == "usr") {
            return Err(io::Error::other(
                "it has neither /bin nor /usr at its top, so it is no root filesystem",
            ));
        }
        Ok(Digest::from(&tar.get_ref().1))
    })?;
    publish(scratch, digest)
}

/// Makes a layer of an overlay's upper folder. Its digest leaves file times out, so that a step
/// gives the same one when built again, and covers the step, so that no other step's times are taken.
pub fn commit(upper: &str, step: Option<Digest>) -> io::Result<Digest> {
    let mut hasher = Hasher::new();
    hasher.update(&step.map(|it| it.0).unwrap_or_default());
    let mut out = BufWriter::with_capacity(HASHED_BYTES, hasher);
    pack(upper, Packer::new(&mut out, u64::MAX, false), Packer::add)?;
    out.flush()?;
    publish(upper, Digest::from(out.get_ref()))
}

pub fn export(layer: Digest, out: &mut dyn Write) -> io::Result<()> {
    pack(&layer_folder(layer), Packer::new(out, u64::MAX, true), Packer::add_for_oci)
}

fn pack<W: Write>(
    folder: &str,
    mut packer: Packer<W>,
    add: fn(&mut Packer<W>, &Entry) -> io::Result<()>,
) -> io::Result<()> {
    let folder = tree::open_folder(CWD, folder)?;
    tree::walk(folder.as_fd(), "/".as_ref(), &mut |entry| add(&mut packer, entry).map(|()| true))?;
    packer.finish()
}

fn publish(folder: &str, digest: Digest) -> io::Result<Digest> {
    // A layer is trusted from the moment it has its name, so it must be whole on disk by then.
    fs::syncfs(tree::open_folder(CWD, folder)?).doing("write the layer to disk")?;
    match fs::renameat_with(CWD, folder, CWD, layer_folder(digest), fs::RenameFlags::NOREPLACE) {
        Ok(()) | Err(Errno::EXIST) => Ok(digest),
        Err(error) => Err(error).doing("keep the layer"),
    }
}

/// Moves it out of sight first, so that half a layer is never found.
pub fn discard(path: &str, scratch: &str) -> io::Result<()> {
    fs::rename(path, scratch)?;
    tree::remove(CWD, scratch.as_ref())
}

struct Hashing<R>(R, Hasher);

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.update(&buffer[..count]);
        Ok(count)
    }
}

/// The image under a sandbox, read from its layers, whatever the sandbox has done since.
pub struct Lower {
    /// Topmost first, each with the path at which it appears.
    pub layers: Vec<(PathBuf, OwnedFd)>,
}

impl Lower {
    /// Where `path` leads, if anything is there.
    pub fn find(&self, path: &Path) -> Option<Found> {
        let mut link_at = |step: &Path| self.with_entry(step, |entry| entry.link_target().ok())?;
        let path = tree::resolve(path, &mut link_at);
        let is_folder = |entry: &Entry| entry.kind() == FileType::Directory;
        let is_folder = path.parent().is_none() || self.with_entry(&path, is_folder)?;
        Some(Found { path, is_folder })
    }

    /// Writes what the image has at and under `path` as a tar archive.
    pub fn pack(&self, path: &Path, out: &mut Vec<u8>) -> io::Result<()> {
        let mut packer = Packer::new(out, u64::MAX, true);
        let mut ahead = vec![path.to_owned()];
        while let Some(path) = ahead.pop() {
            let added = self.with_entry(&path, |entry| packer.add(entry).map(|()| entry.kind()));
            if added.transpose()? == Some(FileType::Directory) {
                let folders = self.layers.iter().filter_map(|layer| open_exactly(layer, &path));
                let names: std::collections::BTreeSet<_> =
                    folders.flat_map(|it| tree::names(it).unwrap_or_default()).collect();
                ahead.extend(names.iter().rev().map(|name| path.join(name)));
            }
        }
        packer.finish()
    }

    /// Looks at `path` itself, following no link on the way.
    fn with_entry<T>(&self, path: &Path, look: impl FnOnce(&Entry) -> T) -> Option<T> {
        let (parent, name) = (path.parent()?, path.file_name()?);
        for layer in &self.layers {
            if let Some(folder) = open_exactly(layer, parent)
                && let Ok(stat) = fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)
            {
                let entry = Entry { parent: folder.as_fd(), name, path, stat };
                return (!entry.is_whiteout()).then(|| look(&entry));
            }
            let hides_lower = |above: &Path| match open_at(layer, above) {
                Some(Ok(folder)) => tree::is_opaque(folder),
                Some(Err(error)) => error != Errno::NOENT,
                None => false,
            };
            if parent.ancestors().any(hides_lower) {
                return None;
            }
        }
        None
    }
}

fn open_exactly(layer: &(PathBuf, OwnedFd), folder: &Path) -> Option<OwnedFd> {
    open_at(layer, folder)?.ok()
}

fn open_at((at, layer): &(PathBuf, OwnedFd), folder: &Path) -> Option<rustix::io::Result<OwnedFd>> {
    let inside = Path::new(".").join(folder.strip_prefix(at).ok()?);
    let (flags, how) = (OFlags::DIRECTORY | OFlags::CLOEXEC, ResolveFlags::NO_SYMLINKS);
    Some(fs::openat2(layer, inside, flags, fs::Mode::empty(), how))
}
