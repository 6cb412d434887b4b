//! The harness's handle on the process that sandboxes are forked from.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::fs::AtFlags;
use rustix::net::sockopt::socket_peercred;
use rustix::process::{Resource, Rlimit};
use trialrun_core::{Context, Error, Result, Timestamp};

use super::helper::Helper;
use super::ids::Ids;
use super::inside;
use super::wire::{Answer, Channel, Job, Outfit};

/// The name under which the binary is the zygote. It is all that a sandbox sees of our arguments.
pub const NAME: &str = "trialrun-sandbox";

/// Call this first in `main`: the sandbox starts the running binary again as its helper.
pub fn serve_if_asked() {
    // In a container, a loader may come first.
    if let Some(place) = std::env::args_os().take(2).position(|name| name == NAME)
        && (place == 0 || std::process::id() == 1)
    {
        std::process::exit(inside::serve(place == 1).is_err().into());
    }
}

pub struct Zygote {
    channel: Mutex<Channel>,
    process: Child,
    /// The folder that holds the layers.
    cache: Option<OwnedFd>,
    patience: Duration,
}

impl Zygote {
    pub fn start(folder: &Path, ids: Ids, outfit: Outfit, patience: Duration) -> Result<Self> {
        let (channel, far) = Channel::pair().context("cannot make a socket")?;
        let process = Command::new("/proc/self/exe")
            .arg0(NAME)
            .env_clear()
            .current_dir(folder)
            .stdin(OwnedFd::from(far.0))
            .stdout(Stdio::null())
            .spawn()
            .context("cannot start the sandbox helper")?;
        Self::greet(channel, process, outfit, patience, Some(ids)).map_err(|error| {
            error.during("the native sandbox is not available").hint(
                "it needs Linux 5.14 and user namespaces; `trialrun doctor` says what is missing",
            )
        })
    }

    /// `ids` are those to give to the user namespace that it makes, if it makes one.
    pub fn greet(
        channel: Channel,
        process: Child,
        outfit: Outfit,
        patience: Duration,
        ids: Option<Ids>,
    ) -> Result<Self> {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        let (now, number) =
            (Timestamp::now().as_microsecond(), STARTED.fetch_add(1, Ordering::Relaxed));
        let scratch = format!("{}-{now}-{number}", std::process::id());
        let greet = || {
            channel.0.set_read_timeout(Some(patience)).context(GONE)?;
            hear(&channel)?;
            ids.map_or(Ok(()), |it| it.map(process.id()))?;
            channel.send(&Outfit { scratch, ..outfit }).context(GONE)?;
            hear(&channel)
        };
        let greeted = greet();
        let mut zygote = Self { channel: Mutex::new(channel), process, cache: None, patience };
        zygote.cache = greeted?;
        Ok(zygote)
    }

    /// `path` is relative to the cache.
    pub fn has(&self, path: &str) -> bool {
        self.cache.iter().any(|it| rustix::fs::statat(it, path, AtFlags::empty()).is_ok())
    }

    /// Its process id, if it connected to us.
    pub fn peer(&self) -> Result<u32> {
        let peer =
            socket_peercred(&self.channel.lock().expect("no send panics").0).context(GONE)?;
        Ok(peer.pid.as_raw_pid() as u32)
    }

    /// Forks a process for the job.
    pub fn fork(&self, job: &Job, fds: &[BorrowedFd]) -> Result<Helper> {
        let (channel, far) = Channel::pair().context("cannot make a socket")?;
        let asked = self.channel.lock().expect("no send panics").send_with(&(), &[far.0.as_fd()]);
        drop(far);
        asked.context(GONE)?;
        let helper = Helper::greet(channel, self.patience)?;
        helper.check(helper.channel.send_with(job, fds)).map(|()| helper)
    }
}

impl Drop for Zygote {
    /// It ends once every sandbox has, and their files are gone.
    fn drop(&mut self) {
        let Ok(channel) = self.channel.get_mut() else { return };
        let _ = channel.0.shutdown(std::net::Shutdown::Write);
        if channel.receive::<()>().is_err_and(|it| it.kind() == std::io::ErrorKind::WouldBlock) {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
    }
}

const GONE: &str = "the sandbox's helper process is gone";

fn hear(channel: &Channel) -> Result<Option<OwnedFd>> {
    let (answer, mut fds) = channel.receive_with::<Answer<()>>().context(GONE)?;
    answer.map(|()| fds.pop()).map_err(Error::new)
}

/// Each trial holds a few descriptors, and the usual soft limit is 1024.
pub fn allow_descriptors() {
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let current = Some(maximum.unwrap_or(u64::MAX).min(1 << 20));
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current, maximum });
}
