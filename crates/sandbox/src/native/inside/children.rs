//! The supervisor's event loop: everything that its children need while it waits.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, OFlags};
use rustix::io::Errno;
use rustix::pipe::PipeFlags;
use rustix::process::{self, Pid, WaitOptions};

use super::super::limits::Reading;
use super::super::wire::{Answer, Channel};
use super::followed::{Followed, read_some};
use super::gauge::Gauge;
use super::late::Late;
use super::launch::Launcher;
use super::processes::{self, Present, Process};
use super::sys;
use super::untrusted::Errand;
use super::watch::{Notice, Watch};
use crate::{Command, Exit, Side};

pub struct Children {
    pub launcher: Launcher,
    pub watch: Option<Watch>,
    pub late: Option<Late>,
    pub peephole: Option<Channel>,
    signals: OwnedFd,
    gauge: Gauge,
    foreground: Option<Followed>,
    /// The environment's own command, which runs in the background.
    resident: Option<Followed>,
    /// The end that keeps its input open.
    feed: Option<OwnedFd>,
    /// The processes that belong to the environment, not to the agent.
    spared: Present,
    /// The output of commands that have ended. It is read and dropped, or what they left running
    /// would block or die when it prints.
    spillways: Vec<OwnedFd>,
    reports: Vec<(Pid, Channel)>,
    /// Each with the command that it watches.
    listeners: Vec<(Pid, OwnedFd)>,
    errands: Vec<Errand>,
}

#[derive(Clone, Copy)]
enum Source {
    Signals,
    Output,
    ResidentOutput,
    Late,
    Spillway(usize),
    Report(usize),
    Listener(usize),
    Errand(usize),
    Harness,
    Peephole,
}

pub enum Woken {
    /// The running command has ended.
    Exit(Exit),
    Harness,
    Peephole,
}

impl Children {
    pub fn new(launcher: Launcher, gauge: Gauge, signals: OwnedFd) -> Self {
        let (spillways, reports, listeners, errands) = Default::default();
        let (watch, late, foreground, resident, feed, spared) = Default::default();
        Self {
            launcher,
            watch,
            late,
            peephole: None,
            signals,
            gauge,
            foreground,
            resident,
            feed,
            spared,
            spillways,
            reports,
            listeners,
            errands,
        }
    }

    pub fn start(&mut self, command: Command) -> io::Result<()> {
        self.follow(command, None).map(|it| self.foreground = Some(it))
    }

    pub fn settle(&mut self, command: Command, open_input: bool) -> io::Result<()> {
        let input;
        (input, self.feed) = open_input.then(open_pipe).transpose()?.unzip();
        self.follow(command, input).map(|it| self.resident = Some(it))
    }

    /// The resident's exit so far, and whether its own process has ended.
    pub fn resident(&self) -> Option<(Exit, bool)> {
        self.resident.as_ref().map(|it| (it.exit.clone(), self.is_over(it)))
    }

    /// From now on, [`Self::kill_agent_side`] leaves the present processes and their kin.
    pub fn spare_present(&mut self) {
        self.spared = Present::now(self.launcher.init.pid.as_raw_pid());
    }

    fn follow(&mut self, command: Command, input: Option<OwnedFd>) -> io::Result<Followed> {
        let input = input.map_or_else(|| holding(&command.stdin), Ok)?;
        let (pipe, output) = output_pipe()?;
        let streams = [input.as_fd(), output.as_fd(), output.as_fd()];
        let pid = self.launch(&command, streams, command.side == Side::Judge)?;
        let (pipe, exit) = (Some(pipe), Exit::default());
        Ok(Followed { pid, command, pipe, exit, ended: false })
    }

    fn followed(&mut self) -> impl Iterator<Item = &mut Followed> {
        self.foreground.iter_mut().chain(&mut self.resident)
    }

    fn is_over(&self, command: &Followed) -> bool {
        command.ended && self.reports.iter().all(|(pid, _)| *pid != command.pid)
    }

    pub fn launch(
        &mut self,
        command: &Command,
        streams: [BorrowedFd; 3],
        watched: bool,
    ) -> io::Result<Pid> {
        self.gauge.wake(command.side == Side::Judge);
        let (pid, report) = self.launcher.launch(command, streams, watched)?;
        self.reports.push((pid, report));
        Ok(pid)
    }

    pub fn interrupt(&mut self) {
        // What killed processes have used is not reported to anyone.
        self.sample(false);
        if let Some(foreground) = self.foreground.as_mut().filter(|it| !it.ended) {
            processes::kill_tree(foreground.pid, foreground.command.spare_detached);
            foreground.exit.stopped = true;
        }
    }

