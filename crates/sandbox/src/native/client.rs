//! The harness's handle on one native sandbox.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::de::DeserializeOwned;
use trialrun_core::{Blobs, Context, Digest, Error, Isolation, Limits, Peak, Result};

use super::Native;
use super::cgroup::Groups;
use super::helper::Helper;
use super::limits::{self, Bounds, Limit, Reading};
use super::processors::Share;
use super::step::BuildStep;
use super::stub::{Archive, stub};
use super::wire::{Channel, Job, Layout, Request, Volume};
use super::zygote::Zygote;
use crate::{
    Attached, Captured, Command, Content, Exit, Found, Image, JudgeRules, Judged, Peephole, Pulse,
    Sandbox, Selection, Side, Spec,
};

/// How often a running command's caller is asked whether to go on.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// The names of more would not fit in the options of one mount.
const MAX_LAYERS: usize = 100;

pub struct Client {
    // Ends the processes, so it is dropped before their groups.
    supervisor: Helper,
    _container: Option<Zygote>,
    provider: &'static str,
    address: Ipv4Addr,
    groups: Groups,
    _processors: Share,
    limits: Limits,
    /// What the machine was short of at the start.
    scarce: Vec<Limit>,
    single_user: bool,
}

impl Client {
    pub fn start(
        native: &Native,
        spec: &Spec,
        blobs: &dyn Blobs,
        step: Option<BuildStep>,
    ) -> Result<Self> {
        if spec.image.layers.len() > MAX_LAYERS {
            return Err(Error::new(format!("the image has more than {MAX_LAYERS} layers"))
                .hint("join some RUN or COPY steps"));
        }
        let stub = stub(spec, step.is_none()).context("cannot lay out the sandbox")?;
        let top = Digest::of(&stub);
        native.ensure_layer(top, || Ok(Box::new(io::Cursor::new(stub))))?;
        let container = native.containers.as_ref().map(|it| it.start(&spec.image, &spec.limits));
        let container = container.transpose()?;
        let groups = match &container {
            Some(zygote) => Groups::of_process(zygote.peer()?, &spec.limits),
            None => native.cgroups.make(&spec.limits),
        };
        let processors = native.processors.share(&spec.limits);
        let mut layout = Layout {
            workdir: spec.workdir.clone(),
            owner: spec.owner.clone().or(spec.image.user.clone()),
            step: step.as_ref().map(|it| it.key),
            restore: spec.restore.map(|_| raw(&spec.undo)),
            judge_has_secrets: spec.judge_has_secrets,
            bounds: Bounds {
                limits: spec.limits,
                memory_is_held: groups.holds(Limit::Memory),
                room: native.cgroups.room,
                processors: processors.ids.clone(),
            },
            ..layout_of(native, &spec.image)
        };
        layout.layers.insert(0, top);
        let mut streams = Vec::from_iter(spec.restore.map(|diff| blobs.open(diff)).transpose()?);
        let mut volumes = Vec::new();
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
                Content::Lent(folder) => {
                    layout
                        .lent
                        .extend(native.lent.iter().position(|it| it == folder).map(|it| (at, it)));
                    continue;
                }
                &Content::Volume { ref shared, ref home, read_only, fills } => {
                    layout.volumes.push(Volume { at, home: home.clone(), read_only, fills });
                    volumes.push(Vec::from_iter(shared.as_ref().map(AsFd::as_fd)));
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
        if let Some(step) = step {
            layout.mounts = step.mounts;
            streams.extend(step.streams);
        }
        let doors = groups.doors();
        let started =
            container.as_ref().unwrap_or(&native.zygote).fork(&Job::Supervise(layout), &doors);
        let started = started.and_then(|supervisor| {
            let channel = &supervisor.channel;
            let sent = streams.iter_mut().try_for_each(|it| channel.send_whole(it));
            match sent.and_then(|()| volumes.iter().try_for_each(|it| channel.send_with(&(), it))) {
                // A supervisor that stopped listening has said why.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                sent => supervisor.check(sent)?,
            }
            supervisor.hear().map(|scarce| (supervisor, scarce))
        });
        let (supervisor, scarce) = started.map_err(failed_to("start the sandbox"))?;
        Ok(Self {
            supervisor,
            _container: container,
            provider: native.containers.as_ref().map_or("native", |it| it.program),
            address: spec.address,
            groups,
            _processors: processors,
            limits: spec.limits,
            scarce,
            single_user: native.single_user().is_some(),
        })
    }

    /// Ends the sandbox, keeping its changes as a layer.
    pub fn commit(self) -> Result<Digest> {
        self.ask("keep the layer", &Request::Commit)
    }

    fn tell(&self, request: &Request) -> Result<()> {
        self.supervisor.check(self.supervisor.channel.send(request))
    }

    fn ask<T: DeserializeOwned>(&self, action: &str, request: &Request) -> Result<T> {
        self.tell(request).and_then(|()| self.supervisor.hear()).map_err(failed_to(action))
    }

    fn ask_for_descriptors<const N: usize>(
        &self,
        action: &str,
        request: &Request,
    ) -> Result<[OwnedFd; N]> {
        let heard = self.tell(request).and_then(|()| self.supervisor.hear_with::<()>());
        let fds = heard.map_err(failed_to(action))?.1;
        fds.try_into().map_err(|_| Error::new("this process has no descriptors left"))
    }

    fn upload(&self, action: &str, request: &Request, tar: &mut dyn Read) -> Result<()> {
        let supervisor = &self.supervisor;
        let sent =
            self.tell(request).and_then(|()| supervisor.check(supervisor.channel.send_whole(tar)));
        sent.and_then(|()| supervisor.hear()).map_err(failed_to(action))
    }

    fn download<T: DeserializeOwned>(
        &self,
        action: &str,
        request: &Request,
        out: &mut dyn Write,
    ) -> Result<T> {
        self.tell(request).and_then(|()| self.supervisor.download(out)).map_err(failed_to(action))
    }
}

/// The image's own files, with nothing on top.
pub fn layout_of(native: &Native, image: &Image) -> Layout {
    Layout {
        layers: image.layers.iter().rev().copied().collect(),
        on_host: image.on_host,
        on_container: image.engine_image.is_some(),
        hidden: if image.on_host { raw(&native.hidden) } else { Vec::new() },
        ..Layout::default()
    }
}

fn failed_to(action: &str) -> impl Fn(Error) -> Error {
    move |error| error.during(format_args!("cannot {action}"))
}

fn raw(paths: &[PathBuf]) -> Vec<OsString> {
    paths.iter().map(OsString::from).collect()
}

impl Sandbox for Client {
    fn isolation(&self) -> Isolation {
        let enforced = ["files", "network", "processes"].map(String::from).into();
        let mut it = Isolation { provider: self.provider.into(), enforced, ..Isolation::default() };
        let list = if self.single_user { &mut it.not_enforced } else { &mut it.enforced };
        list.push("users".into());
        limits::record(&mut it, &self.limits, &self.groups);
        it
    }

