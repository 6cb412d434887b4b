//! Which of the machine's user and group ids stand for those in a sandbox.

use std::fs;
use std::process::{Command, Stdio};

use rustix::process::{getegid, geteuid};
use trialrun_core::{Context, Error, Result};

const RANGE: u32 = 65536;

/// For root, who needs no allotment: the last range that systemd sets aside for containers.
const ROOTS_RANGE: u32 = 0x6fff_0000;

#[derive(Clone, Copy)]
pub enum Ids {
    /// The sandbox's root is no real user, so it owns nothing outside.
    Range { uid: u32, gid: u32 },
    /// The sandbox's root is the user; the text says why there are no others.
    Single(&'static str),
}

impl Ids {
    /// In a container, the engine has mapped them.
    pub const ENGINES: Self = Self::Range { uid: 0, gid: 0 };

    pub fn available() -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let uid = geteuid().as_raw().to_string();
        if uid == "0" && read("/proc/self/uid_map").trim_end().ends_with("4294967295") {
            return Self::Range { uid: ROOTS_RANGE, gid: ROOTS_RANGE };
        }
        let passwd = read("/etc/passwd");
        let row = passwd.lines().find(|row| row.split(':').nth(2) == Some(&uid));
        let name = row.and_then(|row| row.split(':').next()).map(String::from);
        let name = name.or_else(|| std::env::var("USER").ok()).unwrap_or_default();
        let range = |path| allotment(&read(path), &[&name, &uid]);
        let Some((uid, gid)) = range("/etc/subuid").zip(range("/etc/subgid")) else {
            return Self::Single("/etc/subuid and /etc/subgid give you no range of 65536 ids");
        };
        let path = std::env::var_os("PATH").unwrap_or_default();
        match std::env::split_paths(&path).any(|folder| folder.join("newuidmap").is_file()) {
            true => Self::Range { uid, gid },
            false => Self::Single("`newuidmap` is not installed (Debian's package is `uidmap`)"),
        }
    }

    pub fn count(self) -> u32 {
        if let Self::Range { .. } = self { RANGE } else { 1 }
    }

    pub fn shortfall(self) -> Option<&'static str> {
        if let Self::Single(why) = self { Some(why) } else { None }
    }

    pub fn name(self) -> String {
        match self {
            Self::Range { uid, gid } => format!("{uid}-{gid}"),
            Self::Single(_) => "single".into(),
        }
    }

    /// Gives these ids to the new user namespace of process `pid`.
    pub fn map(self, pid: u32) -> Result<()> {
        let write = |file: &str, text: String| {
            fs::write(format!("/proc/{pid}/{file}"), text)
                .context(format_args!("cannot write {file}"))
        };
        let (uid, gid) = match self {
            Self::Range { uid, gid } if uid != ROOTS_RANGE => return map_by_helpers(pid, uid, gid),
            Self::Range { uid, gid } => (uid, gid),
            Self::Single(_) => {
                write("setgroups", "deny".into())?;
                (geteuid().as_raw(), getegid().as_raw())
            }
        };
        write("uid_map", format!("0 {uid} {}", self.count()))?;
        write("gid_map", format!("0 {gid} {}", self.count()))
    }
}

fn map_by_helpers(pid: u32, uid: u32, gid: u32) -> Result<()> {
    let started = [("newuidmap", uid), ("newgidmap", gid)].map(|(helper, first)| {
        let arguments = [pid, 0, first, RANGE].map(|number| number.to_string());
        (helper, Command::new(helper).args(arguments).stderr(Stdio::piped()).spawn())
    });
    for (helper, child) in started {
        let output = child.and_then(|it| it.wait_with_output()).context(helper)?;
        if !output.status.success() {
            return Err(Error::new(String::from_utf8_lossy(&output.stderr).trim()));
        }
    }
    Ok(())
}

fn allotment(table: &str, owners: &[&str]) -> Option<u32> {
    table.lines().find_map(|row| match row.trim().split(':').collect::<Vec<_>>()[..] {
        [owner, first, count] if owners.contains(&owner) && count.parse::<u32>().ok()? >= RANGE => {
            first.parse().ok()
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_range_that_is_large_enough_is_taken() {
        let table = "other:100000:65536\ndev:200000:1000\n1000:300000:65536\n";
        assert_eq!(super::allotment(table, &["dev", "1000"]), Some(300_000));
        assert_eq!(super::allotment(table, &["dev"]), None);
    }
}
