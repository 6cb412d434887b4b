//! Starts one command on the machine itself.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::{PoisonError, RwLock};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};

use super::paths::Paths;
use super::processes::MARK;
use super::profile::Profile;
use crate::Command;

pub const HOME: &str = "/root";
pub const TEMPORARY: &str = "/tmp";

static FORKING: RwLock<()> = RwLock::new(());

/// A process that is forked meanwhile would hold what `work` has open: a file that it writes could
/// not be run, and a descriptor not yet marked close-on-exec would stay in another trial.
pub fn without_forks<T>(work: impl FnOnce() -> T) -> T {
    let _held = FORKING.read().unwrap_or_else(PoisonError::into_inner);
    work()
}

/// One side's view of the machine.
pub struct Launcher {
    pub paths: Paths,
    pub profile: Option<Profile>,
}

impl Launcher {
    /// The error says why the program never began.
    pub fn spawn(&self, command: &Command, mark: &str, streams: [OwnedFd; 3]) -> io::Result<Child> {
        let is_root = |user: &&str| user.split(':').all(|it| ["root", "0"].contains(&it));
        if let Some(user) = command.user.as_deref().filter(|it| !is_root(it)) {
            return Err(io::Error::other(format!("this provider has no user `{user}`")));
        }
        let inward = |word: &OsString| match word == "/" {
            true => self.paths.real(word.as_ref()).into(),
            false => self.paths.word_inward(word),
        };
        let workdir = self.paths.real(command.workdir.as_ref());
        if !workdir.is_dir() {
            let shown = command.workdir.display();
            return Err(io::Error::other(format!("the working directory {shown} is missing")));
        }
        let defaults = [("HOME", HOME), ("TMPDIR", TEMPORARY)].map(|(a, b)| (a.into(), b.into()));
        let env = defaults.iter().chain(&command.env);
        let env: Vec<_> = env.map(|(name, it)| (name, self.paths.word_inward(it))).collect();
        let search = env.iter().rfind(|it| it.0 == "PATH").map_or("".as_ref(), |it| &*it.1);
        let mut argv: Vec<_> = command.argv.iter().map(inward).collect();
        let name = command.argv.first().cloned().unwrap_or_default();
        let cannot_run =
            |why: io::Error| io::Error::other(format!("cannot run {}: {why}", name.display()));
        let program = find(&inward(&name), search, &workdir).map_err(cannot_run)?;
        if is_bare_script(&program) {
            argv.insert(0, find("bash".as_ref(), search, &workdir)?.into());
        }
        argv.splice(..0, self.profile.iter().flat_map(Profile::wrapper));

        let mut process = std::process::Command::new(&argv[0]);
        let [input, output, errors] = streams;
        process.args(&argv[1..]).current_dir(&workdir).stdin(input).stdout(output).stderr(errors);
        process.env_clear().envs(env.iter().map(|(name, it)| (name, it))).env(MARK, mark);
        lead_a_session(&mut process);
        let _held = FORKING.write().unwrap_or_else(PoisonError::into_inner);
        process.spawn().map_err(cannot_run)
    }
}

/// Away from the user's terminal, which it could otherwise type into.
#[allow(unsafe_code)]
fn lead_a_session(process: &mut std::process::Command) {
    let detach = || {
        rustix::process::setsid()?;
        // It only succeeds where the input is a terminal.
        let _ = rustix::process::ioctl_tiocsctty(rustix::stdio::stdin());
        Ok(())
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { process.pre_exec(detach) };
}

/// `sandbox-exec` could tell of a missing program only in ways that a program can fake.
fn find(name: &OsStr, search: &OsStr, workdir: &Path) -> io::Result<PathBuf> {
    let folders = match name.as_bytes().contains(&b'/') {
        true => vec![PathBuf::new()],
        false => std::env::split_paths(search).collect(),
    };
    let runs = |path: &PathBuf| {
        path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
    };
    let found = folders.iter().map(|it| workdir.join(it).join(name)).find(runs);
    found.ok_or_else(|| io::Error::other("there is no such program"))
}

/// Text with no `#!` line, which Harbor's `bash -c` would run itself.
fn is_bare_script(program: &Path) -> bool {
    let (mut start, flags) = (Vec::new(), OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC);
    let file = rustix::fs::open(program, flags, Mode::empty()).map(File::from);
    file.is_ok_and(|it| it.take(64).read_to_end(&mut start).is_ok())
        && !start.starts_with(b"#!")
        && !start.contains(&0)
}

/// The outer end and the inner one.
pub fn open_terminal(rows: u16, columns: u16) -> io::Result<(File, File)> {
    let outer = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&outer, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&outer).and_then(|()| pty::unlockpt(&outer))?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let inner = rustix::fs::open(pty::ptsname(&outer, Vec::new())?, flags, Mode::empty())?;
    let size =
        rustix::termios::Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    rustix::termios::tcsetwinsize(&inner, size)?;
    Ok((outer.into(), inner.into()))
}
