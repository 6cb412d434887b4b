//! The real parts that some tests need. `scripts/testbed` installs them.

use std::io::Write;
use std::path::PathBuf;

/// The name under which the Debian root filesystem is imported.
pub const DEBIAN: &str = "debian:bookworm-slim";

/// Has subordinate ids.
const ORDINARY_USER: &str = "trialrun-test";

pub fn testbed() -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    cache.unwrap_or_else(|| std::env::home_dir().unwrap().join(".cache")).join("trialrun-testbed")
}

/// Passes `found` on. If it is missing, the test is reported as skipped, or fails in CI.
pub fn needs<T>(what: &str, found: Option<T>) -> Option<T> {
    if found.is_none() {
        assert!(std::env::var_os("CI").is_none(), "this test needs {what}");
        let thread = std::thread::current();
        // Not through `eprintln`, which the test runner would swallow.
        let line = format!("skipped {}: it needs {what}\n", thread.name().unwrap_or("a test"));
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    found
}

#[derive(Clone, Copy)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl User {
    pub fn current() -> Self {
        Self { uid: rustix::process::geteuid().as_raw(), gid: rustix::process::getegid().as_raw() }
    }

    pub fn ordinary() -> Option<Self> {
        Self::named(ORDINARY_USER)
    }

    /// Has no subordinate ids.
    pub fn nobody() -> Option<Self> {
        Self::named("nobody")
    }

    fn named(name: &str) -> Option<Self> {
        let passwd = std::fs::read_to_string("/etc/passwd").unwrap();
        let row =
            passwd.lines().map(|it| it.split(':').collect::<Vec<_>>()).find(|it| it[0] == name);
        let user =
            row.map(|row| Self { uid: row[2].parse().unwrap(), gid: row[3].parse().unwrap() });
        needs(&format!("root, and the user {name}"), user.filter(|_| Self::current().uid == 0))
    }
}
