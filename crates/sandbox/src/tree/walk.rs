use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, FileType, Stat};
use rustix::io::Errno;

use super::open_folder;

/// No program can name a path longer than this.
const MAX_PATH: usize = 4000;
const MAX_DEPTH: usize = 256;

pub struct Entry<'a> {
    pub parent: BorrowedFd<'a>,
    pub name: &'a OsStr,
    pub path: &'a Path,
    pub stat: Stat,
}

impl Entry<'_> {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }

    /// An overlay's mark for a deleted path.
    pub fn is_whiteout(&self) -> bool {
        self.kind() == FileType::CharacterDevice && self.stat.st_rdev == 0
    }

    pub fn link_target(&self) -> io::Result<PathBuf> {
        let target = rustix::fs::readlinkat(self.parent, self.name, Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }
}

/// The names in a folder, sorted.
pub fn names(folder: impl AsFd) -> io::Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        if name != b"." && name != b".." {
            names.push(OsStr::from_bytes(name).to_owned());
        }
    }
    names.sort_unstable();
    Ok(names)
}

/// Visits all under `folder`, whose path is `at`, parents first. `visit` says whether to go into a
/// folder. Returns the paths that could not be read, with the reason; only `visit` can fail.
pub fn walk(
    folder: BorrowedFd,
    at: &Path,
    visit: &mut dyn FnMut(&Entry) -> io::Result<bool>,
) -> io::Result<Vec<(PathBuf, io::Error)>> {
    let mut unread = Vec::new();
    descend(folder, at, visit, &mut unread)?;
    unread.retain(|(_, error)| error.raw_os_error() != Some(Errno::NOENT.raw_os_error()));
    Ok(unread)
}

fn descend(
    parent: BorrowedFd,
    at: &Path,
    visit: &mut dyn FnMut(&Entry) -> io::Result<bool>,
    unread: &mut Vec<(PathBuf, io::Error)>,
) -> io::Result<()> {
    let too_deep = at.as_os_str().len() > MAX_PATH || at.components().count() > MAX_DEPTH;
    let listed =
        if too_deep { Err(io::Error::other("it is nested too deep")) } else { names(parent) };
    let names = listed.unwrap_or_else(|error| {
        unread.push((at.to_owned(), error));
        Vec::new()
    });
    for name in &names {
        let path = at.join(name);
        let entry = match rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Entry { parent, name, path: &path, stat },
            Err(error) => {
                unread.push((path, error.into()));
                continue;
            }
        };
        if visit(&entry)? && entry.kind() == FileType::Directory {
            match open_folder(parent, name) {
                Ok(folder) => descend(folder.as_fd(), &path, visit, unread)?,
                Err(error) => unread.push((path, error)),
            }
        }
    }
    Ok(())
}
