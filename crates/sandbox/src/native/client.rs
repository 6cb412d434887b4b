//! The harness's handle on one native sandbox.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::de::DeserializeOwned;
use trialrun_core::{Blobs, Context, Digest, Error, Isolation, Limits, Result};

use super::Native;
use super::cgroup::Groups;
use super::stub::{Archive, stub};
use super::wire::{Answer, Channel, Job, Layout, Request};
use super::zygote::{GONE, hear};
use crate::{
    Attached, Captured, Command, Content, Exit, Found, JudgeRules, Judged, Sandbox, Selection, Spec,
};

/// How often a running command's caller is asked whether to go on.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// A supervisor that is silent for this long, other than while a command runs, is given up on.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Client {
    channel: Channel,
    groups: Groups,
    limits: Limits,
    single_user: bool,
}

impl Client {
    pub fn start(native: &Native, spec: &Spec, blobs: &dyn Blobs) -> Result<Self> {
        let stub =
            stub(spec.folders.iter().map(|it| &*it.at)).context("cannot lay out the sandbox")?;
        let top = Digest::of(&stub);
        native.ensure_layer(top, || Ok(Box::new(io::Cursor::new(stub))))?;
        let groups = native.cgroups.make(&spec.limits);
        let uncapped_mb = spec.limits.memory_mb.filter(|_| groups.memory.is_none());
        let mut layout = Layout {
            layers: [top].into_iter().chain(spec.image.layers.iter().rev().copied()).collect(),
            on_host: spec.image.on_host,
            hidden: if spec.image.on_host { raw(&native.hidden) } else { Vec::new() },
            workdir: spec.workdir.clone(),
            restore: spec.restore.map(|_| raw(&spec.undo)),
            private: Vec::new(),
            shared: Vec::new(),
            data_bytes: uncapped_mb.map(|megabytes| megabytes.saturating_mul(1 << 20)),
        };
        let mut streams = Vec::from_iter(spec.restore.map(|diff| blobs.open(diff)).transpose()?);
        for folder in &spec.folders {
            let at = folder.at.clone();
            let stream: Box<dyn Read + Send> = match &folder.content {
                Content::Private(tar) => blobs.open(*tar)?,
                Content::File(name, bytes) => {
                    let mut tar = Archive::default();
                    let tar = tar.file(name, bytes).and_then(|()| tar.0.into_inner());
                    Box::new(io::Cursor::new(tar.context("cannot lay out the sandbox")?))
                }
                Content::Shared(tar) => {
                    native.ensure_layer(*tar, || Ok(blobs.open(*tar)?))?;
                    layout.shared.push((at, *tar, String::new()));
                    continue;
                }
                Content::Installed(image) => {
                    layout.shared.extend(image.layers.last().map(|top| (at.clone(), *top, at)));
                    continue;
                }
            };
            layout.private.push(at);
            streams.push(stream);
        }
        let doors: Vec<_> =
            groups.memory.iter().chain(&groups.cpu).map(|it| it.door.as_fd()).collect();
        let channel = native.zygote.fork(&Job::Supervise(layout), &doors)?;
        channel.0.set_read_timeout(Some(PATIENCE)).context(GONE)?;
        channel.0.set_write_timeout(Some(PATIENCE)).context(GONE)?;
        let client = Self {
            channel,
            groups,
            limits: spec.limits,
            single_user: native.single_user().is_some(),
        };
        if let Err(error) = streams.iter_mut().try_for_each(|it| client.channel.send_whole(it)) {
            let _ = client.channel.0.shutdown(Shutdown::Write);
            // A supervisor that stopped listening has said why.
            if error.kind() != io::ErrorKind::BrokenPipe {
                return Err(error).context("cannot fill the sandbox");
            }
        }
        hear::<()>(&client.channel).map(|()| client)
    }

    /// Ends the sandbox, keeping its changes as a layer.
    pub fn commit(self) -> Result<Digest> {
        self.ask("keep the layer", &Request::Commit)
    }

    fn tell(&self, request: &Request) -> Result<()> {
        self.channel.send(request).context(GONE)
    }

    fn answer<T: DeserializeOwned>(&self, action: &str) -> Result<T> {
        hear(&self.channel).map_err(|error| error.during(format_args!("cannot {action}")))
    }

    fn ask<T: DeserializeOwned>(&self, action: &str, request: &Request) -> Result<T> {
        self.tell(request)?;
        self.answer(action)
    }