    /// Serves the children until the running command ends, or the harness speaks.
    pub fn wait(&mut self, harness: &Channel) -> io::Result<Woken> {
        loop {
            let is_over = self.foreground.as_ref().is_some_and(|it| self.is_over(it));
            if let Some(mut command) = self.foreground.take_if(|_| is_over) {
                command.drain();
                self.spillways.extend(command.pipe);
                return Ok(Woken::Exit(command.exit));
            }
            // Later entries first, so that removing one moves none that is still to come.
            for (source, events) in self.ready(harness)?.into_iter().rev() {
                match source {
                    Source::Harness => return Ok(Woken::Harness),
                    Source::Peephole => return Ok(Woken::Peephole),
                    Source::Signals => self.reap(),
                    Source::Output => _ = self.foreground.as_mut().map(Followed::read_output),
                    Source::ResidentOutput => _ = self.resident.as_mut().map(Followed::read_output),
                    Source::Late => self.late.iter_mut().for_each(Late::read_events),
                    Source::Spillway(index) => {
                        if read_some(&self.spillways[index]).is_ok_and(|it| it.is_empty()) {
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
            if self.gauge.due.is_some_and(|due| due <= Instant::now()) {
                self.sample(false);
            }
        }
    }

    fn ready(&self, harness: &Channel) -> io::Result<Vec<(Source, PollFlags)>> {
        let mut sources =
            vec![(Source::Harness, harness.0.as_fd()), (Source::Signals, self.signals.as_fd())];
        sources.extend(self.peephole.iter().map(|it| (Source::Peephole, it.0.as_fd())));
        let output = self.foreground.iter().flat_map(|it| &it.pipe);
        sources.extend(output.map(|it| (Source::Output, it.as_fd())));
        let output = self.resident.iter().flat_map(|it| &it.pipe);
        sources.extend(output.map(|it| (Source::ResidentOutput, it.as_fd())));
        sources.extend(self.late.iter().flat_map(Late::events).map(|it| (Source::Late, it)));
        sources.extend((0..).map(Source::Spillway).zip(self.spillways.iter().map(AsFd::as_fd)));
        sources.extend((0..).map(Source::Report).zip(self.reports.iter().map(|it| it.1.0.as_fd())));
        sources
            .extend((0..).map(Source::Listener).zip(self.listeners.iter().map(|it| it.1.as_fd())));
        sources
            .extend((0..).map(Source::Errand).zip(self.errands.iter().map(|it| it.status.as_fd())));
        let mut fds: Vec<_> = sources.iter().map(|it| PollFd::new(&it.1, PollFlags::IN)).collect();
        let pause = self.gauge.due.map(|due| due.saturating_duration_since(Instant::now()));
        let pause = pause.and_then(|it| Timespec::try_from(it).ok());
        rustix::io::retry_on_intr(|| poll(&mut fds, pause.as_ref()))?;
        let ready = sources.iter().zip(&fds).map(|(source, fd)| (source.0, fd.revents()));
        Ok(ready.filter(|(_, events)| !events.is_empty()).collect())
    }

    pub fn reading(&mut self) -> Reading {
        if !self.gauge.is_settled() {
            self.sample(true);
        }
        self.gauge.reading()
    }

    /// Kills the side that has passed a limit, and says so in its commands' output.
    fn sample(&mut self, thorough: bool) {
        let Some(breach) = self.gauge.sample(thorough) else { return };
        let is_hit = |side| if side == Side::Agent { breach.by_agent } else { breach.by_judge };
        for command in self.followed().filter(|it| !it.ended && is_hit(it.command.side)) {
            command.drain();
            let notice = format!("trialrun: killed at the sandbox's limit of {breach}\n");
            command.exit.output.push(notice.as_bytes());
        }
        if breach.by_agent {
            self.kill_until_gone(|it| it.launcher.init.signal_all(libc::SIGKILL));
        }
        if breach.by_judge {
            self.kill_until_gone(|_| processes::kill_each(processes::on_judge_side()));
        }
        self.gauge.forgive();
    }

    fn read_report(&mut self, index: usize) {
        let (pid, ref report) = self.reports[index];
        match report.receive_with::<Answer<()>>() {
            Ok((Ok(()), fds)) => self.listeners.extend(fds.into_iter().map(|fd| (pid, fd))),
            Ok((Err(why), _)) => {
                self.errands.iter().filter(|it| it.pid == pid).for_each(|it| it.complain(&why));
                if let Some(command) = self.followed().find(|it| it.pid == pid) {
                    command.exit.output.push(format!("{why}\n").as_bytes());
                    command.exit.unstarted = Some(why);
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
            let mut followed = self.foreground.iter_mut().chain(&mut self.resident);
            if let Some(command) = followed.find(|it| it.pid == pid && !it.ended) {
                (command.exit.code, command.ended) = (code, true);
                if code == 128 + libc::SIGKILL && !command.exit.stopped {
                    self.gauge.note_kill();
                }
            }
            self.errands.extract_if(.., |it| it.pid == pid).for_each(|it| it.finish(code));
        }
    }

    pub fn kill_agent_side(&mut self) {
        self.sample(false);
        self.kill_until_gone(|it| match it.spared.is_empty() {
            true => it.launcher.init.signal_all(libc::SIGKILL),
            false => processes::kill_each(it.spared.newcomers(it.launcher.init.pid.as_raw_pid())),
        });
    }

    /// `kill` says whether it found anything.
    fn kill_until_gone(&mut self, kill: impl Fn(&Self) -> bool) {
        // A killed process counts until it has left the kernel and been reaped.
        for _ in 0..5000 {
            if !kill(self) {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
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
            if !processes::kill_each(processes::on_judge_side()) {
                break;
            }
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

fn holding(bytes: &[u8]) -> io::Result<OwnedFd> {
    let mut file = File::from(rustix::fs::memfd_create("input", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind().map(|()| file.into())
}

fn output_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (read, write) = open_pipe()?;
    rustix::fs::fcntl_setfl(&read, OFlags::NONBLOCK)?;
    Ok((read, write))
}
