//! Docker and Podman. Each sandbox is a container of the engine's, on the engine's image and under
//! its limits. The container's first process is our zygote, which makes the same sandbox inside it
//! as it does on the machine itself, so verdicts are guarded alike.

mod images;
mod kit;

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use trialrun_core::{Context, Digest, Error, Limits, Result};

use self::kit::Kit;
use super::inside::SYSTEM_FOLDERS;
use super::limits::Bounds;
use super::wire::{Channel, Outfit};
use super::zygote::{NAME, Zygote};
use crate::Image;

/// All that we mount in a container lies here, which is no part of its image.
pub const KIT: &str = "/dev/.trialrun";

/// Only the zygote gets these rights. It gives them up, and installs a filter of its own, before
/// any program of the image runs; so nothing of the image may run unasked, or be loaded into it.
const FLAGS: &str = "run --rm --sig-proxy=false --network=none --user=0:0 --log-driver=none \
    --cap-add=SYS_ADMIN --cap-add=SETFCAP --security-opt=seccomp=unconfined \
    --security-opt=apparmor=unconfined --security-opt=label=disable --pull=never \
    --no-healthcheck --env=LD_PRELOAD= --env=LD_AUDIT= --label=trialrun=sandbox";

const PODMAN_FLAGS: &str = "--security-opt=unmask=ALL --image-volume=ignore --systemd=false";

/// The zygote, the supervisor and init.
const OWN_PROCESSES: u64 = 3;

const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

pub struct Containers {
    /// `docker` or `podman`.
    pub program: &'static str,
    folder: PathBuf,
    /// Holds layers and scratch folders, as the cache folder does for the native provider.
    volume: String,
    kit: Kit,
    outfit: Outfit,
    patience: Duration,
}

impl Containers {
    pub fn new(
        program: &'static str,
        folder: &Path,
        outfit: Outfit,
        patience: Duration,
    ) -> Result<Self> {
        let folder = fs::canonicalize(folder).context("cannot find the cache folder")?;
        let volume = format!("trialrun-{}", Digest::of_value(&folder.to_string_lossy()).short());
        let kit = Kit::gather(&folder).context("cannot gather the files that a container needs")?;
        let containers = Self { program, folder, volume, kit, outfit, patience };
        containers.ensure_empty().map(|()| containers)
    }

    /// What the engine's command prints.
    fn ask(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let output = self.command().args(arguments).stdout(Stdio::piped()).output();
        let output = output.context(format_args!("cannot run {}", self.program))?;
        let failure = || Error::new(String::from_utf8_lossy(&output.stderr).trim());
        if output.status.success() { Ok(output.stdout) } else { Err(failure()) }
    }

    /// Ctrl-C is for the harness, which then ends the containers in order.
    fn command(&self) -> Command {
        let mut command = Command::new(self.program);
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null());
        command
    }

    /// It ends, and the engine removes it, when the harness hangs up, however that comes about.
    pub fn start(&self, image: &Image, limits: &Limits) -> Result<Zygote> {
        let action = format!("cannot start a {} container", self.program);
        let meeting = tempfile::tempdir_in(&self.folder).context(&action)?;
        // A socket's own path can only be so long.
        let near = File::open(meeting.path()).context(&action)?;
        let listener = UnixListener::bind(format!("/proc/self/fd/{}/socket", near.as_raw_fd()));
        let (listener, log) = (listener.context(&action)?, meeting.path().join("log"));

        let mut command = self.command();
        command.args(FLAGS.split(' '));
        command.args(PODMAN_FLAGS.split(' ').filter(|_| self.program == "podman"));
        command.args(self.limit_flags(limits));
        command.arg(format!("--volume={}:{KIT}/cache", self.volume));
        command.arg(format!("--workdir={KIT}/cache"));
        let mut shown = vec![(meeting.path().join("socket"), "socket".to_owned())];
        shown.extend(self.kit.files.iter().cloned());
        let system = SYSTEM_FOLDERS.map(|name| (Path::new("/").join(name), format!("host/{name}")));
        shown.extend(
            system.into_iter().filter(|it| image.on_host && it.0.is_dir() && !it.0.is_symlink()),
        );
        let lent = (0..).map(|number| format!("lent/{number}"));
        shown.extend(self.outfit.lent.iter().map(PathBuf::from).zip(lent.clone()));
        command.args(shown.iter().map(|(source, name)| bind(source, name)));
        command.arg(format!("--entrypoint={}", self.kit.argv[0]));
        command.arg(image.engine_image.as_deref().unwrap_or(images::EMPTY));
        command.args(&self.kit.argv[1..]).arg(NAME);

        let process = File::create(&log).and_then(|log| command.stderr(log).spawn());
        let mut process = process.context(&action)?;
        let channel = self.meet(&listener, &mut process).ok_or_else(|| {
            let _ = process.kill().and_then(|()| process.wait());
            Error::new(fs::read_to_string(&log).unwrap_or_default().trim()).during(&action).hint(
                "the engine must run on this machine's own kernel, and allow --cap-add=SYS_ADMIN",
            )
        })?;
        let lent =
            lent.take(self.outfit.lent.len()).map(|it| format!("{KIT}/{it}").into()).collect();
        let outfit = Outfit { lent, ..self.outfit.clone() };
        Zygote::greet(channel, process, outfit, self.patience, None).map_err(|it| it.during(action))
    }

    fn meet(&self, listener: &UnixListener, process: &mut Child) -> Option<Channel> {
        let began = Instant::now();
        while poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&TICK)) != Ok(1) {
            if process.try_wait().ok()?.is_some() || began.elapsed() > self.patience {
                return None;
            }
        }
        listener.accept().ok().map(|it| Channel(it.0))
    }

    fn limit_flags(&self, limits: &Limits) -> Vec<String> {
        let cores = trialrun_plumbing::cores();
        let flags = [
            limits.memory_mb.map(|it| format!("--memory={it}m")),
            limits.memory_mb.map(|it| format!("--memory-swap={it}m")),
            // An engine refuses more than the machine has.
            limits.cpus.map(|it| format!("--cpus={:.3}", it.clamp(0.01, cores as f64))),
            Some(format!(
                "--pids-limit={}",
                Bounds { limits: *limits, ..Bounds::default() }.processes() + OWN_PROCESSES
            )),
        ];
        flags.into_iter().flatten().collect()
    }
}

/// The flag's value is a row of CSV.
fn bind(source: &Path, name: &str) -> OsString {
    let source = source.to_string_lossy().replace('"', "\"\"");
    format!("--mount=type=bind,readonly=true,target={KIT}/{name},\"source={source}\"").into()
}