    fn ask_for_descriptors<const N: usize>(&self, request: &Request) -> Result<[OwnedFd; N]> {
        self.tell(request)?;
        let (answer, fds) = self.channel.receive_with::<Answer<()>>().context(GONE)?;
        answer.map_err(Error::new)?;
        fds.try_into().map_err(|_| Error::new("this process has no descriptors left"))
    }

    fn upload(&self, action: &str, request: &Request, tar: &mut dyn Read) -> Result<()> {
        self.tell(request)?;
        self.channel.send_whole(tar).context(format_args!("cannot {action}"))?;
        self.answer(action)
    }

    fn download<T: DeserializeOwned>(
        &self,
        action: &str,
        request: &Request,
        out: &mut dyn Write,
    ) -> Result<T> {
        self.tell(request)?;
        let copied = self.channel.receive_stream(|stream| io::copy(stream, out));
        let answer = self.answer(action);
        copied.context(format_args!("cannot {action}")).and(answer)
    }
}

fn raw(paths: &[PathBuf]) -> Vec<OsString> {
    paths.iter().map(OsString::from).collect()
}

impl Sandbox for Client {
    fn isolation(&self) -> Isolation {
        let limits = [
            ("files", true, true),
            ("network", true, true),
            ("processes", true, true),
            ("users", true, !self.single_user),
            ("memory", self.limits.memory_mb.is_some(), self.groups.memory.is_some()),
            ("cpus", self.limits.cpus.is_some(), self.groups.cpu.is_some()),
            ("storage", self.limits.storage_mb.is_some(), false),
        ];
        let names = |held: bool| {
            limits.iter().filter(|it| it.1 && it.2 == held).map(|it| it.0.into()).collect()
        };
        Isolation { provider: "native".into(), enforced: names(true), not_enforced: names(false) }
    }

    fn listen(&mut self) -> Result<TcpListener> {
        self.ask_for_descriptors(&Request::Listen).map(|[socket]| socket.into())
    }

    fn run(&mut self, command: &Command, go_on: &mut dyn FnMut() -> bool) -> Result<Exit> {
        self.tell(&Request::Run(command.clone()))?;
        while poll(&mut [PollFd::new(&self.channel.0, PollFlags::IN)], Some(&TICK)) != Ok(1) {
            if !go_on() {
                self.tell(&Request::Interrupt)?;
                break;
            }
        }
        self.answer("run a command")
    }

    fn attach(&mut self, command: &Command, terminal: Option<(u16, u16)>) -> Result<Attached> {
        let [input, output] =
            self.ask_for_descriptors(&Request::Attach(command.clone(), terminal))?;
        Ok(Attached { input: input.into(), output: output.into() })
    }

    fn kill_all(&mut self) -> Result<()> {
        self.ask("end the agent's processes", &Request::KillAll)
    }

    fn ran_out_of_memory(&self) -> bool {
        self.groups.memory.as_ref().is_some_and(|group| group.has_killed())
    }

    fn capture(&mut self, diff: &mut dyn Write, max_bytes: u64) -> Result<Captured> {
        self.download("capture the changes", &Request::Capture { max_bytes }, diff)
    }

    fn export(&mut self, files: &Selection, tar: &mut dyn Write) -> Result<Result<(), String>> {
        self.download("collect the submission", &Request::Export(files.clone()), tar)
    }

    fn import(&mut self, tar: &mut dyn Read, read_only: &[PathBuf]) -> Result<()> {
        self.upload("copy files in", &Request::Import { read_only: raw(read_only) }, tar)
    }

    fn read(&mut self, path: &Path, max_bytes: u64) -> Result<Result<Vec<u8>, String>> {
        self.tell(&Request::Read { path: path.into(), max_bytes })?;
        self.channel.receive().context(GONE)
    }

    fn in_image(&mut self, paths: &[PathBuf]) -> Result<Vec<Option<Found>>> {
        self.ask("look into the image", &Request::InImage(raw(paths)))
    }

    fn revert(&mut self, paths: &[PathBuf]) -> Result<Result<(), String>> {
        self.tell(&Request::Revert(raw(paths)))?;
        self.channel.receive().context(GONE)
    }

    fn open_judge(&mut self, tests: &mut dyn Read, rules: &JudgeRules) -> Result<()> {
        self.upload("lay out the tests", &Request::OpenJudge(rules.clone()), tests)
    }

    fn close_judge(&mut self) -> Result<Judged> {
        self.ask("collect the verdict", &Request::CloseJudge)
    }
}

impl Drop for Client {
    /// The supervisor hangs up in turn once its processes and files are gone.
    fn drop(&mut self) {
        let _ = self.channel.0.shutdown(Shutdown::Write);
        let _ = io::copy(&mut &self.channel.0, &mut io::sink());
    }
}
