//! The supervisor's event loop: everything that its children need while it waits.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{MemfdFlags, OFlags};
use rustix::io::Errno;
use rustix::pipe::PipeFlags;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::super::wire::{Answer, Channel};
use super::late::Late;
use super::launch::Launcher;
use super::processes::{self, Process};
use super::sys;
use super::untrusted::Errand;
use super::watch::{Notice, Watch};
use crate::{Command, Exit, Side};

pub struct Children {
    pub launcher: Launcher,
    pub watch: Option<Watch>,
    pub late: Option<Late>,
    signals: OwnedFd,
    foreground: Option<Foreground>,
    /// The output of commands that have ended. It is read and dropped, or what they left running
    /// would block or die when it prints.
    spillways: Vec<OwnedFd>,
    reports: Vec<(Pid, Channel)>,
    /// Each with the command that it watches.
    listeners: Vec<(Pid, OwnedFd)>,
    errands: Vec<Errand>,
}

struct Foreground {
    pid: Pid,
    command: Command,
    pipe: Option<OwnedFd>,
    exit: Exit,
    ended: bool,
}

#[derive(Clone, Copy)]
enum Source {
    Signals,
    Output,
    Late,
    Spillway(usize),
    Report(usize),
    Listener(usize),
    Errand(usize),
    Harness,
}

impl Children {
    pub fn new(launcher: Launcher, signals: OwnedFd) -> Self {
        let (spillways, reports, listeners, errands) = Default::default();
        let (watch, late, foreground) = (None, None, None);
        Self { launcher, watch, late, signals, foreground, spillways, reports, listeners, errands }
    }

    pub fn start(&mut self, command: Command) -> io::Result<()> {
        let mut input = File::from(rustix::fs::memfd_create("input", MemfdFlags::CLOEXEC)?);
        input.write_all(&command.stdin)?;
        input.rewind()?;
        let (pipe, output) = output_pipe()?;
        let streams = [input.as_fd(), output.as_fd(), output.as_fd()];
        let pid = self.launch(&command, streams, command.side == Side::Judge)?;
        let (pipe, exit) = (Some(pipe), Exit::default());
        self.foreground = Some(Foreground { pid, command, pipe, exit, ended: false });
        Ok(())
    }

    pub fn launch(
        &mut self,
        command: &Command,
        streams: [BorrowedFd; 3],
        watched: bool,
    ) -> io::Result<Pid> {
        let (pid, report) = self.launcher.launch(command, streams, watched)?;
        self.reports.push((pid, report));
        Ok(pid)
    }

    pub fn interrupt(&mut self) {
        if let Some(foreground) = self.foreground.as_mut().filter(|it| !it.ended) {
            processes::kill_tree(foreground.pid, foreground.command.spare_detached);
            foreground.exit.stopped = true;
        }
    }

    /// Serves the children until the running command ends, giving its exit, or the harness speaks.
    pub fn wait(&mut self, harness: &Channel) -> io::Result<Option<Exit>> {
        loop {
            // Later entries first, so that removing one moves none that is still to come.
            for (source, events) in self.ready(harness)?.into_iter().rev() {
                match source {
                    Source::Harness => return Ok(None),
                    Source::Signals => self.reap(),
                    Source::Output => drop(self.read_output()),
                    Source::Late => self.late.iter_mut().for_each(Late::read_events),
                    Source::Spillway(index) => {
                        if rustix::io::read(&self.spillways[index], &mut [0; 1 << 14]) == Ok(0) {
                            self.spillways.remove(index);
                        }
                    }
                    Source::Report(index) => self.read_report(index),
                    Source::Listener(index) if events.contains(PollFlags::IN) => self.hear(index),
                    Source::Listener(index) => drop(self.listeners.remove(index)),
                    Source::Errand(index) => {
                        processes::kill_tree(self.errands.remove(index).pid, false)
                    }
                }
            }
            let is_over =
                |it: &Foreground| it.ended && self.reports.iter().all(|(pid, _)| *pid != it.pid);
            if self.foreground.as_ref().is_some_and(is_over) {
                // A pipe holds at most this many reads; anything later is from a process left behind.
                let _ = (0..64).all(|_| self.read_output());
                let foreground = self.foreground.take();
                return Ok(foreground.map(|it| {
                    self.spillways.extend(it.pipe);
                    it.exit
                }));
            }
        }
    }

