//! A command whose output and exit are kept.

use std::os::fd::OwnedFd;

use rustix::process::Pid;

use crate::{Command, Exit};

pub struct Followed {
    pub pid: Pid,
    pub command: Command,
    pub pipe: Option<OwnedFd>,
    pub exit: Exit,
    pub ended: bool,
}

/// Every page of a buffer on the stack would be touched, and so copied again after each fork.
pub fn read_some(pipe: &OwnedFd) -> rustix::io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1 << 16);
    rustix::io::read(pipe, rustix::buffer::spare_capacity(&mut bytes))?;
    Ok(bytes)
}

impl Followed {
    /// Whether there may be more.
    pub fn read_output(&mut self) -> bool {
        match self.pipe.as_ref().map(read_some) {
            Some(Ok(bytes)) if bytes.is_empty() => self.pipe = None,
            Some(Ok(bytes)) => {
                self.exit.output.push(&bytes);
                return true;
            }
            _ => {}
        }
        false
    }

    /// A pipe holds at most so many reads; anything later is from a process left behind.
    pub fn drain(&mut self) {
        let _ = (0..64).all(|_| self.read_output());
    }
}
