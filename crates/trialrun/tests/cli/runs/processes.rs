//! What a command has started, as `/proc` shows it.

use std::fs;

use rustix::process::Pid;

use super::Running;

#[derive(Debug, Clone)]
pub struct Process {
    pub id: u32,
    pub parent: u32,
    /// With the id, it names one process for good.
    started: String,
    pub command: String,
}

impl Process {
    /// None for one that has ended, even if it has not been waited for.
    fn read(id: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let command = fs::read(format!("/proc/{id}/cmdline")).ok()?;
        let command = String::from_utf8_lossy(&command).replace('\0', " ").trim().to_owned();
        let (parent, started) = (fields[1].parse().ok()?, fields[19].to_owned());
        (fields[0] != "Z").then_some(Self { id, parent, started, command })
    }

    pub fn is_alive(&self) -> bool {
        Self::read(self.id).is_some_and(|now| now.started == self.started)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.id as i32).unwrap()
    }

    pub fn has_mounted(&self, folder: &str) -> bool {
        fs::read_to_string(format!("/proc/{}/mountinfo", self.id))
            .is_ok_and(|it| it.contains(folder))
    }
}

pub fn all() -> Vec<Process> {
    let ids = fs::read_dir("/proc").unwrap().flatten();
    ids.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?)).collect()
}

/// Parents come before their children.
pub fn descendants(running: &Running) -> Vec<Process> {
    let (all, mut found, mut parents) = (all(), Vec::new(), vec![running.child.id()]);
    while let Some(parent) = parents.pop() {
        for child in all.iter().filter(|it| it.parent == parent) {
            parents.push(child.id);
            found.push(child.clone());
        }
    }
    found
}

pub fn has_descendant(running: &Running, command: &str) -> bool {
    descendants(running).iter().any(|it| it.command == command)
}
