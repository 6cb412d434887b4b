//! Folders that several sandboxes have in common. Each lies among the files of the first.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::OFlags;
use rustix::mount::{self, MountFlags, MoveMountFlags, OpenTreeFlags};

use crate::tree;

/// A mount of the folder, not yet attached anywhere.
pub fn share(root: &OwnedFd, path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let folder = tree::open_in(root, path, OFlags::DIRECTORY)?;
    Ok(mount::open_tree(folder, "", flags | OpenTreeFlags::AT_EMPTY_PATH)?)
}

pub fn attach(
    root: &OwnedFd,
    at: &Path,
    shared: Option<OwnedFd>,
    read_only: bool,
) -> io::Result<()> {
    let place = tree::make_folders(root.as_fd(), at)?;
    let volume = shared.map_or_else(|| share(root, at), Ok)?;
    let by_descriptor =
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    mount::move_mount(&volume, "", place, "", by_descriptor)?;
    let mut flags = MountFlags::BIND;
    flags.set(MountFlags::RDONLY, read_only);
    Ok(mount::mount_remount(format!("/proc/self/fd/{}", volume.as_raw_fd()), flags, "")?)
}
