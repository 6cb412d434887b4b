//! The first process on the agent's side. It holds the namespaces, reaps orphans, and can signal
//! every process there at once.

use std::fs;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::net::{AddressFamily, SocketType};
use rustix::process::{self, Pid, PidfdFlags};
use rustix::thread::{self, ThreadNameSpaceType as Space};

use super::super::wire::{Answer, Channel};
use super::root::{mount_processes, seal_kernel_settings};
use super::zygote::answer;
use super::{Doing, sys};

const KERNEL_SETTINGS: [(&str, &str); 2] = [
    // A nested user namespace could undo the pins on the judge's folders.
    ("user/max_user_namespaces", "0"),
    // As under Docker.
    ("net/ipv4/ip_unprivileged_port_start", "0"),
];

/// The ids that a sandbox has, from 0 up.
#[derive(Clone, Copy)]
pub struct Users {
    pub count: u32,
    /// Its root may be the machine's, though with no capability there.
    pub are_real: bool,
}

pub struct Init {
    pub pid: Pid,
    pub handle: OwnedFd,
    channel: Channel,
}

impl Init {
    /// Also moves this process into the sandbox's network.
    pub fn start(users: Users) -> io::Result<Self> {
        use libc::{
            CLONE_NEWIPC, CLONE_NEWNET, CLONE_NEWNS, CLONE_NEWPID, CLONE_NEWUSER, CLONE_NEWUTS,
        };
        let (channel, far) = Channel::pair()?;
        // With no signal at its exit, `wait` passes it over and so tells whether others remain.
        let spaces = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC;
        let pid = sys::fork(spaces | CLONE_NEWUTS, || serve(&far, users).is_err().into())
            .doing("make the agent's namespaces")?;
        drop(far);
        // A row cannot span two of the parent's, and a rootless engine maps root by itself.
        let others = (users.count > 1).then(|| format!("1 1 {}", users.count - 1));
        let rows = format!("0 0 1\n{}", others.unwrap_or_default());
        for map in ["uid_map", "gid_map"] {
            fs::write(format!("/proc/{pid}/{map}"), &rows).doing("map ids")?;
        }
        let handle = process::pidfd_open(pid, PidfdFlags::empty())?;
        thread::move_into_thread_name_spaces(handle.as_fd(), Space::NETWORK)?;
        // As under Docker, any user may ping. Only now does the kernel know these ids.
        let _ = fs::write("/proc/sys/net/ipv4/ping_group_range", format!("0 {}", users.count - 1));
        seal_kernel_settings(users.are_real)?;
        channel.receive::<Answer<()>>()?.map_err(io::Error::other)?;
        Ok(Self { pid, handle, channel })
    }

    /// Signals every process on the agent's side. False if there is none.
    pub fn signal_all(&self, signal: i32) -> bool {
        // The judge may have stopped or killed this process, and with it the agent's side.
        let _ = process::pidfd_send_signal(&self.handle, process::Signal::CONT);
        self.channel.send(&signal).and_then(|()| self.channel.receive()).unwrap_or(false)
    }
}

fn serve(channel: &Channel, users: Users) -> io::Result<()> {
    sys::close_all_but(channel.0.as_fd());
    sys::ignore_children(true);
    answer(channel, settle_in(users))?;
    loop {
        channel.send(&sys::signal_all(channel.receive()?))?;
    }
}

fn settle_in(users: Users) -> io::Result<()> {
    process::chdir("/")?;
    mount_processes("/proc")?;
    for (name, value) in KERNEL_SETTINGS {
        fs::write(format!("/proc/sys/{name}"), value).doing(format_args!("set {name}"))?;
    }
    seal_kernel_settings(users.are_real)?;
    rustix::system::sethostname(b"sandbox")?;
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    sys::bring_up_loopback(socket.as_fd()).doing("bring up the loopback interface")
}
