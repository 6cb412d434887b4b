//! The mounts of one `RUN` step.

use std::fs;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, OFlags};
use rustix::mount::{self, UnmountFlags};
use trialrun_core::CONTENT;

use super::super::step::{Access, Backing, Mount};
use super::super::wire::Channel;
use super::root::{mount_memory, staged};
use super::{Doing, layer_folder, sys};
use crate::tree::{self, Unpacking};

/// What was added to the sandbox's files only to be mounted on, parents first.
pub struct MountPoints(Vec<PathBuf>);

/// Mounts each on the staged root. One that lies inside another must come after it.
pub fn attach(channel: &Channel, mounts: &[Mount], scratch: &str) -> io::Result<MountPoints> {
    let (mut made, mut mounted) = (Vec::new(), Vec::<(PathBuf, PathBuf)>::new());
    for (number, wanted) in mounts.iter().enumerate() {
        let at = tree::resolve(wanted.at.as_ref(), &mut |step| fs::read_link(staged(step)).ok());
        let own = PathBuf::from(format!("{scratch}/mount-{number}"));
        let mut mount = || {
            let source = prepare(channel, &wanted.backing, &own)?;
            // An outer mount may be read-only by now, but the folder behind it is not.
            match mounted.iter().rfind(|(outer, _)| at.starts_with(outer)) {
                Some((outer, behind)) => {
                    make_point(behind, at.strip_prefix(outer).unwrap_or(&at), source.is_dir())?;
                }
                None => made.extend(make_point(&staged("/"), &at, source.is_dir())?),
            }
            if staged(&at).is_symlink() {
                return Err(rustix::io::Errno::LOOP.into());
            }
            mount::mount_bind(&source, staged(&at))?;
            if wanted.read_only {
                sys::make_read_only(staged(&at))?;
            }
            if let Backing::Secret | Backing::Memory(_) = wanted.backing {
                mount::unmount(&own, UnmountFlags::DETACH)?;
                return Ok(staged(&at));
            }
            io::Result::Ok(source)
        };
        let behind = mount().doing(format_args!("mount {}", wanted.at.display()))?;
        mounted.push((at, behind));
    }
    Ok(MountPoints(made))
}

/// The file or folder to mount.
fn prepare(channel: &Channel, backing: &Backing, own: &Path) -> io::Result<PathBuf> {
    fs::create_dir(own)?;
    match *backing {
        Backing::Memory(bytes) => {
            mount_memory(own, &format!("mode=1777,size={bytes}"))?;
            return Ok(own.to_owned());
        }
        Backing::Cache(key, Access { owner: (uid, gid), mode }) => {
            chown(own, Some(uid), Some(gid))?;
            fs::set_permissions(own, fs::Permissions::from_mode(mode))?;
            let (folder, once) = (layer_folder(key), rustix::fs::RenameFlags::NOREPLACE);
            return match rustix::fs::renameat_with(CWD, own, CWD, &folder, once) {
                Ok(()) | Err(rustix::io::Errno::EXIST) => Ok(folder.into()),
                Err(error) => Err(error.into()),
            };
        }
        Backing::Secret => mount_memory(own, "mode=700")?,
        Backing::Files => {}
    }
    let folder = tree::open_folder(CWD, own)?;
    channel.receive_stream(|tar| tree::unpack(folder.as_fd(), tar, &Unpacking::default()))?;
    match own.join(CONTENT) {
        content if content.is_symlink() => Err(rustix::io::Errno::LOOP.into()),
        content => Ok(content),
    }
}

/// Gives the paths that it had to make.
fn make_point(top: &Path, at: &Path, is_folder: bool) -> io::Result<Vec<PathBuf>> {
    let top = tree::open_folder(CWD, top)?;
    let is_missing = |it: &&Path| tree::open_in(&top, it, OFlags::PATH).is_err();
    let mut missing: Vec<_> = at.ancestors().take_while(is_missing).map(PathBuf::from).collect();
    missing.reverse();
    if let (Some(parent), Some(name), false) = (at.parent(), at.file_name(), missing.is_empty()) {
        let parent = tree::make_folders(top.as_fd(), parent)?;
        if is_folder {
            rustix::fs::mkdirat(parent, name, 0o755.into())?;
        } else {
            let flags = OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            rustix::fs::openat(parent, name, flags, 0o644.into())?;
        }
    }
    Ok(missing)
}

impl MountPoints {
    /// Takes them out of the changes. A folder that the step has put something in stays.
    pub fn remove(&self, upper: &OwnedFd) {
        for (parent, name) in self.0.iter().rev().filter_map(|it| it.parent().zip(it.file_name())) {
            let Ok(parent) = tree::open_in(upper, parent, OFlags::DIRECTORY) else { continue };
            let is_empty_file = rustix::fs::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW)
                .is_ok_and(|it| it.st_size == 0 && it.st_mode & libc::S_IFMT == libc::S_IFREG);
            let how = if is_empty_file { AtFlags::empty() } else { AtFlags::REMOVEDIR };
            let _ = rustix::fs::unlinkat(parent, name, how);
        }
    }
}
