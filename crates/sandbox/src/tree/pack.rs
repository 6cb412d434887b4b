//! Trees to tar archives, keeping what an overlay and its programs depend on: whiteouts, owners,
//! extended attributes, hard links and holes.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags, SeekFrom};
use tar::{EntryType, Header};
use trialrun_core::{Change, ChangeKind, Context, Result};

use super::{
    BUFFER_BYTES, Entry, MAX_TEXT_BYTES, OCI_OPAQUE, OCI_WHITEOUT, OPAQUE, Rewrite, open_folder,
};

pub(super) const XATTR: &str = "SCHILY.xattr.";
pub(super) const SPARSE_SIZE: &str = "GNU.sparse.size";
pub(super) const SPARSE_MAP: &str = "GNU.sparse.map";
pub(super) const MTIME: &str = "mtime";

/// A file with more holes than this is stored with the rest of them filled.
const MAX_EXTENTS: usize = 4096;

type Extensions = Vec<(String, Vec<u8>)>;

pub struct Packer<W: Write> {
    builder: tar::Builder<W>,
    first_names: HashMap<(rustix::fs::Dev, u64), PathBuf>,
    max_bytes: u64,
    keep_times: bool,
    /// By the overlay's own attribute.
    marks_opaque: bool,
    rewrite: Option<Rewrite>,
    pub bytes: u64,
    /// The first thing that was left out, and why.
    pub incomplete: Option<String>,
}

impl<W: Write> Packer<W> {
    pub fn new(out: W, max_bytes: u64, keep_times: bool) -> Self {
        let (builder, first_names) = (tar::Builder::new(out), HashMap::new());
        Self {
            builder,
            first_names,
            max_bytes,
            keep_times,
            marks_opaque: true,
            rewrite: None,
            bytes: 0,
            incomplete: None,
        }
    }

    pub fn rewriting(self, rewrite: Rewrite) -> Self {
        Self { rewrite: Some(rewrite), ..self }
    }

