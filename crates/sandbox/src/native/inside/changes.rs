//! What the sandbox's files have become: listing, capturing, exporting and reverting.

use std::fs;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, OFlags};
use trialrun_core::{Change, ChangeKind};

use super::SYSTEM_FOLDERS;
use super::root::Root;
use crate::tree::{self, Entry, Packer, Unpacking};
use crate::{Captured, Selection, TESTS, VERDICTS};

const MAX_CHANGES: usize = 1_000_000;

/// Lists the changes and writes them as a diff.
pub fn capture(root: &Root, out: &mut dyn Write, max_bytes: u64) -> io::Result<Captured> {
    let mut packer = Packer::new(out, max_bytes, true);
    let changes = list(root, &mut |entry| match is_unused_mount(entry) {
        true => Ok(false),
        false => packer.add(entry).map(|()| true),
    })?;
    if let Some(unread) = changes.iter().find(|it| it.kind == ChangeKind::Unread) {
        packer.leave_out(&unread.path, "it holds too many files, or is nested too deep");
    }
    packer.finish()?;
    Ok(Captured {
        changes,
        bytes: packer.bytes,
        incomplete: packer.incomplete.take(),
        survivors: 0,
    })
}

/// On the `host` image, each system folder is among the changes from the start.
fn is_unused_mount(entry: &Entry) -> bool {
    let is_empty = |folder| {
        rustix::fs::Dir::new(folder).is_ok_and(|names| names.take(3).count() == [".", ".."].len())
    };
    entry.path.strip_prefix("/").is_ok_and(|name| SYSTEM_FOLDERS.iter().any(|it| name == *it))
        && kind_of(entry) == ChangeKind::Folder { fresh: false }
        && tree::open_folder(entry.parent, entry.name).is_ok_and(is_empty)
}

/// The changes for which `wanted` holds.
pub fn list(
    root: &Root,
    wanted: &mut dyn FnMut(&Entry) -> io::Result<bool>,
) -> io::Result<Vec<Change>> {
    let mut changes = Vec::new();
    let mut too_many = false;
    let unread = tree::walk(root.upper.as_fd(), "/".as_ref(), &mut |entry| {
        too_many |= changes.len() == MAX_CHANGES;
        if !too_many && wanted(entry)? {
            changes.push(Change { path: entry.path.to_owned(), kind: kind_of(entry) });
        }
        Ok(!too_many)
    })?;
    let unread = unread.into_iter().map(|(path, _)| path).chain(too_many.then(|| "/".into()));
    changes.extend(unread.map(|path| Change { path, kind: ChangeKind::Unread }));
    Ok(changes)
}

fn kind_of(entry: &Entry) -> ChangeKind {
    match entry.kind() {
        FileType::RegularFile => ChangeKind::File { size: entry.stat.st_size as u64 },
        FileType::Directory => {
            let fresh = tree::open_folder(entry.parent, entry.name).is_ok_and(tree::is_opaque);
            ChangeKind::Folder { fresh }
        }
        FileType::Symlink => link(entry.path, entry.link_target().unwrap_or_default()),
        _ if entry.is_whiteout() => ChangeKind::Deleted,
        _ => ChangeKind::Special,
    }
}

/// What is at `path` now, as it would be at `destination`.
pub fn kind_at(path: &Path, destination: &Path) -> Option<ChangeKind> {
    let found = fs::symlink_metadata(path).ok()?;
    Some(match found.file_type() {
        it if it.is_file() => ChangeKind::File { size: found.len() },
        it if it.is_dir() => ChangeKind::Folder { fresh: true },
        it if it.is_symlink() => link(destination, fs::read_link(path).ok()?),
        _ => ChangeKind::Special,
    })
}

/// A link reaches the judge if it leads to the judge's folders or above them, or by way of a place
/// that differs between the two sides or that no diff records.
pub fn link(path: &Path, target: PathBuf) -> ChangeKind {
    let mut reaches_judge = false;
    let end = tree::resolve(&path.parent().unwrap_or(path).join(&target), &mut |step| {
        let unrecorded = [TESTS, VERDICTS, "/proc", "/dev/shm", "/dev/task"];
        reaches_judge |= unrecorded.iter().any(|it| step.starts_with(it));
        fs::read_link(step).ok().filter(|_| !reaches_judge)
    });
    reaches_judge |= Path::new(VERDICTS).starts_with(end);
    ChangeKind::Link { target, reaches_judge }
}

/// Writes the selected files, changed or not, after whiteouts for those that are gone. The inner
/// error says why some are missing.
pub fn export(
    root: &Root,
    files: &Selection,
    out: &mut dyn Write,
) -> io::Result<Result<(), String>> {
    let removed = removed(root)?.into_iter().map(|it| it.path);
    tree::export(root.folder.as_fd(), removed, files, Packer::new(out, files.max_bytes, true))
}

/// What the image has and the sandbox has lost, or has replaced by a new folder.
fn removed(root: &Root) -> io::Result<Vec<Change>> {
    list(root, &mut |entry| {
        Ok(entry.is_whiteout()
            || entry.kind() == FileType::Directory
                && kind_of(entry) == (ChangeKind::Folder { fresh: true })
                && root.lower.find(entry.path).is_some())
    })
    .map(|found| found.into_iter().filter(|it| it.kind != ChangeKind::Unread).collect())
}

pub fn revert(root: &Root, path: &Path) -> io::Result<()> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::Error::other("the root folder cannot be reverted"));
    };
    if let Ok(parent) = tree::open_in(&root.folder, parent, OFlags::DIRECTORY) {
        tree::remove(parent.as_fd(), name)?;
    }
    restore_from_image(root, path)
}

/// Copies what the image has at `path` into the sandbox.
pub fn restore_from_image(root: &Root, path: &Path) -> io::Result<()> {
    let mut original = Vec::new();
    root.lower.pack(path, &mut original)?;
    tree::unpack(root.folder.as_fd(), &original[..], &Unpacking::default())
}
