//! The files that `COPY`, `ADD` and a bind mount read: those of an image, or of a build context.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use rustix::fs::{self, AtFlags, CWD, FileType, OFlags};
use trialrun_core::{Digest, Hasher};

use super::super::step::{Item, Match, Packing, Question};
use super::super::wire::{Channel, Layout};
use super::root::{mount_image, staged};
use super::zygote::answer;
use crate::tree::{self, Entry, Packer, Unpacking};

/// Answers questions until the harness hangs up. With no image, a stream brings the files.
pub fn serve(channel: &Channel, image: Option<Layout>, scratch: &str) -> io::Result<()> {
    let opened = open(channel, image, scratch);
    answer(channel, opened.as_ref().map(drop))?;
    let root = opened?;
    loop {
        match channel.receive()? {
            Question::Find(pattern) => answer(channel, find(&root, &pattern)),
            Question::Digest(packing) => {
                let mut hasher = Hasher::new();
                let packed = pack(&root, &packing, Packer::new(&mut hasher, u64::MAX, false));
                answer(channel, packed.map(|()| Digest::from(&hasher)))
            }
            Question::Pack(packing) => answer(
                channel,
                channel.send_stream(|out| pack(&root, &packing, Packer::new(out, u64::MAX, true))),
            ),
        }?;
    }
}

fn open(channel: &Channel, image: Option<Layout>, scratch: &str) -> io::Result<OwnedFd> {
    let upper = format!("{scratch}/upper");
    std::fs::create_dir_all(&upper)?;
    let files = tree::open_folder(CWD, upper)?;
    match image {
        Some(image) if image.layers.is_empty() => {}
        Some(image) => {
            mount_image(&image, scratch)?;
            return tree::open_folder(CWD, staged("/"));
        }
        None => {
            channel.receive_stream(|tar| tree::unpack(files.as_fd(), tar, &Unpacking::default()))?
        }
    }
    Ok(files)
}

/// Looks at `path` itself, even if it is a link.
fn with_entry<T>(root: &OwnedFd, path: &Path, look: impl FnOnce(&Entry) -> T) -> io::Result<T> {
    let parent = tree::open_in(root, path.parent().unwrap_or(path), OFlags::DIRECTORY)?;
    let name = path.file_name().unwrap_or(".".as_ref());
    let stat = fs::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    Ok(look(&Entry { parent: parent.as_fd(), name, path, stat }))
}

/// A link that is named is followed, as far as the top of the files and no further.
fn find(root: &OwnedFd, pattern: &str) -> io::Result<Vec<Match>> {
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
        let is_folder = with_entry(root, &real, |it| it.kind() == FileType::Directory).ok()?;
        Some(Match { named: named.into(), real: OsString::from(real), is_folder })
    };
    Ok(paths.into_iter().filter_map(follow).collect())
}

fn pack(root: &OwnedFd, packing: &Packing, mut packer: Packer<impl Write>) -> io::Result<()> {
    let mut add = |entry: &Entry, path: &Path| {
        let mut stat = entry.stat;
        (stat.st_uid, stat.st_gid) = packing.owner.unwrap_or((stat.st_uid, stat.st_gid));
        if let Some(mode) = packing.mode.filter(|_| entry.kind() != FileType::Symlink) {
            stat.st_mode = stat.st_mode & !0o7777 | mode;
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
