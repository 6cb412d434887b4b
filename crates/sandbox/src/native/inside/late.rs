//! What surviving processes change after the capture.
//!
//! A second look at the overlay finds what lasts. Inotify finds what was put there for a moment.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use trialrun_core::{Change, ChangeKind};

use super::changes;
use super::root::Root;
use crate::tree::Entry;
use crate::{TESTS, Writes};

/// Shallow folders come first, and those are where programs and their settings are looked for.
const MAX_FOLDERS: usize = 10_000;
const MAX_SEEN: usize = 100_000;
const UNWATCHED: [&str; 7] =
    ["/proc", "/sys", "/dev", "/logs", TESTS, "/usr/share", "/usr/include"];

type Stamp = (u64, i64, i64);

pub struct Late {
    /// Absent when the user has no inotify instance left.
    events: Option<OwnedFd>,
    folders: HashMap<i32, PathBuf>,
    seen: BTreeMap<PathBuf, ChangeKind>,
    before: HashMap<PathBuf, Stamp>,
}

impl Late {
    pub fn begin(root: &Root) -> io::Result<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        let (folders, seen, before) = Default::default();
        let mut late = Self { events, folders, seen, before };
        late.watch_tree("/".into());
        late.take(root, &[])?;
        Ok(late)
    }

    pub fn events(&self) -> Option<BorrowedFd<'_>> {
        self.events.as_ref().map(AsFd::as_fd)
    }

    fn watch_tree(&mut self, top: PathBuf) {
        let Some(events) = &self.events else { return };
        let wanted = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::MODIFY;
        let flags = wanted | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        let mut ahead = VecDeque::from([top]);
        while let Some(folder) = ahead.pop_front().filter(|_| self.folders.len() < MAX_FOLDERS) {
            if UNWATCHED.iter().any(|it| folder == Path::new(it)) {
                continue;
            }
            let Ok(watch) = inotify::add_watch(events, &folder, flags) else { continue };
            let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
            ahead.extend(
                entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir())).map(|it| it.path()),
            );
            self.folders.insert(watch, folder);
        }
    }

    pub fn read_events(&mut self) {
        let Some(events) = &self.events else { return };
        let mut buffer = [MaybeUninit::uninit(); 1 << 14];
        let (mut reader, mut touched) = (inotify::Reader::new(events, &mut buffer), Vec::new());
        // Bounded, so that a process that never stops writing cannot hold the supervisor here.
        while touched.len() < 1 << 14 || !reader.is_buffer_empty() {
            let Ok(event) = reader.next() else { break };
            let path = self.folders.get(&event.wd()).zip(event.file_name());
            let path = path.map(|(folder, name)| folder.join(OsStr::from_bytes(name.to_bytes())));
            touched.push((path, event.events().contains(ReadFlags::ISDIR)));
        }
        for (path, is_folder) in touched {
            let Some(path) = path else { continue };
            if is_folder {
                self.watch_tree(path.clone());
            }
            let kind = changes::kind_at(&path, &path).unwrap_or(ChangeKind::File { size: 0 });
            let is_worse = matches!(kind, ChangeKind::Link { reaches_judge: true, .. });
            if is_worse || (self.seen.len() < MAX_SEEN && !self.seen.contains_key(&path)) {
                self.seen.insert(path, kind);
            }
        }
    }

    /// Forgets the supervisor's own work on `reverted`, but not what has been put back there since.
    pub fn discount(&mut self, root: &Root, reverted: &[OsString]) -> io::Result<()> {
        for Change { path, kind } in self.take(root, &[])? {
            let is_own = reverted.iter().any(|it| path.starts_with(it))
                && (root.lower.find(&path).is_some() || !path.is_symlink() && !path.exists());
            if !is_own {
                self.seen.insert(path, kind);
            }
        }
        Ok(())
    }

    /// The changes since the last call, but for those that the judge made.
    pub fn take(&mut self, root: &Root, judge: &[Writes]) -> io::Result<Vec<Change>> {
        self.read_events();
        let mut is_new = |entry: &Entry| {
            // A folder's time moves with its contents, which speak for themselves.
            let stamp = match entry.kind() {
                FileType::Directory => (entry.stat.st_ino, 0, 0),
                _ => (entry.stat.st_ino, entry.stat.st_ctime, entry.stat.st_ctime_nsec as i64),
            };
            Ok(self.before.insert(entry.path.to_owned(), stamp) != Some(stamp))
        };
        let lasting = changes::list(root, &mut is_new)?;
        let passing =
            std::mem::take(&mut self.seen).into_iter().map(|(path, kind)| Change { path, kind });
        let made = judge.iter().flat_map(|it| &it.changes);
        let own: HashMap<&Path, &ChangeKind> = made.map(|it| (&*it.path, &it.kind)).collect();
        let filled: HashSet<&Path> = own.keys().flat_map(|it| it.ancestors()).collect();
        // The judge's having deleted or written a file does not account for a link in its place.
        let is_own = |Change { path, kind }: &Change| {
            let accounts_for = |made: &&ChangeKind| match (made, kind) {
                (ChangeKind::Folder { .. }, _) | (_, ChangeKind::Deleted) => true,
                (_, ChangeKind::Link { reaches_judge: true, .. }) => *made == kind,
                _ => **made != ChangeKind::Deleted,
            };
            path.ancestors().any(|it| own.get(it).is_some_and(accounts_for))
                || matches!(kind, ChangeKind::Folder { .. }) && filled.contains(&**path)
        };
        Ok(passing.chain(lasting).filter(|it| !is_own(it)).collect())
    }
}
