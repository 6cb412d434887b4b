//! Tar archives to trees.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{
    self, AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::Errno;
use tar::EntryType;

use super::pack::{ESCAPED_XATTR, MTIME, SPARSE_MAP, SPARSE_SIZE, XATTR};
use super::{
    BUFFER_BYTES, MAX_TEXT_BYTES, OCI_OPAQUE, OCI_WHITEOUT, OPAQUE, Rewrite, open_folder, open_in,
    remove, rewritten,
};

#[derive(Default)]
pub struct Unpacking<'a> {
    /// Absolute paths to leave out, with all under them.
    pub skip: &'a [PathBuf],
    /// The archive is an overlay's layer, so whiteouts and opaque folders are made.
    pub layer: bool,
    /// The archive is an OCI layer, whose marks become whiteouts and opaque folders.
    pub oci: bool,
    /// There is no overlay then, so an opaque folder is emptied.
    pub rewrite: Option<Rewrite>,
}

/// Unpacks over whatever `root` holds. Links are followed as if `root` were `/`.
pub fn unpack(root: BorrowedFd, tar: impl Read, how: &Unpacking) -> io::Result<()> {
    let skip: std::collections::HashSet<&Path> = how.skip.iter().map(PathBuf::as_path).collect();
    let is_skipped = |path: &Path| path.ancestors().any(|it| skip.contains(it));
    let mut folder_times = Vec::new();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = inside(&entry.path()?)?;
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { continue };
        let lost_its_data = entry.header().entry_type() == EntryType::Link
            && is_skipped(&inside(&entry.link_name()?.unwrap_or_default())?);
        if is_skipped(&path) || lost_its_data {
            continue;
        }
        let mut place = || {
            let mut traits = Traits::of(&mut entry)?;
            let parent = make_folders(root, parent)?;
            if let Some(deleted) =
                name.as_bytes().strip_prefix(OCI_WHITEOUT.as_bytes()).filter(|_| how.oci)
            {
                return mark(parent.as_fd(), OsStr::from_bytes(deleted), name == OCI_OPAQUE);
            }
            if entry.header().entry_type() == EntryType::Directory {
                if how.rewrite.is_some() {
                    traits.mode |= Mode::RWXU;
                    if traits.attributes.iter().any(|it| it.0 == OPAQUE) {
                        remove(parent.as_fd(), name)?;
                    }
                }
                traits.apply(&place_folder(root, &path, parent.as_fd(), name, how)?, how)?;
                folder_times.extend(traits.times.map(|times| (path.clone(), times)));
                return Ok(());
            }
            place_leaf(root, parent.as_fd(), name, &mut entry, &traits, how)
        };
        place().map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
    }
    for (path, times) in folder_times {
        if let Ok(folder) = open_in(root, &path, OFlags::DIRECTORY) {
            fs::futimens(folder, &times)?;
        }
    }
    Ok(())
}

/// Opens a folder, making it and its parents if need be.
pub fn make_folders(root: BorrowedFd, path: &Path) -> io::Result<OwnedFd> {
    match (open_in(root, path, OFlags::DIRECTORY), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == io::ErrorKind::NotFound => {
            let parent = make_folders(root, parent)?;
            fs::mkdirat(&parent, name, 0o755.into())?;
            open_folder(parent, name)
        }
        (opened, _) => opened,
    }
}

/// A deletion is about the layers below, so what this layer has under that name stays.
fn mark(folder: BorrowedFd, deleted: &OsStr, is_opaque: bool) -> io::Result<()> {
    let hide_lower =
        |folder: BorrowedFd| Ok(fs::fsetxattr(folder, OPAQUE, b"y", XattrFlags::empty())?);
    if is_opaque {
        return hide_lower(folder);
    }
    match make_node(folder, deleted, FileType::CharacterDevice, Mode::empty()) {
        Err(Errno::EXIST) if deleted == "." || deleted == ".." => Ok(()),
        Err(Errno::EXIST) => {
            open_folder(folder, deleted).map_or(Ok(()), |it| hide_lower(it.as_fd()))
        }
        made => Ok(made?),
    }
}

#[cfg(target_os = "linux")]
fn make_node(at: BorrowedFd, name: &OsStr, kind: FileType, mode: Mode) -> rustix::io::Result<()> {
    fs::mknodat(at, name, kind, mode, 0)
}

/// macOS has no way to make one by descriptor that all its versions share.
#[cfg(not(target_os = "linux"))]
fn make_node(_: BorrowedFd, _: &OsStr, _: FileType, _: Mode) -> rustix::io::Result<()> {
    Err(Errno::NOTSUP)
}

fn inside(name: &Path) -> io::Result<PathBuf> {
    if name.components().any(|part| part == Component::ParentDir) {
        return Err(io::Error::other(format!("{} leads out of the archive", name.display())));
    }
    Ok(Path::new("/").join(name).components().collect())
}

