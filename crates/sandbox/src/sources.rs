//! What `COPY` names among a tree's files, and those files under their new names.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use rustix::fs::{self, AtFlags, FileType, OFlags, RawMode};
use serde::{Deserialize, Serialize};

use crate::tree::{self, Entry, Packer};

#[derive(Clone, Serialize, Deserialize)]
pub struct Match {
    pub named: OsString,
    /// Where the name leads.
    pub real: OsString,
    pub is_folder: bool,
    /// Its group, if it has the set-group-id bit.
    pub lent_group: Option<u32>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Packing {
    pub items: Vec<Item>,
    pub owner: Option<(u32, u32)>,
    pub mode: Option<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Item {
    pub real: OsString,
    pub target: OsString,
    /// Without this, a folder stands for its contents alone.
    pub itself: bool,
}

/// Looks at `path` itself, even if it is a link.
fn with_entry<T>(root: &OwnedFd, path: &Path, look: impl FnOnce(&Entry) -> T) -> io::Result<T> {
    let parent = tree::open_in(root, path.parent().unwrap_or(path), OFlags::DIRECTORY)?;
    let name = path.file_name().unwrap_or(".".as_ref());
    let stat = fs::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(look(&Entry { parent: parent.as_fd(), name, path, stat }))
}

/// Only a pattern with wildcards may match nothing. A link that is named is followed, as far as
/// the top of the files and no further.
pub fn find(root: &OwnedFd, pattern: &str) -> io::Result<Vec<Match>> {
    let mut paths = vec![PathBuf::from("/")];
    for part in tree::resolve(pattern.as_ref(), &mut |_| None).iter().skip(1) {
        let part = part.to_string_lossy();
        if !part.contains(['*', '?', '[']) {
            paths.iter_mut().for_each(|path| path.push(&*part));
            continue;
        }
        // Docker knows no alternatives.
        let glob = GlobBuilder::new(&part.replace('{', "[{]").replace('}', "[}]")).build();
        let glob = glob.map_err(io::Error::other)?.compile_matcher();
        let within = |folder: &PathBuf| {
            let names = tree::open_in(root, folder, OFlags::DIRECTORY).and_then(tree::names);
            let names = names.unwrap_or_default().into_iter().filter(|it| glob.is_match(it));
            names.map(|name| folder.join(name)).collect::<Vec<_>>()
        };
        paths = paths.iter().flat_map(within).collect();
    }
    let follow = |named: PathBuf| {
        let mut link_at = |step: &Path| with_entry(root, step, |it| it.link_target().ok()).ok()?;
        let real = tree::resolve(&named, &mut link_at);
        let (kind, stat) = with_entry(root, &real, |it| (it.kind(), it.stat)).ok()?;
        let lent_group = (stat.st_mode & 0o2000 != 0).then_some(stat.st_gid);
        let is_folder = kind == FileType::Directory;
        Some(Match { named: named.into(), real: real.into(), is_folder, lent_group })
    };
    let found: Vec<_> = paths.into_iter().filter_map(follow).collect();
    if found.is_empty() && !pattern.contains(['*', '?', '[']) {
        return Err(io::Error::other(format!("this step finds no `{pattern}`")));
    }
    Ok(found)
}

/// Every sandbox has its own of these, so nothing can be put there.
pub fn is_kernels(path: &Path) -> bool {
    ["/dev", "/proc", "/sys"].iter().any(|it| path.starts_with(it))
}

pub fn pack(root: &OwnedFd, packing: &Packing, mut packer: Packer<impl Write>) -> io::Result<()> {
    let mut add = |entry: &Entry, path: &Path| {
        if is_kernels(path) {
            return Ok(());
        }
        let mut stat = entry.stat;
        (stat.st_uid, stat.st_gid) = packing.owner.unwrap_or((stat.st_uid, stat.st_gid));
        if let Some(mode) = packing.mode.filter(|_| entry.kind() != FileType::Symlink) {
            stat.st_mode = stat.st_mode & !0o7777 | mode as RawMode;
        }
        packer.add(&Entry { path, stat, ..*entry })
    };
    for Item { real, target, itself } in &packing.items {
        let (real, target) = (Path::new(real), Path::new(target));
        if *itself {
            with_entry(root, real, |entry| add(entry, target))??;
        }
        if with_entry(root, real, |it| it.kind() == FileType::Directory)? {
            let folder = tree::open_in(root, real, OFlags::DIRECTORY)?;
            let unread =
                tree::walk(folder.as_fd(), target, &mut |it| add(it, it.path).map(|()| true))?;
            if let Some((path, why)) = unread.first() {
                return Err(io::Error::other(format!("cannot copy to {}: {why}", path.display())));
            }
        }
    }
    packer.finish()?;
    packer.incomplete.take().map_or(Ok(()), |why| Err(io::Error::other(why)))
}
