//! The sandbox's processes, as the supervisor sees them in `/proc`.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;

use rustix::process::{Pid, Signal};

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
        let ids = fs::read_dir("/proc").into_iter().flatten().flatten();
        let ids = ids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        ids.filter(|id| *id != 1).filter_map(Self::read).collect()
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
