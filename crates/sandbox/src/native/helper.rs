//! The harness's end of the channel to a process forked from the zygote.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::process::{Signal, pidfd_send_signal};
use serde::de::DeserializeOwned;
use trialrun_core::{Error, Result};

use super::wire::{Answer, Channel};

pub struct Helper {
    pub channel: Channel,
    process: Option<OwnedFd>,
    patience: Duration,
}

impl Helper {
    /// Waits for the process to introduce itself. One that is ever silent for longer than
    /// `patience`, when an answer is due, is killed.
    pub fn greet(channel: Channel, patience: Duration) -> Result<Self> {
        let mut helper = Self { channel, process: None, patience };
        let socket = &helper.channel.0;
        let limited =
            socket.set_read_timeout(Some(patience)).and(socket.set_write_timeout(Some(patience)));
        helper.check(limited)?;
        helper.process = helper.hear_with::<()>()?.1.pop();
        Ok(helper)
    }

    pub fn hear<T: DeserializeOwned>(&self) -> Result<T> {
        self.hear_with().map(|(answer, _)| answer)
    }

    pub fn hear_with<T: DeserializeOwned>(&self) -> Result<(T, Vec<OwnedFd>)> {
        let (answer, fds) = self.check(self.channel.receive_with::<Answer<T>>())?;
        Ok((answer.map_err(Error::new)?, fds))
    }

    /// Copies a stream to `out`, and gives the answer that follows it.
    pub fn download<T: DeserializeOwned>(&self, out: &mut dyn io::Write) -> Result<T> {
        self.check(self.channel.receive_stream(|stream| io::copy(stream, out)))?;
        self.hear()
    }

    /// After any failure on the channel, the two ends are out of step for good.
    pub fn check<T>(&self, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| {
            let _ = self.channel.0.shutdown(Shutdown::Write);
            match error.kind() {
                ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                    let _ = self.process.as_ref().map(|it| pidfd_send_signal(it, Signal::KILL));
                    let _ = self.channel.0.shutdown(Shutdown::Read);
                    Error::new(format!(
                        "the sandbox did not answer within {} s",
                        self.patience.as_secs_f64()
                    ))
                    .hint("on a very slow disk, raise TRIALRUN_SANDBOX_PATIENCE_SEC")
                }
                ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => {
                    Error::new("the sandbox's own process is gone")
                }
                _ => Error::new(error),
            }
        })
    }
}

impl Drop for Helper {
    /// It hangs up in turn once its processes and files are gone.
    fn drop(&mut self) {
        let _ = self.channel.0.shutdown(Shutdown::Write);
        let _ = self.check(io::copy(&mut &self.channel.0, &mut io::sink()));
    }
}
