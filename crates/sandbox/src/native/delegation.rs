//! A place for groups under cgroup v2, where a group with processes cannot limit its children.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::hierarchy::{figure, limit_in, text};

/// Limits that a group made beside ours would escape.
const LIMITS: [&str; 5] = ["memory.max", "memory.high", "memory.swap.max", "cpu.max", "pids.max"];
const LISTED_LIMITS: [&str; 2] = ["cpuset.cpus", "io.max"];

pub struct Delegation {
    pub parent: PathBuf,
    /// Where our own processes went, if they had to make way.
    leaf: Option<PathBuf>,
}

impl Delegation {
    pub fn arrange(own: &Path, wanted: &[&str], leaf: &str) -> Option<Self> {
        let offered = text(own.join("cgroup.controllers"));
        let offered: Vec<_> = offered.split_whitespace().filter(|it| wanted.contains(it)).collect();
        if offered.is_empty() {
            return None;
        }
        // The machine's top group, which has no type, is exempt from the rule.
        if !own.join("cgroup.type").exists() {
            let parent = switch(own, '+', &offered).ok().map(|()| own.to_owned())?;
            return Some(Self { parent, leaf: None });
        }
        Self::below(own, &offered, leaf).or_else(|| Self::beside(own))
    }

    /// In a group that is ours alone, as `systemd-run --scope -p Delegate=yes` makes.
    fn below(own: &Path, controllers: &[&str], leaf: &str) -> Option<Self> {
        let leaf = own.join(leaf);
        members(own).into_iter().all(is_ours).then(|| fs::create_dir(&leaf).ok())??;
        let delegation = Self { parent: own.to_owned(), leaf: Some(leaf.clone()) };
        (move_all(own, &leaf) && switch(own, '+', controllers).is_ok()).then_some(delegation)
    }

    fn beside(own: &Path) -> Option<Self> {
        let is_limited = LIMITS.iter().any(|it| limit_in(own.join(it)).is_some())
            || LISTED_LIMITS.iter().any(|it| !text(own.join(it)).trim().is_empty());
        let parent = own.parent().filter(|_| !is_limited)?.to_owned();
        // Moving a process takes this right in the group above both ends.
        access(parent.join("cgroup.procs"), Access::WRITE_OK).ok()?;
        Some(Self { parent, leaf: None })
    }
}

impl Drop for Delegation {
    /// Until the controllers are off again, no process can join the group.
    fn drop(&mut self) {
        let Some(leaf) = &self.leaf else { return };
        let enabled = text(self.parent.join("cgroup.subtree_control"));
        let _ = switch(&self.parent, '-', &Vec::from_iter(enabled.split_whitespace()));
        move_all(leaf, &self.parent);
        let _ = fs::remove_dir(leaf);
    }
}

fn switch(group: &Path, sign: char, controllers: &[&str]) -> io::Result<()> {
    let words: String = controllers.iter().map(|it| format!("{sign}{it} ")).collect();
    fs::write(group.join("cgroup.subtree_control"), words)
}

fn members(group: &Path) -> Vec<u64> {
    text(group.join("cgroup.procs")).lines().filter_map(|it| it.parse().ok()).collect()
}

/// This process, a descendant, or one that has ended since it was listed.
fn is_ours(pid: u64) -> bool {
    let parent = || figure(&text(format!("/proc/{pid}/status")), "PPid:");
    pid == u64::from(std::process::id()) || (pid != 0 && parent().is_none_or(is_ours))
}

/// Whether `from` is left empty. Its processes may be forking or ending meanwhile.
fn move_all(from: &Path, to: &Path) -> bool {
    (0..100).any(|_| {
        let left = members(from);
        left.iter().for_each(|pid| drop(fs::write(to.join("cgroup.procs"), pid.to_string())));
        left.is_empty()
    })
}
