//! A sandbox's root folder: a copy of the image, and what has changed in it since.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, OFlags};
use trialrun_core::{Change, ChangeKind};

use super::launch::without_forks;
use super::paths::{Paths, is_system, under};
use crate::tree::{self, Entry, Packer, Unpacking};
use crate::{Captured, Found, Selection, TESTS, VERDICTS};

const MAX_FILES: usize = 1_000_000;

/// Differs once a file has been touched. A folder's time moves with its contents, which speak for
/// themselves, so it has none.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    mode: u64,
    written: Option<(u64, i64, i128, i128)>,
}

impl Stamp {
    fn of(Entry { stat, .. }: &Entry) -> Self {
        let written = (stat.st_ino, stat.st_size, stat.st_ctime.into(), stat.st_ctime_nsec.into());
        let is_folder = FileType::from_raw_mode(stat.st_mode) == FileType::Directory;
        Self { mode: stat.st_mode.into(), written: (!is_folder).then_some(written) }
    }
}

type Stamps = BTreeMap<PathBuf, Stamp>;

pub struct Files {
    place: PathBuf,
    pub root: OwnedFd,
    /// The image's own folder, in which nothing is rewritten.
    image: Option<PathBuf>,
    /// No part of any diff.
    pub apart: Vec<PathBuf>,
    at_start: Stamps,
    /// Kept while there are processes that could change more.
    at_capture: Option<Stamps>,
}

pub fn lay(top: BorrowedFd, tar: impl Read, paths: &Paths, skip: &[PathBuf]) -> io::Result<()> {
    let how = Unpacking { skip, rewrite: Some(paths.entering()), ..Unpacking::default() };
    without_forks(|| tree::unpack(top, tar, &how))
}

/// Where `path` leads in an image's folder, if anything is there.
pub fn find(image: &Path, path: &Path) -> Option<Found> {
    let path = tree::resolve(path, &mut |step| under(image, step).read_link().ok());
    let is_folder = under(image, &path).symlink_metadata().ok()?.is_dir();
    Some(Found { path, is_folder })
}

impl Files {
    pub fn new(place: &Path, image: Option<PathBuf>) -> io::Result<Self> {
        std::fs::create_dir(place)?;
        let (root, (apart, at_start, at_capture)) =
            (tree::open_folder(CWD, place)?, Default::default());
        Ok(Self { place: place.into(), root, image, apart, at_start, at_capture })
    }

    /// Copies what the image has at `path` to the same path under `top`.
    pub fn lay_from_image(&self, path: &Path, top: BorrowedFd, paths: &Paths) -> io::Result<()> {
        let Some(image) = &self.image else { return Ok(()) };
        let mut tar = tempfile::spooled_tempfile_in(1 << 20, image);
        let mut packer = Packer::new(&mut tar, u64::MAX, true);
        tree::walk(tree::open_folder(CWD, image)?.as_fd(), "/".as_ref(), &mut |entry| match entry
            .path
            .starts_with(path)
        {
            true => packer.add(entry).map(|()| true),
            false => Ok(path.starts_with(entry.path)),
        })?;
        packer.incomplete.take().map_or(packer.finish(), |why| Err(io::Error::other(why)))?;
        drop(packer);
        tar.rewind()?;
        lay(top, tar, paths, &[])
    }

    /// What is here now counts as the image's.
    pub fn settle(&mut self) -> io::Result<()> {
        self.at_start = self.stamps(&mut |_| Ok(()))?.0;
        self.await_tick()
    }

