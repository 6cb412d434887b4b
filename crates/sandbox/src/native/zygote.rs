//! The harness's handle on the process that sandboxes are forked from.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use rustix::process::{Resource, Rlimit};
use trialrun_core::{Context, Error, Result, Timestamp};

use super::helper::Helper;
use super::ids::Ids;
use super::inside;
use super::wire::{Answer, Channel, Job, Outfit};

/// The name under which the binary is the zygote. It is all that a sandbox sees of our arguments.
const NAME: &str = "trialrun-sandbox";

/// Call this first in `main`: the sandbox starts the running binary again as its helper.
pub fn serve_if_asked() {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        std::process::exit(inside::serve().is_err().into());
    }
}

pub struct Zygote {
    channel: Mutex<Channel>,
    process: Child,
    patience: Duration,
}

impl Zygote {
    pub fn start(
        folder: &Path,
        ids: Ids,
        files: Vec<(String, Vec<u8>)>,
        patience: Duration,
    ) -> Result<Self> {
        // Each trial holds a few descriptors, and the usual soft limit is 1024.
        let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
        let current = Some(maximum.unwrap_or(u64::MAX).min(1 << 20));
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current, maximum });

        let (channel, far) = Channel::pair().context("cannot make a socket")?;
        channel.0.set_read_timeout(Some(patience)).context(GONE)?;
        let process = Command::new("/proc/self/exe")
            .arg0(NAME)
            .env_clear()
            .current_dir(folder)
            .stdin(OwnedFd::from(far.0))
            .stdout(Stdio::null())
            .spawn()
            .context("cannot start the sandbox helper")?;
        let scratch = format!("{}-{}", std::process::id(), Timestamp::now().as_microsecond());
        let greet = || {
            hear(&channel)?;
            ids.map(process.id())?;
            channel.send(&Outfit { ids: ids.count(), scratch, files }).context(GONE)?;
            hear(&channel)
        };
        let greeted = greet().map_err(|error| {
            error.during("the native sandbox is not available").hint(
                "it needs Linux 5.14 and user namespaces; `trialrun doctor` says what is missing",
            )
        });
        let zygote = Self { channel: Mutex::new(channel), process, patience };
        greeted.map(|()| zygote)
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

fn hear(channel: &Channel) -> Result<()> {
    channel.receive::<Answer<()>>().context(GONE)?.map_err(Error::new)
}
