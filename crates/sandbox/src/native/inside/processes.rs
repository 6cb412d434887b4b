//! The sandbox's processes, as the supervisor sees them in `/proc`.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;

use rustix::process::{Pid, Signal};

/// The unit of times in `/proc`, whatever the kernel's own clock.
const TICKS_A_SECOND: f64 = 100.0;

pub struct Process {
    pub id: i32,
    pub parent: i32,
    pub session: i32,
    pub on_agent_side: bool,
    ignores_hangup: bool,
}

impl Process {
    /// A thread's id gives its process. A zombie gives nothing.
    pub fn read(id: i32) -> Option<Self> {
        let status = fs::read(format!("/proc/{id}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name| status.lines().find_map(|it| it.strip_prefix(name)).map(str::trim);
        let number = |name| field(name)?.split_whitespace().next()?.parse().ok();
        let ended = field("State:")?.starts_with('Z') && number("Threads:") == Some(1);
        (!ended).then_some(Self {
            id: number("Tgid:")?,
            parent: number("PPid:")?,
            session: number("NSsid:")?,
            on_agent_side: field("NSpid:")?.contains('\t'),
            ignores_hangup: u64::from_str_radix(field("SigIgn:")?, 16).ok()? & 1 != 0,
        })
    }

    /// All but the supervisor.
    pub fn all() -> Vec<Self> {
        ids().filter_map(Self::read).collect()
    }
}

/// A process's counters, zombies included. They stay the same while it sleeps.
#[derive(PartialEq)]
pub struct Tally {
    pub id: i32,
    pub parent: i32,
    pub threads: u64,
    /// With the id, it tells the process from any other.
    pub started: u64,
    /// With those of the children that it has waited for.
    ticks: u64,
    faults: u64,
    pages: u64,
}

impl Tally {
    fn read(id: i32) -> Option<Self> {
        let row = fs::read(format!("/proc/{id}/stat")).ok()?;
        // The name, in brackets, is the second field and may hold anything.
        let rest = str::from_utf8(row.rsplit(|byte| *byte == b')').next()?).ok()?;
        let fields: Vec<u64> = rest.split(' ').take(23).map(|it| it.parse().unwrap_or(0)).collect();
        let sum = |first: usize, last: usize| Some(fields.get(first - 2..=last - 2)?.iter().sum());
        let field = |number| sum(number, number);
        Some(Self {
            id,
            parent: field(4)? as i32,
            threads: field(20)?,
            started: field(22)?,
            ticks: sum(14, 17)?,
            faults: sum(10, 13)?,
            pages: field(24)?,
        })
    }

    /// All but the supervisor.
    pub fn all() -> Vec<Self> {
        ids().filter_map(Self::read).collect()
    }

    pub fn cpu_sec(&self) -> f64 {
        self.ticks as f64 / TICKS_A_SECOND
    }
}

fn ids() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(|id| *id != 1)
}

/// The processes that were there at some moment, by id and start.
#[derive(Default)]
pub struct Present(Vec<(i32, u64)>);

impl Present {
    pub fn now(init: i32) -> Self {
        Self(Tally::all().iter().filter(|it| it.id != init).map(|it| (it.id, it.started)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those on the agent's side that neither descend from them nor share a session with one.
    pub fn newcomers(&self, init: i32) -> Vec<Process> {
        let is_old = |it: &Process| {
            Tally::read(it.id).is_some_and(|it| self.0.contains(&(it.id, it.started)))
        };
        let mut others = Process::all();
        others.retain(|it| it.on_agent_side && it.id != init);
        let mut kin: Vec<_> = others.extract_if(.., |it| is_old(it)).collect();
        while let Some(known) = kin.pop() {
            kin.extend(
                others.extract_if(.., |it| it.parent == known.id || it.session == known.session),
            );
        }
        others
    }
}

/// The strings in a process's `cmdline` or `environ`.
pub fn strings(id: i32, file: &str) -> Vec<OsString> {
    let bytes = fs::read(format!("/proc/{id}/{file}")).unwrap_or_default();
    let parts = bytes.strip_suffix(&[0]).unwrap_or(&bytes).split(|byte| *byte == 0);
    parts.map(|part| OsStr::from_bytes(part).to_owned()).collect()
}

pub fn signal(id: i32, signal: Signal) {
    let _ = Pid::from_raw(id).map(|pid| rustix::process::kill_process(pid, signal));
}

pub fn on_judge_side() -> Vec<Process> {
    Process::all().into_iter().filter(|it| !it.on_agent_side).collect()
}

/// False if there is none.
pub fn kill_each(processes: Vec<Process>) -> bool {
    processes.iter().for_each(|it| signal(it.id, Signal::KILL));
    !processes.is_empty()
}

/// Kills a command with its descendants and its session. With `spare_detached`, trees that it
/// orphaned, or started by `setsid` or `nohup`, are left alone.
pub fn kill_tree(command: Pid, spare_detached: bool) {
    let command = command.as_raw_pid();
    let mut doomed = vec![command];
    signal(command, Signal::STOP);
    // Each is stopped when found, so that no child is orphaned, and lost, before it is seen.
    loop {
        let belongs = |it: &Process| match spare_detached {
            true => doomed.contains(&it.parent) && it.session != it.id && !it.ignores_hangup,
            false => doomed.contains(&it.parent) || it.session == command,
        };
        let found = Process::all().into_iter().filter(|it| belongs(it) && !doomed.contains(&it.id));
        let found: Vec<i32> = found.map(|it| it.id).collect();
        if found.is_empty() {
            break;
        }
        found.iter().for_each(|id| signal(*id, Signal::STOP));
        doomed.extend(found);
    }
    // Children first: a stopped process whose parent dies gets its whole group hung up.
    doomed.iter().rev().for_each(|id| signal(*id, Signal::KILL));
}
