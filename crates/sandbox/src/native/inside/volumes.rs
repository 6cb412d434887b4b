//! Folders that several sandboxes have in common. Each lies among the files of the first.

use std::io::{self, BufReader, BufWriter, Seek};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Gid, Mode, OFlags, Uid};
use rustix::mount::{self, MountFlags, MoveMountFlags, OpenTreeFlags};

use super::super::wire::Volume;
use crate::tree::{self, Packer, Unpacking};

/// A mount of the folder, not yet attached anywhere.
pub fn share(root: &OwnedFd, path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let folder = tree::open_in(root, path, OFlags::DIRECTORY)?;
    Ok(mount::open_tree(folder, "", flags | OpenTreeFlags::AT_EMPTY_PATH)?)
}

pub fn attach(
    root: &OwnedFd,
    Volume { at, home, read_only, fills }: &Volume,
    shared: Option<OwnedFd>,
    scratch: &str,
) -> io::Result<()> {
    let covered = tree::open_in(root, at.as_ref(), OFlags::DIRECTORY).ok().filter(|_| *fills);
    let place = tree::make_folders(root.as_fd(), at.as_ref())?;
    let volume = shared.map_or_else(|| share(root, home.as_ref()), Ok)?;
    let by_descriptor =
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(&volume, "", place, "", by_descriptor)?;
    let mounted = format!("/proc/self/fd/{}", volume.as_raw_fd());
    // It is read-only so far if the sandbox that shared it has it so.
    mount::mount_remount(&mounted, MountFlags::BIND, "")?;
    if let Some(covered) = covered {
        fill(&tree::open_folder(&volume, ".")?, &covered, scratch)?;
    }
    let mut flags = MountFlags::BIND;
    flags.set(MountFlags::RDONLY, *read_only);
    Ok(mount::mount_remount(mounted, flags, "")?)
}

/// As Docker does for each container in turn, as long as the volume is empty.
fn fill(volume: &OwnedFd, from: &OwnedFd, scratch: &str) -> io::Result<()> {
    if !tree::names(volume)?.is_empty() {
        return Ok(());
    }
    let mut tar = BufWriter::new(std::fs::File::from(rustix::fs::open(
        scratch,
        OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC,
        Mode::RUSR,
    )?));
    let mut packer = Packer::new(&mut tar, u64::MAX, true);
    tree::walk(from.as_fd(), "/".as_ref(), &mut |entry| packer.add(entry).map(|()| true))?;
    packer.finish()?;
    drop(packer);
    let mut tar = tar.into_inner()?;
    tar.rewind()?;
    tree::unpack(volume.as_fd(), BufReader::new(tar), &Unpacking::default())?;
    let stat = rustix::fs::fstat(from)?;
    rustix::fs::fchown(volume, Some(Uid::from_raw(stat.st_uid)), Some(Gid::from_raw(stat.st_gid)))?;
    Ok(rustix::fs::fchmod(volume, Mode::from_raw_mode(stat.st_mode))?)
}
