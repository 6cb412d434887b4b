//! From a fork of the supervisor to the command's own program.

use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Gid, Uid};
use rustix::process::{self, DumpableBehavior, Pid, Resource, Rlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets, CpuSet, ThreadNameSpaceType as Space};

use super::super::limits::Bounds;
use super::super::wire::{Answer, Channel};
use super::account::Account;
use super::init::Init;
use super::{Doing, filter, sys};
use crate::{Command, Side};

/// Docker's default set.
const CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::NET_RAW)
    .union(CapabilitySet::SYS_CHROOT)
    .union(CapabilitySet::MKNOD)
    .union(CapabilitySet::AUDIT_WRITE)
    .union(CapabilitySet::SETFCAP);

pub struct Launcher {
    pub init: Init,
    pub ids: u32,
    /// A process joins each cgroup by writing to these.
    pub cgroups: Vec<OwnedFd>,
    pub bounds: Bounds,
    pub judge_has_secrets: bool,
}

impl Launcher {
    /// The channel brings the seccomp listener if the command is `watched`, then an error or, once
    /// the program has begun, its end.
    pub fn launch(
        &self,
        command: &Command,
        streams: [BorrowedFd; 3],
        watched: bool,
    ) -> io::Result<(Pid, Channel)> {
        let (report, far) = Channel::pair()?;
        let fork = || {
            sys::fork(libc::SIGCHLD, || {
                let Err(error) = self.become_command(command, streams, watched, &far);
                let _ = far.send::<Answer<()>>(&Err(error.to_string()));
                127
            })
        };
        if command.side == Side::Judge {
            return Ok((fork()?, report));
        }
        let own = process::pidfd_open(process::getpid(), process::PidfdFlags::empty())?;
        thread::move_into_thread_name_spaces(self.init.handle.as_fd(), Space::PROCESS_ID)?;
        let forked = fork();
        thread::move_into_thread_name_spaces(own.as_fd(), Space::PROCESS_ID)?;
        Ok((forked?, report))
    }

    fn become_command(
        &self,
        command: &Command,
        [input, output, errors]: [BorrowedFd; 3],
        watched: bool,
        report: &Channel,
    ) -> io::Result<Infallible> {
        // When memory runs out, the kernel is to kill a command, not the supervisor or the harness.
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        // Until `exec`, this is a copy of the supervisor among the agent's processes.
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        for cgroup in &self.cgroups {
            rustix::io::write(cgroup, b"0").doing("join a cgroup")?;
        }
        let mut spaces = Space::USER | Space::INTER_PROCESS_COMMUNICATION;
        spaces |= Space::HOST_NAME_AND_NIS_DOMAIN_NAME;
        spaces.set(Space::MOUNT, command.side == Side::Agent);
        thread::move_into_thread_name_spaces(self.init.handle.as_fd(), spaces)
            .doing("enter the sandbox")?;
        process::setsid()?;
        rustix::stdio::dup2_stdin(input)?;
        rustix::stdio::dup2_stdout(output)?;
        rustix::stdio::dup2_stderr(errors)?;
        // It only succeeds where the input is a terminal.
        let _ = process::ioctl_tiocsctty(input);
        // From here on the sandbox's links are followed, so nothing outside may be within reach.
        sys::close_all_but(report.0.as_fd());
        process::chdir("/")?;
        let account = Account::look_up(command.user.as_deref())?;
        if watched {
            let listener = sys::install_listener(&filter::writes()).doing("watch the judge")?;
            report.send_with::<Answer<()>>(&Ok(()), &[listener.as_fd()])?;
        }
        if self.judge_has_secrets && command.side == Side::Agent {
            sys::install_filter(&filter::no_capture()).doing("keep the judge's traffic private")?;
        }
        self.limit()?;
        self.give_up_privileges(&account)?;
        process::chdir(&command.workdir)
            .doing(format_args!("enter the working directory {}", command.workdir.display()))?;
        sys::reset_signals();
        execute(command, &account.home)
    }

