//! Finding and ending a sandbox's processes, with no namespace to hold them.
//!
//! Each command leads a session and carries a mark among its variables. A process that leaves the
//! session, drops the mark and loses its parent is not found.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Child;
use std::time::Duration;

use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

pub const MARK: &str = "TRIALRUN_SANDBOX";

/// Leaders that have ended are let go once there are this many.
const MAX_LEADERS: usize = 16;
const MAX_ROUNDS: usize = 500;

/// The processes of one side.
pub struct Processes {
    /// The value of [`MARK`], which counts with anything after it.
    pub mark: String,
    /// Not waited for while their sessions last, so that no stranger can be given their numbers.
    leaders: Vec<Child>,
    /// The leaders whose exit codes are no longer wanted.
    released: Vec<Pid>,
    /// Something was started since all was last killed.
    is_used: bool,
}

struct Row {
    parent: Option<Pid>,
    session: Option<Pid>,
    is_marked: bool,
}

impl Processes {
    pub fn new(folder: &Path, side: &str) -> Self {
        Self {
            mark: format!("{}/{side}", folder.display()),
            leaders: Vec::new(),
            released: Vec::new(),
            is_used: false,
        }
    }

    pub fn add(&mut self, leader: Child) -> Pid {
        self.is_used = true;
        self.leaders.push(leader);
        Pid::from_child(&self.leaders[self.leaders.len() - 1])
    }

    pub fn release(&mut self, leader: Pid) {
        self.released.push(leader);
        if self.released.len() == MAX_LEADERS {
            let (table, mut over) = (table(None), std::mem::take(&mut self.released));
            over.retain(|leader| table.values().all(|it| it.session != Some(*leader)));
            self.leaders.retain_mut(|it| {
                !over.contains(&Pid::from_child(it)) || matches!(it.try_wait(), Ok(None))
            });
        }
    }

    pub fn living(&self) -> Vec<Pid> {
        let leads = |session| self.leaders.iter().any(|it| Pid::from_child(it) == session);
        families(&table(Some(&self.mark)), |_, it| it.is_marked || it.session.is_some_and(leads))
    }

    /// Kills all that were started through this value.
    pub fn kill(&mut self) {
        if std::mem::take(&mut self.is_used) {
            self.kill_marked();
        }
    }

    pub fn kill_marked(&mut self) {
        for _ in 0..MAX_ROUNDS {
            let living = self.living();
            self.leaders.iter().for_each(|it| kill_group(Pid::from_child(it)));
            if living.is_empty() {
                break;
            }
            kill(&living);
            std::thread::sleep(Duration::from_millis(2));
        }
        self.released.clear();
        self.leaders.retain_mut(|it| matches!(it.try_wait(), Ok(None)));
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Kills one command with its descendants, and unless they are spared those that it detached.
pub fn kill_command(leader: Pid, spare_detached: bool) {
    let mut table = table(None);
    if spare_detached {
        table.retain(|_, it| it.session == Some(leader));
        return kill(&families(&table, |pid, _| pid == leader));
    }
    kill_group(leader);
    kill(&families(&table, |_, it| it.session == Some(leader)));
}

/// 128 plus the signal, for a process that one ended.
pub fn exit_code(leader: Pid) -> Option<i32> {
    let how = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let status = process::waitid(WaitId::Pid(leader), how).ok()??;
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))
}

fn kill_group(leader: Pid) {
    let _ = process::kill_process_group(leader, Signal::KILL);
}

fn kill(doomed: &[Pid]) {
    for pid in doomed {
        let _ = process::kill_process(*pid, Signal::KILL);
    }
}

/// Those that `founds` holds for, with their descendants.
fn families(table: &HashMap<Pid, Row>, founds: impl Fn(Pid, &Row) -> bool) -> Vec<Pid> {
    let belongs = |pid: &Pid| {
        let line = std::iter::successors(Some(*pid), |it| table.get(it)?.parent);
        line.take(table.len()).any(|pid| table.get(&pid).is_some_and(|it| founds(pid, it)))
    };
    table.keys().copied().filter(belongs).collect()
}

/// The machine's living processes.
fn table(mark: Option<&str>) -> HashMap<Pid, Row> {
    let mut system = System::new().expect("Linux and macOS are supported");
    let wanted = mark.map(|it| format!("{MARK}={it}"));
    let environ = if mark.is_some() { UpdateKind::Always } else { UpdateKind::Never };
    let details = ProcessRefreshKind::nothing().without_tasks().with_environ(environ);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    let pid = |it: sysinfo::Pid| Pid::from_raw(it.as_u32() as i32);
    let row = |it: &sysinfo::Process| {
        let is_marked = wanted.as_ref().is_some_and(|wanted| {
            it.environ().iter().any(|pair| pair.as_bytes().starts_with(wanted.as_bytes()))
        });
        let (parent, session) = (it.parent().and_then(pid), it.session_id().and_then(pid));
        Some((pid(it.pid())?, Row { parent, session, is_marked }))
    };
    let living = system.processes().values().filter(|it| it.status() != ProcessStatus::Zombie);
    living.filter_map(row).collect()
}
