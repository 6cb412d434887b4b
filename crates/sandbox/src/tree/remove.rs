use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{AtFlags, Mode, chmodat, fchmod, renameat, unlinkat};
use rustix::io::Errno;

use super::{names, open_folder};

/// Deeper folders are moved to the top, so that no nesting exhausts the stack or descriptors.
const MAX_DEPTH: usize = 64;

/// Deletes whatever is at `name`, if anything is.
pub fn remove(parent: BorrowedFd, name: &OsStr) -> io::Result<()> {
    match unlink(parent, name) {
        Ok(()) | Err(Errno::NOENT) => return Ok(()),
        Err(Errno::ISDIR) => {}
        Err(error) => return Err(error.into()),
    }
    let top = enter(parent, name)?;
    let mut lifted = 0;
    loop {
        let before = lifted;
        empty(top.as_fd(), top.as_fd(), 0, &mut lifted)?;
        if lifted == before {
            return Ok(unlinkat(parent, name, AtFlags::REMOVEDIR)?);
        }
    }
}

/// Fails with `ISDIR` for a folder on any system. Unlike root, an owner must first give itself leave.
fn unlink(folder: BorrowedFd, name: &OsStr) -> rustix::io::Result<()> {
    let unlinked = match unlinkat(folder, name, AtFlags::empty()) {
        Err(Errno::ACCESS) if fchmod(folder, Mode::RWXU).is_ok() => {
            unlinkat(folder, name, AtFlags::empty())
        }
        unlinked => unlinked,
    };
    let means_folder = unlinked == Err(Errno::PERM) && !cfg!(target_os = "linux");
    if means_folder { Err(Errno::ISDIR) } else { unlinked }
}

fn enter(parent: BorrowedFd, name: &OsStr) -> io::Result<OwnedFd> {
    // Linux lacks the flag, but there only an unconfined tree can be closed to us.
    let flags =
        if cfg!(target_os = "linux") { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW };
    match open_folder(parent, name) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            chmodat(parent, name, Mode::RWXU, flags).map_err(|_| error)?;
            open_folder(parent, name)
        }
        opened => opened,
    }
}

fn empty(folder: BorrowedFd, top: BorrowedFd, depth: usize, lifted: &mut u64) -> io::Result<()> {
    for name in names(folder)? {
        match unlink(folder, &name) {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(Errno::ISDIR) if depth == MAX_DEPTH => loop {
                *lifted += 1;
                match renameat(folder, &name, top, format!("lifted-{lifted}")) {
                    Err(Errno::NOTEMPTY | Errno::EXIST | Errno::NOTDIR) => {}
                    moved => break moved?,
                }
            },
            Err(Errno::ISDIR) => {
                empty(enter(folder, &name)?.as_fd(), top, depth + 1, lifted)?;
                unlinkat(folder, &name, AtFlags::REMOVEDIR)?;
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removes_any_depth_without_following_links() {
        let place = tempfile::tempdir().unwrap();
        std::fs::write(place.path().join("kept"), "x").unwrap();
        let parent = open_folder(rustix::fs::CWD, place.path()).unwrap();
        let mut at = parent.try_clone().unwrap();
        for _ in 0..3000 {
            rustix::fs::mkdirat(&at, "deep", 0o700.into()).unwrap();
            at = open_folder(&at, "deep").unwrap();
        }
        rustix::fs::symlinkat(place.path(), &at, "out").unwrap();
        remove(parent.as_fd(), "deep".as_ref()).unwrap();
        assert_eq!(names(&parent).unwrap(), ["kept"]);
    }
}