    /// An entry that removes `path` when it is unpacked.
    pub fn add_whiteout(&mut self, path: &Path) -> io::Result<()> {
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Char);
        header.set_size(0);
        header.set_mode(0);
        header.set_uid(0);
        header.set_gid(0);
        header.set_device_major(0)?;
        header.set_device_minor(0)?;
        self.builder.append_data(&mut header, path.strip_prefix("/").unwrap_or(path), io::empty())
    }

    pub fn leave_out(&mut self, path: &Path, why: impl std::fmt::Display) {
        self.incomplete.get_or_insert_with(|| format!("{} is left out: {why}", path.display()));
    }

    /// Fails only if the archive cannot be written.
    pub fn add(&mut self, entry: &Entry) -> io::Result<()> {
        let name = entry.path.strip_prefix("/").unwrap_or(entry.path);
        let mut header = Header::new_gnu();
        let owner = |id: u32| if self.rewrite.is_some() { 0 } else { id.into() };
        header.set_mode((u64::from(entry.stat.st_mode) & 0o7777) as u32);
        header.set_uid(owner(entry.stat.st_uid));
        header.set_gid(owner(entry.stat.st_gid));
        header.set_size(0);
        header.set_mtime(if self.keep_times { entry.stat.st_mtime.max(0) as u64 } else { 0 });
        let kind = match entry.kind() {
            FileType::RegularFile => return self.add_file(entry, name, header),
            FileType::Symlink => {
                let Ok(mut target) = entry.link_target() else { return Ok(()) };
                if let Some(rewrite) = &self.rewrite {
                    target = OsStr::from_bytes(&rewrite(target.as_os_str().as_bytes())).into();
                }
                header.set_entry_type(EntryType::Symlink);
                return self.append_link(header, name, &target);
            }
            FileType::Directory => {
                if let Ok(folder) = open_folder(entry.parent, entry.name) {
                    let mut attributes = attributes(folder);
                    attributes.retain(|(key, _)| self.marks_opaque || !key.ends_with(OPAQUE));
                    self.extend(attributes)?;
                }
                EntryType::Directory
            }
            FileType::Fifo => EntryType::Fifo,
            _ if entry.is_whiteout() => {
                header.set_device_major(0)?;
                header.set_device_minor(0)?;
                EntryType::Char
            }
            // A socket means nothing without its process.
            _ => return Ok(()),
        };
        header.set_entry_type(kind);
        self.builder.append_data(&mut header, name, io::empty())
    }

    /// As [`Packer::add`], but with deletions marked as an OCI layer marks them.
    pub fn add_for_oci(&mut self, entry: &Entry) -> io::Result<()> {
        let mark = if entry.is_whiteout() {
            entry.path.with_file_name([OCI_WHITEOUT.as_ref(), entry.name].join(OsStr::new("")))
        } else {
            self.marks_opaque = false;
            self.add(entry)?;
            if !open_folder(entry.parent, entry.name).is_ok_and(is_opaque) {
                return Ok(());
            }
            entry.path.join(OCI_OPAQUE)
        };
        let mut header = Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(0);
        self.builder.append_data(&mut header, mark.strip_prefix("/").unwrap_or(&mark), io::empty())
    }

    fn add_file(&mut self, entry: &Entry, name: &Path, mut header: Header) -> io::Result<()> {
        let identity = (entry.stat.st_dev, entry.stat.st_ino);
        if let Some(first) = self.first_names.get(&identity).cloned() {
            header.set_entry_type(EntryType::Link);
            return self.append_link(header, name, &first);
        }
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match rustix::fs::openat(entry.parent, entry.name, flags, Mode::empty()) {
            Ok(file) => File::from(file),
            Err(rustix::io::Errno::NOENT) => return Ok(()),
            Err(error) => {
                self.leave_out(entry.path, error);
                return Ok(());
            }
        };
        let size = entry.stat.st_size as u64;
        let rewrite = self.rewrite.clone().filter(|_| size <= MAX_TEXT_BYTES);
        let has_holes = rewrite.is_none() && (entry.stat.st_blocks as u64) * 512 < size;
        let extents = if has_holes { extents(&file, size) } else { vec![(0, size)] };
        let stored: u64 = extents.iter().map(|(_, length)| length).sum();
        if stored > self.max_bytes - self.bytes {
            let limit = self.max_bytes >> 20;
            self.leave_out(entry.path, format_args!("with it the files exceed {limit} MB"));
            return Ok(());
        }
        self.bytes += stored;
        let mut extensions = attributes(&file);
        if self.keep_times {
            // `make` and its kind compare times more finely than a tar header holds them.
            let time = format!("{}.{:09}", entry.stat.st_mtime, entry.stat.st_mtime_nsec);
            extensions.push((MTIME.into(), time.into()));
        }
        if has_holes {
            let map: Vec<_> = extents.iter().map(|(at, length)| format!("{at},{length}")).collect();
            extensions.push((SPARSE_SIZE.into(), size.to_string().into()));
            extensions.push(("GNU.sparse.numblocks".into(), map.len().to_string().into()));
            extensions.push((SPARSE_MAP.into(), map.join(",").into()));
        }
        self.extend(extensions)?;
        if entry.stat.st_nlink > 1 {
            self.first_names.insert(identity, name.to_owned());
        }
        header.set_entry_type(EntryType::Regular);
        let mut data = Extents { file, ahead: extents.into_iter().rev().collect() };
        if let Some(rewrite) = rewrite {
            let mut bytes = Vec::new();
            data.read_to_end(&mut bytes)?;
            let bytes = super::rewritten(bytes, &rewrite);
            header.set_size(bytes.len() as u64);
            return self.builder.append_data(&mut header, name, &bytes[..]);
        }
        header.set_size(stored);
        let data = BufReader::with_capacity(stored.min(BUFFER_BYTES) as usize, data);
        self.builder.append_data(&mut header, name, data)
    }

    /// The target goes in an extension, which keeps it byte for byte.
    fn append_link(&mut self, mut header: Header, name: &Path, target: &Path) -> io::Result<()> {
        let target = target.as_os_str().as_encoded_bytes();
        if header.set_link_name_literal(target).is_err() {
            let mut long = Header::new_gnu();
            long.set_entry_type(EntryType::GNULongLink);
            long.set_size(target.len() as u64 + 1);
            self.builder.append_data(&mut long, "@LongLink", target.chain(&[0][..]))?;
        }
        self.builder.append_data(&mut header, name, io::empty())
    }

    fn extend(&mut self, extensions: Extensions) -> io::Result<()> {
        self.builder.append_pax_extensions(extensions.iter().map(|(key, value)| (&**key, &**value)))
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.builder.finish()
    }
}

pub fn is_opaque(folder: impl AsFd) -> bool {
    let mut value = [0];
    rustix::fs::fgetxattr(folder, OPAQUE, &mut value[..]).is_ok() && value == *b"y"
}

