//! What a sandbox's processes and files take up at one moment.

use std::collections::HashSet;
use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::processes::Tally;
use super::sys;
use crate::hierarchy::{figure, text};
use crate::tree;

/// What any entry counts as, so that a flood of empty files is a hog too.
const SMALLEST_ENTRY: u64 = 4096;

/// The bytes that a process holds: its own, and those of shared memory. Mapped files give way to
/// other needs, so they do not count.
#[derive(Clone, Copy, Default)]
pub struct Memory {
    pub own: u64,
    pub shared: u64,
}

impl Memory {
    /// Quick, but a page counts in full for each process that has it.
    pub fn at_most(process: &Tally) -> Self {
        Self::read(process, "status", ["RssAnon:", "VmSwap:", "RssShmem:"]).unwrap_or_default()
    }

    /// A page that several processes have is divided among them.
    pub fn exactly(process: &Tally) -> Self {
        // Between `vfork` and `exec`, a child reports all of its parent's memory.
        if sys::share_memory(process.id, process.parent) {
            return Self::default();
        }
        Self::read(process, "smaps_rollup", ["Pss_Anon:", "SwapPss:", "Pss_Shmem:"])
            .unwrap_or_else(|| Self::at_most(process))
    }

    fn read(process: &Tally, file: &str, names: [&str; 3]) -> Option<Self> {
        let table = text(format!("/proc/{}/{file}", process.id));
        let [own, swapped, shared] = names.map(|name| figure(&table, name).map(|it| it << 10));
        Some(Self { own: own? + swapped.unwrap_or(0), shared: shared? })
    }

    /// With the bytes of files that are kept in memory, which may be what is shared.
    pub fn total(parts: impl Iterator<Item = Self>, in_files: u64) -> u64 {
        let (own, shared) = parts.fold((0, 0), |sum, it| (sum.0 + it.own, sum.1 + it.shared));
        own + in_files.max(shared)
    }
}

/// Where a sandbox's files are.
pub struct Folders {
    pub upper: OwnedFd,
    /// Each the top of a tmpfs.
    pub in_memory: Vec<OwnedFd>,
}

#[derive(Clone, Copy, Default)]
pub struct Files {
    pub on_disk: u64,
    /// Those in memory that no folder accounts for.
    pub nameless: u64,
}

impl Folders {
    pub fn free_on_disk(&self) -> u64 {
        rustix::fs::fstatvfs(&self.upper).map_or(u64::MAX, |it| it.f_bavail * it.f_frsize)
    }

    pub fn bytes_in_memory(&self) -> u64 {
        let sizes = self.in_memory.iter().filter_map(|it| rustix::fs::fstatvfs(it).ok());
        sizes.map(|it| (it.f_blocks - it.f_bfree) * it.f_frsize).sum()
    }

    /// Costs a `stat` for each changed or open file.
    pub fn survey(&self, processes: &[Tally]) -> Files {
        let (mut files, mut seen) = (Files::default(), HashSet::new());
        let _ = tree::walk(self.upper.as_fd(), Path::new("/"), &mut |entry| {
            let stat = &entry.stat;
            if stat.st_nlink == 1 || seen.insert((stat.st_dev, stat.st_ino)) {
                files.on_disk += (stat.st_blocks as u64 * 512).max(SMALLEST_ENTRY);
            }
            Ok(true)
        });
        let tables =
            processes.iter().filter_map(|it| fs::read_dir(format!("/proc/{}/fd", it.id)).ok());
        for open in tables.flatten().flatten().map(|it| it.path()) {
            let Ok(file) = fs::metadata(&open) else { continue };
            if !file.is_file() || file.nlink() > 0 || !seen.insert((file.dev(), file.ino())) {
                continue;
            }
            let has_it = |it| rustix::fs::fstat(it).is_ok_and(|it| it.st_dev == file.dev());
            match rustix::fs::statfs(&open).map(|it| it.f_type == libc::TMPFS_MAGIC) {
                Ok(true) if self.in_memory.iter().any(has_it) => {}
                Ok(true) => files.nameless += file.blocks() * 512,
                _ => files.on_disk += file.blocks() * 512,
            }
        }
        files
    }
}
