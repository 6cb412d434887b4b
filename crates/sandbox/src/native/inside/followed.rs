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

impl Followed {
    /// Whether there may be more.
    pub fn read_output(&mut self) -> bool {
        let mut buffer = [std::mem::MaybeUninit::uninit(); 1 << 16];
        match self.pipe.as_ref().map(|pipe| rustix::io::read(pipe, &mut buffer)) {
            Some(Ok(([], _))) => self.pipe = None,
            Some(Ok((bytes, _))) => {
                self.exit.output.push(bytes);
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