fn place_folder(
    root: BorrowedFd,
    path: &Path,
    parent: BorrowedFd,
    name: &OsStr,
    how: &Unpacking,
) -> io::Result<OwnedFd> {
    open_in(root, path, OFlags::DIRECTORY).or_else(|error| {
        remove(parent, name)?;
        fs::mkdirat(parent, name, 0o755.into())?;
        // What it replaces was a deletion, or a file; either hid the lower layers' folder.
        if how.oci && error.kind() != io::ErrorKind::NotFound {
            mark(parent, name, false)?;
        }
        open_folder(parent, name)
    })
}

fn place_leaf(
    root: BorrowedFd,
    parent: BorrowedFd,
    name: &OsStr,
    entry: &mut tar::Entry<impl Read>,
    traits: &Traits,
    how: &Unpacking,
) -> io::Result<()> {
    let header = entry.header();
    let is_whiteout =
        || matches!((header.device_major(), header.device_minor()), (Ok(Some(0)), Ok(Some(0))));
    let target = entry.link_name()?.unwrap_or_default().into_owned();
    remove(parent, name)?;
    match header.entry_type() {
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(fs::openat(parent, name, flags, 0o600.into())?);
            let may_be_text = entry.size() <= MAX_TEXT_BYTES && traits.size_with_holes.is_none();
            match how.rewrite.as_ref().filter(|_| may_be_text) {
                Some(rewrite) => {
                    let mut bytes = vec![0; entry.size() as usize];
                    entry.read_exact(&mut bytes)?;
                    file.write_all(&rewritten(bytes, rewrite))?;
                }
                None => traits.fill(&mut file, entry)?,
            }
            traits.apply(&file, how)?;
            return traits.times.iter().try_for_each(|times| Ok(fs::futimens(&file, times)?));
        }
        EntryType::Link => {
            let first = inside(&target)?;
            let folder = open_in(root, first.parent().unwrap_or(&first), OFlags::DIRECTORY)?;
            let first = first.file_name().unwrap_or_default();
            return Ok(fs::linkat(folder, first, parent, name, AtFlags::empty())?);
        }
        EntryType::Symlink => match &how.rewrite {
            Some(rewrite) => fs::symlinkat(rewrite(target.as_os_str().as_bytes()), parent, name)?,
            None => fs::symlinkat(&target, parent, name)?,
        },
        EntryType::Fifo => make_node(parent, name, FileType::Fifo, traits.mode)?,
        EntryType::Char if how.layer && is_whiteout() => {
            return Ok(make_node(parent, name, FileType::CharacterDevice, Mode::empty())?);
        }
        // Devices cannot be made here, and the sandbox brings its own.
        _ => return Ok(()),
    }
    if how.rewrite.is_none() {
        let (uid, gid) = (Some(traits.uid), Some(traits.gid));
        if_mapped(fs::chownat(parent, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW))?;
    }
    let stamp = |times| Ok(fs::utimensat(parent, name, times, AtFlags::SYMLINK_NOFOLLOW)?);
    traits.times.iter().try_for_each(stamp)
}

/// An owner outside the sandbox's range of ids becomes root.
fn if_mapped(changed: rustix::io::Result<()>) -> io::Result<()> {
    Ok(changed.or_else(|error| if error == Errno::INVAL { Ok(()) } else { Err(error) })?)
}

struct Traits {
    mode: Mode,
    uid: Uid,
    gid: Gid,
    /// Absent in archives made without times, whose files count as new.
    times: Option<Timestamps>,
    attributes: Vec<(String, Vec<u8>)>,
    size_with_holes: Option<u64>,
    extents: Vec<u64>,
}

impl Traits {
    fn of(entry: &mut tar::Entry<impl Read>) -> io::Result<Self> {
        let header = entry.header();
        let id = |id: io::Result<u64>| id.ok().and_then(|it| i32::try_from(it).ok()).unwrap_or(0);
        let mut time = Timespec { tv_sec: header.mtime().unwrap_or(0) as i64, tv_nsec: 0 };
        let mut traits = Self {
            mode: Mode::from_raw_mode((u64::from(header.mode()?) & 0o7777) as fs::RawMode),
            uid: Uid::from_raw(id(header.uid()) as u32),
            gid: Gid::from_raw(id(header.gid()) as u32),
            times: None,
            attributes: Vec::new(),
            size_with_holes: None,
            extents: Vec::new(),
        };
        for extension in entry.pax_extensions()?.into_iter().flatten().flatten() {
            let (key, value) = (extension.key().unwrap_or_default(), extension.value_bytes());
            let text = extension.value().unwrap_or_default();
            if let Some(name) = key.strip_prefix(XATTR) {
                traits.attributes.push((name.to_owned(), value.to_vec()));
            } else if let Some(name) = key.strip_prefix(ESCAPED_XATTR) {
                let value = percent_encoding::percent_decode(value).collect();
                traits.attributes.push((name.to_owned(), value));
            } else if key == SPARSE_SIZE {
                traits.size_with_holes = text.parse().ok();
            } else if key == SPARSE_MAP {
                traits.extents = text.split(',').filter_map(|it| it.parse().ok()).collect();
            } else if let (MTIME, Some((_, fraction))) = (key, text.split_once('.')) {
                time.tv_nsec = format!("{fraction:0<9.9}").parse::<u32>().unwrap_or(0).into();
            }
        }
        let times = Timestamps { last_access: time, last_modification: time };
        traits.times = (time.tv_sec != 0).then_some(times);
        Ok(traits)
    }