/// Values are percent-escaped where they hold a line break, which tar readers take for an end.
fn attributes(file: impl AsFd) -> Extensions {
    let mut names = [0; 4096];
    let length = rustix::fs::flistxattr(&file, &mut names[..]).unwrap_or(0);
    let is_kept = |name: &&str| match name.strip_prefix("user.") {
        Some(rest) => {
            (*name == OPAQUE || !rest.starts_with("overlay.")) && !rest.contains(['=', '\n'])
        }
        None => *name == "security.capability" || name.starts_with("system.posix_acl_"),
    };
    let names = names[..length].split(|byte| *byte == 0).filter_map(|it| str::from_utf8(it).ok());
    let read = |name: &str| {
        let mut value = vec![0; 1 << 16];
        let length = rustix::fs::fgetxattr(&file, name, &mut value[..]).ok()?;
        let escaped = percent_encoding::percent_encode(&value[..length], ESCAPED).to_string();
        Some(match value[..length].contains(&b'\n') {
            true => (format!("{ESCAPED_XATTR}{name}"), escaped.into_bytes()),
            false => (format!("{XATTR}{name}"), value[..length].to_vec()),
        })
    };
    names.filter(is_kept).filter_map(read).collect()
}

pub(super) const ESCAPED_XATTR: &str = "TRIALRUN.xattr.";
const ESCAPED: &percent_encoding::AsciiSet = percent_encoding::NON_ALPHANUMERIC;

/// The parts of a file that hold data, as offsets and lengths. The last one ends at `size`.
fn extents(file: &File, size: u64) -> Vec<(u64, u64)> {
    let (mut extents, mut at) = (Vec::new(), 0);
    while let Some(start) = rustix::fs::seek(file, SeekFrom::Data(at)).ok().filter(|it| *it < size)
    {
        at = match rustix::fs::seek(file, SeekFrom::Hole(start)) {
            Ok(hole) if extents.len() < MAX_EXTENTS => hole.clamp(start + 1, size),
            _ => size,
        };
        extents.push((start, at - start));
    }
    extents.push((size, 0));
    extents
}

/// Gives exactly the bytes promised, whatever happens to the file meanwhile.
struct Extents {
    file: File,
    ahead: Vec<(u64, u64)>,
}

impl Read for Extents {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ahead.pop_if(|(_, left)| *left == 0).is_some() {}
        let Some((at, left)) = self.ahead.last_mut() else { return Ok(0) };
        let wanted = buffer.len().min(usize::try_from(*left).unwrap_or(usize::MAX));
        let mut count = self.file.read_at(&mut buffer[..wanted], *at).unwrap_or(0);
        if count == 0 {
            buffer[..wanted].fill(0);
            count = wanted;
        }
        *at += count as u64;
        *left -= count as u64;
        Ok(count)
    }
}

/// The changes that a captured diff holds.
pub fn list_changes(diff: impl Read) -> Result<Vec<Change>> {
    let placed = place_each(tar::Archive::new(diff).entries())?;
    Ok(placed.into_iter().map(|it| it.0).collect())
}

/// The same, without reading any file. A plain one comes with where its bytes are in the diff.
pub fn place_changes(diff: impl Read + Seek) -> Result<Vec<(Change, Option<u64>)>> {
    place_each(tar::Archive::new(diff).entries_with_seek())
}

fn place_each(entries: io::Result<tar::Entries<impl Read>>) -> Result<Vec<(Change, Option<u64>)>> {
    let read = |entry: io::Result<tar::Entry<_>>| {
        let mut entry = entry?;
        let (mut size, mut fresh) = (entry.size(), false);
        let mut is_plain = entry.header().entry_type() == EntryType::Regular;
        for extension in entry.pax_extensions()?.into_iter().flatten().flatten() {
            let key = extension.key().unwrap_or_default();
            fresh |= key.strip_prefix(XATTR) == Some(OPAQUE);
            is_plain &= key != SPARSE_MAP && key != SPARSE_SIZE;
            if key == SPARSE_SIZE {
                size = extension.value().ok().and_then(|it| it.parse().ok()).unwrap_or(size);
            }
        }
        let kind = match entry.header().entry_type() {
            EntryType::Directory => ChangeKind::Folder { fresh },
            EntryType::Symlink => {
                let target = entry.link_name()?.unwrap_or_default().into_owned();
                ChangeKind::Link { target, reaches_judge: false }
            }
            EntryType::Char => ChangeKind::Deleted,
            EntryType::Fifo => ChangeKind::Special,
            _ => ChangeKind::File { size },
        };
        let change = Change { path: Path::new("/").join(entry.path()?), kind };
        Ok((change, is_plain.then(|| entry.raw_file_position())))
    };
    let changes: io::Result<_> = entries.and_then(|entries| entries.map(read).collect());
    changes.context("cannot read the diff")
}
