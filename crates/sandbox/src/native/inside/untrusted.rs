//! `untrusted COMMAND...`: lets a grader run submitted code on the agent's side, where there are
//! no tests and no verdict files.
//!
//! The script opens a path that does not exist. The supervisor hears of that through seccomp, runs
//! the script's arguments, and hands it a pipe on which their exit code will come.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use rustix::process::{self, Pid, PidfdFlags, PidfdGetfdFlags};

use super::super::wire::Channel;
use super::children::open_pipe;
use super::launch::Launcher;
use super::watch::{Notice, Watch};
use super::{processes, sys};
use crate::Command;

pub const ERRAND_PATH: &str = "/dev/trialrun/errand";

pub const UNTRUSTED_SCRIPT: &str = r#"#!/bin/sh
if [ $# -eq 0 ]; then
    echo "usage: untrusted COMMAND [ARGUMENT...]" >&2
    exit 2
fi
read -r code <>/dev/trialrun/errand || exit 126
exit "$code"
"#;

pub struct Errand {
    pub pid: Pid,
    /// Polls as an error once the script is gone.
    pub status: OwnedFd,
    errors: OwnedFd,
}

impl Errand {
    pub fn start(
        launcher: &Launcher,
        notice: &Notice,
        listener: BorrowedFd,
        judge: &Command,
        watch: &mut Watch,
    ) -> io::Result<(Self, Channel)> {
        let script = notice.caller();
        let handle =
            process::pidfd_open(Pid::from_raw(script).unwrap_or(Pid::INIT), PidfdFlags::empty())?;
        let stream = |fd| process::pidfd_getfd(&handle, fd, PidfdGetfdFlags::empty());
        let (input, output, errors) = (stream(0)?, stream(1)?, stream(2)?);
        let variable = |pair: &std::ffi::OsString| {
            let mut parts = pair.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
            let (name, value) = (parts.next()?, parts.next()?);
            let is_private = watch.rules.private_env.iter().any(|it| name == it.as_str());
            (!is_private).then(|| (name.to_owned(), value.to_owned()))
        };
        let command = Command {
            // The shell and the script come first.
            argv: processes::strings(script, "cmdline").into_iter().skip(2).collect(),
            env: processes::strings(script, "environ").iter().filter_map(variable).collect(),
            workdir: std::fs::read_link(format!("/proc/{script}/cwd"))?.into(),
            user: judge.user.clone(),
            ..Command::default()
        };
        let (waiting, status) = open_pipe()?;
        sys::answer_with_descriptor(listener, notice.raw.id, waiting.as_fd())?;
        let (pid, report) =
            launcher.launch(&command, [input.as_fd(), output.as_fd(), errors.as_fd()], true)?;
        watch.errands.push(pid);
        Ok((Self { pid, status, errors }, report))
    }

    pub fn complain(&self, why: &str) {
        // The stream is the judge's to fill, and this process must never wait on it.
        let mut fds = [rustix::event::PollFd::new(&self.errors, rustix::event::PollFlags::OUT)];
        if rustix::event::poll(&mut fds, Some(&Default::default())) == Ok(1) {
            let _ = rustix::io::write(&self.errors, format!("untrusted: {why:.500}\n").as_bytes());
        }
    }

    pub fn finish(self, code: i32) {
        let _ = rustix::io::write(&self.status, format!("{code}\n").as_bytes());
    }
}