    fn listen(&mut self) -> Result<TcpListener> {
        self.ask_for_descriptors("open a port", &Request::Listen).map(|[socket]| socket.into())
    }

    fn listen_at(&mut self, path: &Path) -> Result<UnixListener> {
        let request = Request::ListenAt(path.into());
        self.ask_for_descriptors("open a socket", &request).map(|[socket]| socket.into())
    }

    fn divert(&mut self) -> Result<Option<(TcpListener, UdpSocket)>> {
        // A kernel without nftables leaves programs with the proxy variables alone.
        let sockets =
            self.ask_for_descriptors("divert connections", &Request::Divert(self.address));
        Ok(sockets.ok().map(|[connections, lookups]| (connections.into(), lookups.into())))
    }

    fn network(&mut self) -> Result<OwnedFd> {
        self.ask_for_descriptors("link two services", &Request::Network).map(|[it]| it)
    }

    fn link(&mut self, peer: Ipv4Addr, network: Option<OwnedFd>) -> Result<()> {
        self.tell(&Request::Link(self.address, peer))?;
        let network = Vec::from_iter(network.as_ref().map(AsFd::as_fd));
        self.supervisor.check(self.supervisor.channel.send_with(&(), &network))?;
        self.supervisor
            .hear()
            .map_err(failed_to("link two services, which takes the kernel's veth module"))
    }