    fn fill(&self, file: &mut File, data: &mut tar::Entry<impl Read>) -> io::Result<()> {
        let Some(size) = self.size_with_holes else {
            let mut file = BufWriter::with_capacity(data.size().min(BUFFER_BYTES) as usize, file);
            let whole = io::copy(data, &mut file)? == data.size();
            file.flush()?;
            return if whole { Ok(()) } else { Err(io::Error::other("the archive is cut short")) };
        };
        for extent in self.extents.chunks_exact(2) {
            file.seek(SeekFrom::Start(extent[0]))?;
            io::copy(&mut data.take(extent[1]), file)?;
        }
        file.set_len(size)
    }

    /// The owner comes first, because changing it drops set-id bits and capabilities.
    fn apply(&self, file: &impl AsFd, how: &Unpacking) -> io::Result<()> {
        if how.rewrite.is_some() {
            return Ok(fs::fchmod(file, self.mode - Mode::SUID - Mode::SGID)?);
        }
        if_mapped(fs::fchown(file, Some(self.uid), Some(self.gid)))?;
        fs::fchmod(file, self.mode)?;
        for (name, value) in &self.attributes {
            if name == OPAQUE && how.layer {
                fs::fsetxattr(file, name, value, XattrFlags::empty())?;
            } else if !name.starts_with("user.overlay.") {
                // Not every filesystem takes every attribute, and Docker carries on as well.
                let _ = fs::fsetxattr(file, name, value, XattrFlags::empty());
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{FileExt, MetadataExt, symlink};

    use super::super::{Packer, walk};
    use super::*;

    fn folder(path: &Path) -> OwnedFd {
        open_folder(fs::CWD, path).unwrap()
    }

    #[test]
    fn holes_links_odd_names_and_times_survive_a_round_trip() {
        let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let sparse = File::create(from.path().join("sparse")).unwrap();
        sparse.write_all_at(b"data", 1 << 33).unwrap();
        sparse.set_len(1 << 34).unwrap();
        let odd: &OsStr = std::os::unix::ffi::OsStrExt::from_bytes(b"odd\n\xff");
        std::fs::write(from.path().join(odd), "a\r\nb").unwrap();
        std::fs::hard_link(from.path().join(odd), from.path().join("twin")).unwrap();
        let far = format!("{}.//x/", "long/".repeat(60));
        symlink(&far, from.path().join("link")).unwrap();

        let mut tar = Vec::new();
        let mut packer = Packer::new(&mut tar, 1 << 20, true);
        walk(folder(from.path()).as_fd(), "/".as_ref(), &mut |it| packer.add(it).map(|()| true))
            .unwrap();
        assert_eq!(packer.incomplete, None);
        drop(packer);
        unpack(folder(to.path()).as_fd(), &tar[..], &Unpacking::default()).unwrap();

        let copy = File::open(to.path().join("sparse")).unwrap();
        let mut data = [0; 4];
        copy.read_exact_at(&mut data, 1 << 33).unwrap();
        let (old, new) = (sparse.metadata().unwrap(), copy.metadata().unwrap());
        assert_eq!((&data, new.len(), new.mtime_nsec()), (b"data", 1 << 34, old.mtime_nsec()));
        assert!(new.blocks() < 1000);
        assert_eq!(std::fs::read(to.path().join(odd)).unwrap(), b"a\r\nb");
        assert_eq!(to.path().join("twin").metadata().unwrap().nlink(), 2);
        assert_eq!(std::fs::read_link(to.path().join("link")).unwrap().as_os_str(), &*far);
    }

    #[test]
    fn a_link_in_the_archive_leads_nowhere_outside() {
        let (outside, root) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let mut builder = tar::Builder::new(Vec::new());
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(0);
        header.set_entry_type(EntryType::Symlink);
        builder.append_link(&mut header, "door", outside.path()).unwrap();
        header.set_entry_type(EntryType::Regular);
        builder.append_data(&mut header, "door/file", io::empty()).unwrap();
        let tar = builder.into_inner().unwrap();
        assert!(unpack(folder(root.path()).as_fd(), &tar[..], &Unpacking::default()).is_err());
        assert!(!outside.path().join("file").exists());
    }
}
