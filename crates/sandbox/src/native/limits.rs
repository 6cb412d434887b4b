//! A sandbox's limits, and who holds it to each: the kernel, the supervisor's gauge, or no one.

use serde::{Deserialize, Serialize};
use trialrun_core::{Isolation, Limits, Peak};

use super::cgroup::Groups;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Limit {
    Memory,
    Cpus,
    Processes,
    Storage,
}

impl Limit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Cpus => "cpus",
            Self::Processes => "processes",
            Self::Storage => "storage",
        }
    }

    /// In bytes, processes or whole processors.
    pub fn declared_in(self, limits: &Limits) -> Option<u64> {
        let bytes = |megabytes: u64| megabytes.saturating_mul(1 << 20);
        match self {
            Self::Memory => limits.memory_mb.map(bytes),
            Self::Cpus => limits.cpus.map(|it| (it.ceil() as u64).max(1)),
            Self::Processes => limits.processes.map(u64::from),
            Self::Storage => limits.storage_mb.map(bytes),
        }
    }
}

/// Processes and threads, where the task does not say.
const DEFAULT_PROCESSES: u64 = 4096;

/// What the supervisor is told of the limits.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Bounds {
    pub limits: Limits,
    /// A cgroup enforces the limit on memory, so the gauge only measures it.
    pub memory_is_held: bool,
    /// The bytes of memory that the harness's own cgroups leave.
    pub room: Option<u64>,
    /// Those that commands run on. Empty for all.
    pub processors: Vec<usize>,
}

impl Bounds {
    pub fn processes(&self) -> u64 {
        Limit::Processes.declared_in(&self.limits).unwrap_or(DEFAULT_PROCESSES)
    }
}

/// What the gauge has seen so far.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Reading {
    pub peak: Peak,
    /// The first limit that was passed.
    pub exceeded: Option<Limit>,
}

/// Files each declared limit under who holds the sandbox to it.
pub fn record(isolation: &mut Isolation, limits: &Limits, groups: &Groups) {
    for limit in [Limit::Memory, Limit::Cpus, Limit::Processes, Limit::Storage] {
        let list = match limit {
            _ if limit.declared_in(limits).is_none() => continue,
            _ if groups.holds(limit) => &mut isolation.enforced,
            // A program may widen its own affinity.
            Limit::Cpus => &mut isolation.not_enforced,
            _ => &mut isolation.watched,
        };
        // Plain `processes` says there that the sandbox sees none but its own.
        list.push(if limit == Limit::Processes { "process count" } else { limit.name() }.into());
    }
}