    fn share(&mut self, at: &str) -> Result<OwnedFd> {
        self.ask_for_descriptors("share a volume", &Request::Share(at.into())).map(|[it]| it)
    }

    fn settle(&mut self, command: &Command, open_input: bool) -> Result<()> {
        self.ask("start a service", &Request::Settle(command.clone(), open_input))
    }

    fn pulse(&mut self) -> Result<Pulse> {
        self.ask("look at a service", &Request::Pulse)
    }

    fn spare_present(&mut self) -> Result<()> {
        self.ask("look at a service", &Request::SparePresent)
    }

    fn run(&mut self, command: &Command, go_on: &mut dyn FnMut() -> bool) -> Result<Exit> {
        self.tell(&Request::Run(command.clone()))?;
        while poll(&mut [PollFd::new(&self.supervisor.channel.0, PollFlags::IN)], Some(&TICK))
            != Ok(1)
        {
            if !go_on() {
                self.tell(&Request::Interrupt)?;
                break;
            }
        }
        self.supervisor.hear().map_err(failed_to(match command.side {
            Side::Agent => "run a command on the agent's side",
            Side::Judge => "run the judge's command",
        }))
    }

    fn attach(&mut self, command: &Command, terminal: Option<(u16, u16)>) -> Result<Attached> {
        let [input, output] = self
            .ask_for_descriptors("start a command", &Request::Attach(command.clone(), terminal))?;
        Ok(Attached { input: input.into(), output: output.into() })
    }

    fn kill_all(&mut self) -> Result<()> {
        self.ask("end the agent's processes", &Request::KillAll)
    }

    fn exceeded(&mut self) -> Option<&'static str> {
        self.gauge().0
    }

    fn shortage(&mut self) -> Option<&'static str> {
        self.scarce.first()?;
        self.exceeded().filter(|name| self.scarce.iter().any(|it| it.name() == *name))
    }

    fn gauge(&mut self) -> (Option<&'static str>, Peak) {
        let reading: Reading = self.ask("measure the sandbox", &Request::Gauge).unwrap_or_default();
        (self.groups.exceeded().or(reading.exceeded).map(Limit::name), reading.peak)
    }

    fn capture(&mut self, diff: &mut dyn Write, max_bytes: u64) -> Result<Captured> {
        self.download("capture the changes", &Request::Capture { max_bytes }, diff)
    }

    fn peephole(&mut self, max_bytes: u64) -> Result<Option<Peephole>> {
        let [socket] = self.ask_for_descriptors("open a channel", &Request::Peephole)?;
        let channel = Channel(socket.into());
        Ok(Some(Box::new(move || {
            let mut diff = Vec::new();
            channel.send(&max_bytes).ok()?;
            channel.receive_stream(|stream| stream.read_to_end(&mut diff)).ok()?;
            channel.receive::<bool>().ok()?.then_some(diff)
        })))
    }

    fn export(&mut self, files: &Selection, tar: &mut dyn Write) -> Result<Result<(), String>> {
        self.download("collect the submission", &Request::Export(files.clone()), tar)
    }

    fn import(&mut self, tar: &mut dyn Read, read_only: &[PathBuf]) -> Result<()> {
        self.upload("copy files in", &Request::Import { read_only: raw(read_only) }, tar)
    }

    fn read(&mut self, path: &Path, max_bytes: u64) -> Result<Result<Vec<u8>, String>> {
        self.tell(&Request::Read { path: path.into(), max_bytes })?;
        self.supervisor.check(self.supervisor.channel.receive())
    }

    fn in_image(&mut self, paths: &[PathBuf]) -> Result<Vec<Option<Found>>> {
        self.ask("look into the image", &Request::InImage(raw(paths)))
    }

    fn revert(&mut self, paths: &[PathBuf]) -> Result<Result<(), String>> {
        self.tell(&Request::Revert(raw(paths)))?;
        self.supervisor.check(self.supervisor.channel.receive())
    }

    fn open_judge(&mut self, tests: &mut dyn Read, rules: &JudgeRules) -> Result<()> {
        self.upload("lay out the tests", &Request::OpenJudge(rules.clone()), tests)
    }

    fn close_judge(&mut self) -> Result<Judged> {
        self.ask("collect the verdict", &Request::CloseJudge)
    }
}
