//! Signs of whether what a sandbox started is still getting ready.

use std::fs;

use super::processes::{self, Process};
use crate::{Pulse, SLEEPER};

pub fn pulse() -> Pulse {
    let mut pulse = Pulse::default();
    for Process { id, .. } in Process::all() {
        pulse.sleeps |= processes::strings(id, "cmdline").join(" ".as_ref()) == SLEEPER;
        for thread in fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten() {
            let stat = fs::read_to_string(thread.path().join("stat")).unwrap_or_default();
            pulse.busy |= stat.rsplit_once(") ").is_some_and(|it| it.1.starts_with(['R', 'D']));
        }
    }
    // The harness's own sockets are on this address, and no other service could reach one there.
    let is_listener = |row: &str| {
        let mut fields = row.split_whitespace().skip(1);
        !fields.next().unwrap_or_default().starts_with("0100007F:") && fields.nth(1) == Some("0A")
    };
    let table = |name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default();
    pulse.listens = ["tcp", "tcp6"].map(table).iter().flat_map(|it| it.lines()).any(is_listener);
    pulse
}