    fn limit(&self) -> io::Result<()> {
        if !self.bounds.processors.is_empty() {
            let mut processors = CpuSet::new();
            self.bounds.processors.iter().for_each(|id| processors.set(*id));
            // It fails only if they have all been taken from us since.
            let _ = thread::sched_setaffinity(None, &processors);
        }
        // This stops a fork bomb between two samples, far enough past the limit to be seen there.
        let processes = self.bounds.processes() + self.bounds.processes() / 8 + 8;
        for (resource, limit) in [(Resource::Nproc, processes), (Resource::Core, 0)] {
            let limit = Some(process::getrlimit(resource).maximum.unwrap_or(limit).min(limit));
            process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
        }
        Ok(())
    }

    fn give_up_privileges(&self, account: &Account) -> io::Result<()> {
        for bit in (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
            // The first capability that this kernel does not know ends the list.
            match CAPABILITIES.contains(bit) {
                true => {}
                false => match thread::remove_capability_from_bounding_set(bit) {
                    Err(rustix::io::Errno::INVAL) => break,
                    dropped => dropped?,
                },
            }
        }
        let (effective, permitted) = (CAPABILITIES, CAPABILITIES);
        let inheritable = CapabilitySet::empty();
        thread::set_capabilities(None, CapabilitySets { effective, permitted, inheritable })?;
        if self.ids == 1 {
            return match (account.uid, account.gid) {
                (0, 0) => Ok(()),
                _ => Err(io::Error::other(
                    "with no subordinate ids, a sandbox has no user but root; `trialrun doctor` gives the fix",
                )),
            };
        }
        let (uid, gid) = (Uid::from_raw(account.uid), Gid::from_raw(account.gid));
        let groups: Vec<_> = account.groups.iter().copied().map(Gid::from_raw).collect();
        thread::set_thread_groups(&groups)?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        Ok(thread::set_thread_res_uid(uid, uid, uid)?)
    }
}

fn execute(command: &Command, home: &str) -> io::Result<Infallible> {
    let text = |text: &OsStr| CString::new(text.as_bytes());
    let value = |name: &str| command.env.iter().find(|it| it.0 == name).map(|it| &it.1);
    let home = value("HOME").is_none().then(|| (OsString::from("HOME"), OsString::from(home)));
    let pair = |(name, value): &(OsString, OsString)| text(&[&**name, value].join("=".as_ref()));
    let env = command.env.iter().chain(&home).map(pair).collect::<Result<Vec<_>, _>>()?;
    let mut argv = command.argv.iter().map(|it| text(it)).collect::<Result<Vec<_>, _>>()?;
    let attempt = |name: &OsStr, argv: &[CString]| -> io::Result<io::Error> {
        let mut candidates = vec![PathBuf::from(name)];
        if !name.as_bytes().contains(&b'/') {
            let folders = std::env::split_paths(value("PATH").map_or("".as_ref(), |it| &**it));
            candidates = folders.map(|folder| folder.join(name)).collect();
        }
        let mut failure = io::Error::from_raw_os_error(libc::ENOENT);
        for candidate in &candidates {
            let error = sys::execute(&text(candidate.as_os_str())?, argv, &env);
            if error.kind() != io::ErrorKind::NotFound {
                failure = error;
            }
        }
        Ok(failure)
    };
    let name = command.argv.first().cloned().unwrap_or_default();
    let mut failure = attempt(&name, &argv)?;
    if failure.raw_os_error() == Some(libc::ENOEXEC) {
        // A script with no `#!` line, which Harbor's `bash -c` would run itself.
        argv.insert(0, c"bash".into());
        failure = attempt("bash".as_ref(), &argv)?;
    }
    if failure.kind() == io::ErrorKind::NotFound && Path::new(&name).is_file() {
        failure = io::Error::other("the interpreter that it names is missing");
    }
    Err(failure).doing(format_args!("run {}", name.display()))
}