    /// File times are coarse, and a write within the same tick would leave a stamp as it was.
    fn await_tick(&self) -> io::Result<()> {
        let probe = tempfile::tempfile_in(self.place.parent().unwrap_or(&self.place))?;
        let time = || probe.metadata().map(|it| (it.ctime(), it.ctime_nsec()));
        let first = time()?;
        for _ in 0..3000 {
            (&probe).write_all(b".")?;
            if time()? != first {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Ok(())
    }

    /// Also gives the folders that could not be read.
    fn stamps(
        &self,
        visit: &mut dyn FnMut(&Entry) -> io::Result<()>,
    ) -> io::Result<(Stamps, Vec<PathBuf>)> {
        let mut stamps = Stamps::new();
        let unread = tree::walk(self.root.as_fd(), "/".as_ref(), &mut |entry| {
            if stamps.len() == MAX_FILES || self.apart.iter().any(|it| it == entry.path) {
                return Ok(false);
            }
            stamps.insert(entry.path.into(), Stamp::of(entry));
            visit(entry).map(|()| true)
        })?;
        let too_many = (stamps.len() == MAX_FILES).then(|| "/".into());
        Ok((stamps, unread.into_iter().map(|it| it.0).chain(too_many).collect()))
    }

    /// As an overlay would list them: in order, and with the folders above them.
    fn changes(&self, since: &Stamps, paths: &Paths) -> io::Result<(Vec<Change>, Stamps)> {
        let mut changed = BTreeMap::new();
        let (now, unread) = self.stamps(&mut |entry| {
            let before = since.get(entry.path);
            if before != Some(&Stamp::of(entry)) {
                changed.insert(entry.path.to_owned(), self.kind_of(entry, before, paths));
            }
            Ok(())
        })?;
        let is_open =
            |it: &Path| it == Path::new("/") || now.get(it).is_some_and(|it| it.written.is_none());
        let is_gone = |path: &&PathBuf| {
            !now.contains_key(*path)
                && path.parent().is_some_and(is_open)
                && !unread.iter().any(|it| path.starts_with(it))
        };
        changed.extend(since.keys().filter(is_gone).map(|it| (it.clone(), ChangeKind::Deleted)));
        let above = changed.keys().flat_map(|it| it.ancestors().skip(1));
        let above: BTreeSet<_> =
            above.filter(|it| it.parent().is_some()).map(PathBuf::from).collect();
        for path in above {
            changed.entry(path).or_insert(ChangeKind::Folder { fresh: false });
        }
        let all = changed.into_iter().chain(unread.into_iter().map(|it| (it, ChangeKind::Unread)));
        Ok((all.map(|(path, kind)| Change { path, kind }).collect(), now))
    }

    fn kind_of(&self, entry: &Entry, before: Option<&Stamp>, paths: &Paths) -> ChangeKind {
        match entry.kind() {
            FileType::RegularFile => ChangeKind::File { size: entry.stat.st_size as u64 },
            FileType::Directory => {
                ChangeKind::Folder { fresh: before.is_some_and(|it| it.written.is_some()) }
            }
            FileType::Symlink => {
                let target = entry.link_target().unwrap_or_default();
                let reaches_judge = self.reaches_judge(&under(&self.place, entry.path));
                ChangeKind::Link {
                    target: paths.word_outward(target.as_ref()).into(),
                    reaches_judge,
                }
            }
            _ => ChangeKind::Special,
        }
    }

    /// The judge's folder lies beside the root folder. A link to the agent's own `/tests` counts
    /// too, as it would under any other provider.
    fn reaches_judge(&self, link: &Path) -> bool {
        let trial = self.place.parent().unwrap_or(&self.place);
        let mut reaches = false;
        let end = tree::resolve(link, &mut |step| {
            let is_beside = step.parent() == Some(trial) && step != self.place;
            let judges = [TESTS, VERDICTS].map(|it| under(&self.place, it));
            reaches |= is_beside || step.starts_with("/proc") || judges.iter().any(|it| it == step);
            step.read_link().ok().filter(|_| !reaches)
        });
        reaches || under(&self.place, VERDICTS).starts_with(end)
    }

    pub fn capture(
        &mut self,
        packer: Packer<impl Write>,
        paths: &Paths,
        survivors: usize,
    ) -> io::Result<Captured> {
        let (changes, now) = self.changes(&self.at_start, paths)?;
        let mut packer = packer.rewriting(paths.leaving());
        let listed: BTreeSet<&Path> = changes.iter().map(|it| &*it.path).collect();
        tree::walk(
            self.root.as_fd(),
            "/".as_ref(),
            &mut |entry| match listed.contains(entry.path) {
                true => packer.add(entry).map(|()| true),
                false => Ok(false),
            },
        )?;
        for Change { path, kind } in &changes {
            match kind {
                ChangeKind::Deleted => packer.add_whiteout(path)?,
                ChangeKind::Unread => packer.leave_out(path, "it is closed, too full or too deep"),
                _ => {}
            }
        }
        packer.finish()?;
        self.at_capture = (survivors > 0).then_some(now);
        Ok(Captured {
            changes,
            bytes: packer.bytes,
            incomplete: packer.incomplete.take(),
            survivors,
        })
    }

    /// What has lasted of the changes since the capture or the last call, whoever made them.
    pub fn late(&mut self, paths: &Paths) -> io::Result<Vec<Change>> {
        let Some(since) = &self.at_capture else { return Ok(Vec::new()) };
        let (mut changes, now) = self.changes(since, paths)?;
        changes
            .retain(|it| it.kind == ChangeKind::Unread || since.get(&it.path) != now.get(&it.path));
        self.at_capture = Some(now);
        Ok(changes)
    }

    pub fn export(
        &self,
        files: &Selection,
        tar: impl Write,
        paths: &Paths,
    ) -> io::Result<Result<(), String>> {
        let changes = self.changes(&self.at_start, paths)?.0.into_iter();
        let removed = changes.filter(|it| it.kind == ChangeKind::Deleted).map(|it| it.path);
        let packer = Packer::new(tar, files.max_bytes, true).rewriting(paths.leaving());
        tree::export(self.root.as_fd(), removed, files, packer)
    }

    /// Where `path` leads now, by links as the sandbox names their targets.
    fn resolve(&self, path: &Path, paths: &Paths) -> PathBuf {
        let target = |step: &Path| under(&self.place, step).read_link().ok();
        tree::resolve(path, &mut |step| Some(paths.word_outward(target(step)?.as_ref()).into()))
    }

    pub fn read(&self, path: &Path, max_bytes: u64, paths: &Paths) -> io::Result<Vec<u8>> {
        // Real paths are longer, and the limit is on what the sandbox would have held.
        let room = max_bytes.saturating_add(max_bytes.min(16 << 20)).max(1 << 20);
        let bytes = tree::read_in(&self.root, &self.resolve(path, paths), room)?;
        Some(tree::rewritten(bytes, &paths.leaving()))
            .filter(|it| it.len() as u64 <= max_bytes)
            .ok_or_else(|| io::Error::other(format!("it is over the limit of {max_bytes} bytes")))
    }

    pub fn names_in(&self, path: &Path) -> Vec<OsString> {
        tree::open_in(&self.root, path, OFlags::DIRECTORY).and_then(tree::names).unwrap_or_default()
    }

    pub fn in_image(&self, path: &Path) -> Option<Found> {
        if is_system(path) {
            return find("/".as_ref(), path);
        }
        let laid_out = self.at_start.get(path).filter(|it| it.written.is_none());
        let found = self.image.as_ref().and_then(|image| find(image, path));
        found.or(laid_out.map(|_| Found { path: path.into(), is_folder: true }))
    }

    pub fn revert(&mut self, reverted: &[PathBuf], paths: &Paths) -> io::Result<()> {
        for path in reverted {
            let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
                return Err(io::Error::other("the root folder cannot be reverted"));
            };
            let parent = self.resolve(parent, paths);
            if let Ok(parent) = tree::open_in(&self.root, &parent, OFlags::DIRECTORY) {
                tree::remove(parent.as_fd(), name)?;
            }
            self.lay_from_image(path, self.root.as_fd(), paths)?;
            let folders = self.at_start.iter().filter(|it| it.1.written.is_none());
            for (folder, _) in folders.filter(|it| it.0.starts_with(path)) {
                tree::make_folders(self.root.as_fd(), folder)?;
            }
        }
        let reverted: BTreeSet<&Path> = reverted.iter().map(PathBuf::as_path).collect();
        let is_reverted = |path: &Path| path.ancestors().any(|it| reverted.contains(it));
        let mut laid = self.stamps(&mut |_| Ok(()))?.0;
        // What a survivor has put back already is not the image's.
        laid.retain(|path, _| is_reverted(path) && self.at_start.contains_key(path));
        for stamps in self.at_capture.iter_mut().chain([&mut self.at_start]) {
            stamps.retain(|path, _| !is_reverted(path));
            stamps.extend(laid.clone());
        }
        self.await_tick()
    }
}
