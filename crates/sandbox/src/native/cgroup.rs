//! Memory and processor limits, through cgroup v1 where this user may make groups.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use trialrun_core::Limits;

const PREFIX: &str = "trialrun-";
const PERIOD_MICROS: f64 = 100_000.0;

/// Groups are made under this process's own, so that limits set on it still hold.
pub struct Cgroups {
    parents: [Option<PathBuf>; 2],
    made: AtomicU64,
}

/// One sandbox's groups. They can only be removed once its processes are gone.
pub struct Groups {
    pub memory: Option<Group>,
    pub cpu: Option<Group>,
}

pub struct Group {
    folder: PathBuf,
    /// A process that writes `0` here joins, far faster than it could be moved.
    pub door: OwnedFd,
}

impl Cgroups {
    pub fn find() -> Self {
        Self { parents: ["memory", "cpu"].map(own_group), made: AtomicU64::new(0) }
    }

    pub fn make(&self, limits: &Limits) -> Groups {
        let [memory, cpu] = &self.parents;
        let name =
            format!("{PREFIX}{}-{}", std::process::id(), self.made.fetch_add(1, Ordering::Relaxed));
        let memory = memory.as_ref().zip(limits.memory_mb).and_then(|(parent, megabytes)| {
            let bytes = megabytes.saturating_mul(1 << 20);
            let group = Group::make(parent.join(&name), "memory.limit_in_bytes", bytes)?;
            // The file is missing where swap is not accounted.
            let _ = fs::write(group.folder.join("memory.memsw.limit_in_bytes"), bytes.to_string());
            Some(group)
        });
        let cpu = cpu.as_ref().zip(limits.cpus).and_then(|(parent, cpus)| {
            Group::make(
                parent.join(&name),
                "cpu.cfs_quota_us",
                ((cpus * PERIOD_MICROS) as u64).max(1000),
            )
        });
        Groups { memory, cpu }
    }
}

impl Group {
    fn make(folder: PathBuf, setting: &str, value: u64) -> Option<Self> {
        fs::create_dir(&folder).ok()?;
        let door = fs::write(folder.join(setting), value.to_string())
            .and_then(|()| File::options().write(true).open(folder.join("tasks")));
        let door = door.inspect_err(|_| drop(fs::remove_dir(&folder))).ok()?;
        Some(Self { folder, door: door.into() })
    }

    pub fn has_killed(&self) -> bool {
        let report = fs::read_to_string(self.folder.join("memory.oom_control")).unwrap_or_default();
        report.lines().filter_map(|line| line.strip_prefix("oom_kill ")).any(|count| count != "0")
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.folder);
    }
}

/// Also removes the groups that a killed harness left there.
fn own_group(controller: &str) -> Option<PathBuf> {
    let table = fs::read_to_string("/proc/self/cgroup").ok()?;
    let path = table.lines().find_map(|row| {
        let (controllers, path) = row.split_once(':')?.1.split_once(':')?;
        controllers.split(',').any(|it| it == controller).then_some(path)
    })?;
    let folder = PathBuf::from(format!("/sys/fs/cgroup/{controller}{path}"));
    for entry in fs::read_dir(&folder).ok()?.flatten() {
        let name = entry.file_name();
        let owner = name.to_str().and_then(|it| it.strip_prefix(PREFIX)?.split('-').next());
        if owner.is_some_and(|pid| !Path::new("/proc").join(pid).exists()) {
            let _ = fs::remove_dir(entry.path());
        }
    }
    Some(folder)
}