    fn ready(&self, harness: &Channel) -> io::Result<Vec<(Source, PollFlags)>> {
        let mut sources =
            vec![(Source::Harness, harness.0.as_fd()), (Source::Signals, self.signals.as_fd())];
        let output = self.foreground.iter().flat_map(|it| &it.pipe);
        sources.extend(output.map(|it| (Source::Output, it.as_fd())));
        sources.extend(self.late.iter().flat_map(Late::events).map(|it| (Source::Late, it)));
        sources.extend((0..).map(Source::Spillway).zip(self.spillways.iter().map(AsFd::as_fd)));
        sources.extend((0..).map(Source::Report).zip(self.reports.iter().map(|it| it.1.0.as_fd())));
        sources
            .extend((0..).map(Source::Listener).zip(self.listeners.iter().map(|it| it.1.as_fd())));
        sources
            .extend((0..).map(Source::Errand).zip(self.errands.iter().map(|it| it.status.as_fd())));
        let mut fds: Vec<_> = sources.iter().map(|it| PollFd::new(&it.1, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut fds, None))?;
        let ready = sources.iter().zip(&fds).map(|(source, fd)| (source.0, fd.revents()));
        Ok(ready.filter(|(_, events)| !events.is_empty()).collect())
    }

    /// Whether there may be more.
    fn read_output(&mut self) -> bool {
        let Some(foreground) = &mut self.foreground else { return false };
        let mut buffer = [std::mem::MaybeUninit::uninit(); 1 << 16];
        match foreground.pipe.as_ref().map(|pipe| rustix::io::read(pipe, &mut buffer)) {
            Some(Ok(([], _))) => foreground.pipe = None,
            Some(Ok((bytes, _))) => {
                foreground.exit.output.push(bytes);
                return true;
            }
            _ => {}
        }
        false
    }

    fn read_report(&mut self, index: usize) {
        let (pid, report) = &self.reports[index];
        match report.receive_with::<Answer<()>>() {
            Ok((Ok(()), fds)) => self.listeners.extend(fds.into_iter().map(|fd| (*pid, fd))),
            Ok((Err(why), _)) => {
                self.errands.iter().filter(|it| it.pid == *pid).for_each(|it| it.complain(&why));
                if let Some(foreground) = self.foreground.as_mut().filter(|it| it.pid == *pid) {
                    foreground.exit.output.push(format!("{why}\n").as_bytes());
                    foreground.exit.unstarted = Some(why);
                }
            }
            Err(_) => drop(self.reports.remove(index)),
        }
    }

    fn hear(&mut self, index: usize) {
        let (command, listener) = &self.listeners[index];
        let Ok(raw) = sys::receive_notice(listener.as_fd()) else { return };
        let judge = self.foreground.as_ref().filter(|it| it.command.side == Side::Judge);
        let notice = Notice { raw, command: *command };
        let error = match (&mut self.watch, judge) {
            (Some(watch), Some(judge)) if judge.pid == *command && notice.asks_for_errand() => {
                let errand =
                    Errand::start(&self.launcher, &notice, listener.as_fd(), &judge.command, watch);
                match errand {
                    Ok((errand, report)) => {
                        self.reports.push((errand.pid, report));
                        return self.errands.push(errand);
                    }
                    Err(error) => Some(error.raw_os_error().unwrap_or(libc::EIO)),
                }
            }
            (Some(watch), _) => (!watch.allows(&notice)).then_some(libc::EACCES),
            (None, _) => None,
        };
        sys::answer_notice(listener.as_fd(), raw.id, error);
    }

    fn reap(&mut self) {
        let _ = rustix::io::read(&self.signals, &mut [0; 128]);
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            let code = status.exit_status().or(status.terminating_signal().map(|it| 128 + it));
            let code = code.unwrap_or(255);
            if let Some(foreground) = self.foreground.as_mut().filter(|it| it.pid == pid) {
                (foreground.exit.code, foreground.ended) = (code, true);
            }
            self.errands.extract_if(.., |it| it.pid == pid).for_each(|it| it.finish(code));
        }
    }

    pub fn kill_agent_side(&mut self) {
        // A killed process counts until it has left the kernel and been reaped.
        for _ in 0..5000 {
            if !self.launcher.init.signal_all(libc::SIGKILL) {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
            self.reap();
        }
    }

    pub fn survivors(&mut self) -> usize {
        self.reap();
        if !self.launcher.init.signal_all(0) {
            return 0;
        }
        let init = self.launcher.init.pid.as_raw_pid();
        Process::all().iter().filter(|it| it.on_agent_side && it.id != init).count().max(1)
    }

    pub fn kill_judge_side(&mut self) {
        self.errands.drain(..).for_each(|errand| processes::kill_tree(errand.pid, false));
        while !matches!(process::wait(WaitOptions::NOHANG), Err(Errno::CHILD)) {
            let left: Vec<_> = Process::all().into_iter().filter(|it| !it.on_agent_side).collect();
            if left.is_empty() {
                break;
            }
            left.iter().for_each(|it| processes::signal(it.id, Signal::KILL));
            std::thread::yield_now();
        }
        // Whatever still runs under these can no longer open a file for writing.
        self.listeners.clear();
    }
}

/// Any user may reopen a pipe made here, as programs do through `/dev/stdout`.
pub fn open_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (read, write) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
    rustix::fs::fchmod(&write, 0o666.into())?;
    Ok((read, write))
}

fn output_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (read, write) = open_pipe()?;
    rustix::fs::fcntl_setfl(&read, OFlags::NONBLOCK)?;
    Ok((read, write))
}
