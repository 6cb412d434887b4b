//! Limits that the kernel enforces, through cgroup v1 or v2, where this user may make groups.

use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use trialrun_core::Limits;

use super::delegation::Delegation;
use super::limits::Limit;
use crate::hierarchy::{Hierarchies, Place, figure, limit_in, text};

const PREFIX: &str = "trialrun-";
const PERIOD_MICROS: f64 = 100_000.0;
const CONTROLLERS: [(Limit, &str); 3] =
    [(Limit::Memory, "memory"), (Limit::Cpus, "cpu"), (Limit::Processes, "pids")];

/// Groups are made where the limits that are set on this process still hold.
pub struct Cgroups {
    own: Vec<(Limit, Place)>,
    /// Arranged when a limit is first declared.
    delegation: OnceLock<Option<Delegation>>,
    /// The bytes of memory that this process's own groups left it at the start.
    pub room: Option<u64>,
}

/// The groups that hold one sandbox to its limits.
#[derive(Default)]
pub struct Groups {
    held: Vec<(Limit, Place)>,
    /// Each with a file where a process writes `0` to join, far faster than it could be moved.
    /// They can only be removed once their processes are gone.
    made: Vec<(PathBuf, OwnedFd)>,
}

impl Cgroups {
    /// Also removes the groups that a killed harness left.
    pub fn find() -> Self {
        let hierarchies = Hierarchies::of("self");
        let own = places(&hierarchies);
        let mut homes: Vec<_> = own.iter().map(|it| &*it.1.folder).collect();
        homes.extend(own.iter().filter(|it| it.1.unified).filter_map(|it| it.1.folder.parent()));
        homes.dedup();
        homes.into_iter().for_each(sweep);
        Self { own, delegation: OnceLock::new(), room: hierarchies.room_in_groups() }
    }

    pub fn make(&self, limits: &Limits) -> Groups {
        let (mut groups, name) = (Groups::default(), fresh_name());
        for (limit, Place { folder: own, unified }) in &self.own {
            let Some(amount) = amount(*limit, limits) else { continue };
            let arrange = || Delegation::arrange(own, &CONTROLLERS.map(|it| it.1), &fresh_name());
            let parent = match unified {
                true => self.delegation.get_or_init(arrange).as_ref().map(|it| &it.parent),
                false => Some(own),
            };
            let Some(parent) = parent else { continue };
            let place = Place { folder: parent.join(&name), unified: *unified };
            if groups.open(&place).and_then(|()| set(&place, *limit, amount)).is_ok() {
                groups.held.push((*limit, place));
            }
        }
        groups
    }
}

impl Groups {
    /// The groups that something else, such as a container engine, has put a process in.
    pub fn of_process(pid: u32, limits: &Limits) -> Self {
        let mut held = places(&Hierarchies::of(pid));
        held.retain_mut(|(limit, place)| {
            // A runtime may keep the processes one group below the one that it limits.
            let is_set = |folder: &&Path| {
                let found = limit_in(folder.join(setting(*limit, place.unified)));
                found.zip(amount(*limit, limits)).is_some_and(|(found, asked)| found <= asked)
            };
            let limited = place.folder.ancestors().take(2).find(is_set).map(Path::to_owned);
            limited.map(|folder| place.folder = folder).is_some()
        });
        Self { held, made: Vec::new() }
    }

    pub fn doors(&self) -> Vec<BorrowedFd<'_>> {
        self.made.iter().map(|it| it.1.as_fd()).collect()
    }

    pub fn holds(&self, limit: Limit) -> bool {
        self.held.iter().any(|it| it.0 == limit)
    }

    /// The limit at which the kernel has killed a process, or refused to make one.
    pub fn exceeded(&self) -> Option<Limit> {
        self.held.iter().find_map(|(limit, place)| {
            let (file, event) = match (limit, place.unified) {
                (Limit::Memory, true) => ("memory.events", "oom_kill"),
                (Limit::Memory, false) => ("memory.oom_control", "oom_kill"),
                (Limit::Processes, _) => ("pids.events", "max"),
                _ => return None,
            };
            (figure(&text(place.folder.join(file)), event)? > 0).then_some(*limit)
        })
    }

    fn open(&mut self, Place { folder, unified }: &Place) -> std::io::Result<()> {
        if self.made.iter().all(|it| it.0 != *folder) {
            fs::create_dir(folder)?;
            let door = folder.join(if *unified { "cgroup.procs" } else { "tasks" });
            let door = File::options().write(true).open(door);
            let door = door.inspect_err(|_| drop(fs::remove_dir(folder)))?;
            self.made.push((folder.clone(), door.into()));
        }
        Ok(())
    }
}

impl Drop for Groups {
    fn drop(&mut self) {
        self.made.iter().for_each(|it| drop(fs::remove_dir(&it.0)));
    }
}

fn places(hierarchies: &Hierarchies) -> Vec<(Limit, Place)> {
    CONTROLLERS.iter().filter_map(|it| Some((it.0, hierarchies.place(it.1)?))).collect()
}

/// What the task declares, in the kernel's units.
fn amount(limit: Limit, limits: &Limits) -> Option<u64> {
    match limit {
        Limit::Cpus => limits.cpus.map(|it| ((it * PERIOD_MICROS).round() as u64).max(1000)),
        _ => limit.declared_in(limits),
    }
}

fn setting(limit: Limit, unified: bool) -> &'static str {
    match (limit, unified) {
        (Limit::Memory, true) => "memory.max",
        (Limit::Memory, false) => "memory.limit_in_bytes",
        (Limit::Cpus, true) => "cpu.max",
        (Limit::Cpus, false) => "cpu.cfs_quota_us",
        _ => "pids.max",
    }
}

fn set(place: &Place, limit: Limit, amount: u64) -> std::io::Result<()> {
    let write = |name, value: u64| fs::write(place.folder.join(name), value.to_string());
    write(setting(limit, place.unified), amount)?;
    // Swap would let it past the limit. The first two files are missing where swap is not counted.
    let _ = match (limit, place.unified) {
        (Limit::Memory, true) => write("memory.swap.max", 0),
        (Limit::Memory, false) => {
            write("memory.memsw.limit_in_bytes", amount).or_else(|_| write("memory.swappiness", 0))
        }
        _ => Ok(()),
    };
    Ok(())
}

fn fresh_name() -> String {
    static MADE: AtomicU64 = AtomicU64::new(0);
    format!("{PREFIX}{}-{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed))
}

fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let owner = name.to_str().and_then(|it| it.strip_prefix(PREFIX)?.split_once('-'));
        let owner = owner.and_then(|it| it.0.parse::<u32>().ok());
        if owner.is_some_and(|pid| !Path::new(&format!("/proc/{pid}")).exists()) {
            let _ = fs::remove_dir(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_held_only_to_the_limits_that_its_groups_have() {
        let limits = Limits { memory_mb: Some(64), processes: Some(50), ..Limits::default() };
        let cgroups = Cgroups::find();
        let made = cgroups.make(&limits);
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        for door in made.doors() {
            rustix::io::write(door, child.id().to_string().as_bytes()).unwrap();
        }
        let asked = Limits { cpus: Some(0.01), processes: Some(40), ..limits };
        let found = Groups::of_process(child.id(), &asked);
        child.kill().and_then(|()| child.wait()).unwrap();
        let holds = CONTROLLERS.map(|it| found.holds(it.0));
        assert_eq!(holds, [made.holds(Limit::Memory), false, false]);
        assert_eq!((found.doors().len(), found.exceeded()), (0, None));
    }
}
