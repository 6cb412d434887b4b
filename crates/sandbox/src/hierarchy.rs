//! Where a process's control groups are, and how much memory they and the machine leave it.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

/// A process's group in the hierarchy that has some controller.
#[derive(Debug, Clone, PartialEq)]
pub struct Place {
    pub folder: PathBuf,
    /// Version 2, where one group has every controller.
    pub unified: bool,
}

/// A process's list of groups, with our list of mounts.
pub struct Hierarchies {
    groups: String,
    mounts: String,
}

impl Hierarchies {
    /// `process` is an id, or `self`.
    pub fn of(process: impl std::fmt::Display) -> Self {
        Self {
            groups: text(format!("/proc/{process}/cgroup")),
            mounts: text("/proc/self/mountinfo"),
        }
    }

    pub fn place(&self, controller: &str) -> Option<Place> {
        let names = |list: &str| list.split(',').any(|it| it == controller);
        let rows = || self.groups.lines().filter_map(|row| row.split_once(':')?.1.split_once(':'));
        let (list, path) = rows().find(|it| names(it.0)).or(rows().find(|it| it.0.is_empty()))?;
        let unified = list.is_empty();
        self.mounts.lines().rev().find_map(|row| {
            let (mount, filesystem) = row.split_once(" - ")?;
            let fits = match filesystem.split(' ').collect::<Vec<_>>()[..] {
                ["cgroup2", ..] => unified,
                ["cgroup", _, options] => names(options),
                _ => false,
            };
            // A container may have only its own part of the hierarchy mounted.
            let mut fields = mount.split(' ').skip(3);
            let below = Path::new(path).strip_prefix(fields.next().filter(|_| fits)?).ok()?;
            let folder = Path::new(fields.next()?).join(below).components().collect();
            (!below.starts_with("..")).then_some(Place { folder, unified })
        })
    }

    /// The bytes that the process could still take, if the system says.
    pub fn free_memory(&self) -> Option<u64> {
        self.room_in_groups().into_iter().chain(free_on_machine()).min()
    }

    /// What is left under the tightest limit of its memory group and those above.
    pub fn room_in_groups(&self) -> Option<u64> {
        let Place { folder, unified } = self.place("memory")?;
        let (limits, held): (&[&str], _) = match unified {
            true => (&["memory.max", "memory.high"], ["anon", "shmem"]),
            false => (&["memory.limit_in_bytes"], ["total_rss", "total_shmem"]),
        };
        let room = |group: &Path| {
            let limit = limits.iter().filter_map(|it| limit_in(group.join(it))).min()?;
            // Cached files are left out, since they give way.
            let table = text(group.join("memory.stat"));
            Some(limit.saturating_sub(held.iter().filter_map(|it| figure(&table, it)).sum()))
        };
        folder.ancestors().filter_map(room).min()
    }
}

/// The megabytes that trials could take now, if the system says.
pub fn free_memory_mb() -> Option<u64> {
    Hierarchies::of("self").free_memory().map(|bytes| bytes >> 20)
}

pub fn free_on_machine() -> Option<u64> {
    figure(&text("/proc/meminfo"), "MemAvailable:").map(|kilobytes| kilobytes << 10)
}

/// Empty if it cannot be read.
pub fn text(path: impl AsRef<Path>) -> String {
    // The kernel's files give no size, so `fs::read` would ask for one and then begin with 32 bytes.
    let mut bytes = Vec::with_capacity(8 << 10);
    let read = fs::File::open(path).and_then(|it| it.take(u64::MAX).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes[..read.unwrap_or(0)]).into_owned()
}

/// The number after `name`, in a table with one name to a row.
pub fn figure(table: &str, name: &str) -> Option<u64> {
    table.lines().find_map(|row| {
        let mut words = row.strip_prefix(name)?.strip_prefix([' ', '\t'])?.split_whitespace();
        words.next()?.parse().ok()
    })
}

/// No limit is written as `max`, as -1, or as nearly the largest number.
pub fn limit_in(file: impl AsRef<Path>) -> Option<u64> {
    text(file).split_whitespace().next()?.parse().ok().filter(|it| *it < 1 << 62)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(groups: &str, mounts: &str, controller: &str) -> Option<(String, bool)> {
        let place = Hierarchies { groups: groups.into(), mounts: mounts.into() }.place(controller);
        place.map(|it| (it.folder.display().to_string(), it.unified))
    }

    #[test]
    fn groups_are_found_under_either_version_and_in_containers() {
        let mounts = "1 0 0:1 /docker/a /cg/cpu,cpuacct rw shared:1 - cgroup cgroup rw,cpu,cpuacct\n\
                      2 0 0:2 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n\
                      3 0 0:3 / /cg/unified rw - cgroup2 cgroup2 rw";
        let groups = "3:cpuset:/\n2:cpu,cpuacct:/docker/a/b\n1:pids:/c\n0::/user/d";
        assert_eq!(place(groups, mounts, "cpu"), Some(("/cg/cpu,cpuacct/b".into(), false)));
        assert_eq!(place(groups, mounts, "memory"), Some(("/cg/unified/user/d".into(), true)));
        assert_eq!(place(groups, mounts, "pids"), None);
        assert_eq!(place("0::/../outside", mounts, "memory"), None);
    }

    #[test]
    fn the_tightest_group_above_sets_the_room() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| fs::write(root.path().join(name), text).unwrap();
        fs::create_dir_all(root.path().join("job/step")).unwrap();
        write("job/memory.max", "1000\n");
        write("job/memory.stat", "anon_thp 7\nanon 300\nfile 600\nshmem 100\n");
        write("job/step/memory.max", "max\n");
        write("job/step/memory.high", "800\n");
        let mounts = format!("1 0 0:1 / {} rw - cgroup2 none rw", root.path().display());
        let found = Hierarchies { groups: "0::/job/step".into(), mounts };
        assert_eq!(found.room_in_groups(), Some(600));
    }
}
