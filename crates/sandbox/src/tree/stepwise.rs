//! Opening a path within a tree one name at a time, where the kernel has no `openat2`.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags, openat, readlinkat};
use rustix::io::Errno;

use super::open_folder;
use super::resolve::MAX_LINKS;

/// The kernel follows no link and no `..`, so a rename meanwhile cannot lead outside.
pub fn open(root: BorrowedFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut ahead, mut entered, mut links) = (parts(path), Vec::<OwnedFd>::new(), 0);
    loop {
        let at = entered.last().map_or(root, AsFd::as_fd);
        let open = |name: &OsStr| openat(at, name, flags | OFlags::NOFOLLOW, Mode::empty());
        let Some(name) = ahead.pop() else { return Ok(open(".".as_ref())?) };
        let follows = !ahead.is_empty() || !flags.contains(OFlags::NOFOLLOW);
        match name.as_bytes() {
            b"/" => entered.clear(),
            b".." => drop(entered.pop()),
            b"." => {}
            _ => match readlinkat(at, &name, Vec::new()).ok().filter(|_| follows) {
                Some(_) if links == MAX_LINKS => return Err(Errno::LOOP.into()),
                Some(target) => {
                    links += 1;
                    ahead.extend(parts(OsStr::from_bytes(target.as_bytes()).as_ref()));
                }
                None if ahead.is_empty() => return Ok(open(&name)?),
                None => entered.push(open_folder(at, &name)?),
            },
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn opens_what_the_kernel_would() {
        let place = tempfile::tempdir().unwrap();
        let at = |name| place.path().join(name);
        std::fs::create_dir_all(at("root/a/b")).unwrap();
        std::fs::write(at("outside"), "").unwrap();
        std::fs::write(at("root/a/b/file"), "").unwrap();
        symlink("/a/b", at("root/absolute")).unwrap();
        symlink("../../../outside", at("root/a/up")).unwrap();
        symlink(at("outside"), at("root/out")).unwrap();
        symlink("loop", at("root/loop")).unwrap();
        let root = open_folder(rustix::fs::CWD, at("root")).unwrap();
        let found = |opened: io::Result<OwnedFd>| {
            opened.map(|it| rustix::fs::fstat(it).unwrap().st_ino).map_err(|it| it.raw_os_error())
        };
        let paths = "/ . absolute /absolute/file absolute/../b/file a/up out loop ../outside \
                     /../a a/b/file/x a/none/x";
        for path in paths.split(' ').map(Path::new) {
            for flags in [OFlags::RDONLY, OFlags::DIRECTORY, OFlags::NOFOLLOW] {
                let kernel = found(super::super::open_in(&root, path, flags));
                assert_eq!(found(open(root.as_fd(), path, flags)), kernel, "{path:?} {flags:?}");
            }
        }
    }
}
