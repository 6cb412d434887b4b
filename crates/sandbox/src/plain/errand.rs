//! `untrusted COMMAND...`. No Seatbelt sandbox can start another, so the judge's script hands its
//! streams to the harness, which starts the command on the agent's side.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage,
};

use crate::Command;

const FLAG: &str = "--run-untrusted";
const MAX_REQUEST_BYTES: u64 = 8 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

/// As a shell says that a command could not be run.
const UNSTARTED: u8 = 126;

/// `socket` needs no quoting.
pub fn script(harness: &Path, socket: &Path) -> Vec<u8> {
    let parts: Vec<_> = harness.as_os_str().as_bytes().split(|it| *it == b'\'').collect();
    let rest = format!("' {FLAG} {} \"$@\"\n", socket.display());
    [b"#!/bin/sh\nexec '", &*parts.join(&br"'\''"[..]), rest.as_bytes()].concat()
}

/// Never returns in a process that the script started.
pub fn ask_if_asked() {
    let mut words = std::env::args_os().skip(1);
    let Some(socket) = words.next().filter(|it| it == FLAG).and_then(|_| words.next()) else {
        return;
    };
    let argv: Vec<_> = words.collect();
    if argv.is_empty() {
        eprintln!("usage: untrusted COMMAND [ARGUMENT...]");
        std::process::exit(2);
    }
    let code = ask(socket.as_ref(), argv).inspect_err(|error| eprintln!("untrusted: {error}"));
    std::process::exit(code.unwrap_or(UNSTARTED).into());
}

fn ask(socket: &Path, argv: Vec<OsString>) -> io::Result<u8> {
    let (env, workdir) = (std::env::vars_os().collect(), std::env::current_dir()?.into());
    let command = Command { argv, env, workdir, ..Command::default() };
    let request = postcard::to_stdvec(&command).map_err(io::Error::other)?;
    let mut stream = UnixStream::connect(socket)?;
    let streams = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&streams));
    let length = (request.len() as u64).to_le_bytes();
    net::sendmsg(&stream, &[IoSlice::new(&length)], &mut control, net::SendFlags::empty())?;
    stream.write_all(&request)?;
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;
    match answer[..] {
        [code] => Ok(code),
        _ => Err(io::Error::other(String::from_utf8_lossy(&answer))),
    }
}

/// The command in the machine's own paths, with its three streams. The answer is one byte, the
/// exit code, or else a text that says why there is none.
pub fn receive(stream: &UnixStream) -> io::Result<(Command, [OwnedFd; 3])> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut length = [0; 8];
    // Waits without holding up other trials' commands.
    net::recv(stream, &mut length, net::RecvFlags::PEEK)?;
    let streams = super::launch::without_forks(|| {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut parts = [IoSliceMut::new(&mut length)];
        net::recvmsg(stream, &mut parts, &mut control, net::RecvFlags::empty())?;
        let Some(RecvAncillaryMessage::ScmRights(streams)) = control.drain().next() else {
            return Ok(Vec::new());
        };
        let keep = |it: OwnedFd| it.as_fd().try_clone_to_owned();
        streams.map(keep).collect::<io::Result<Vec<_>>>()
    })?;
    let mut request = Vec::new();
    stream.take(u64::from_le_bytes(length).min(MAX_REQUEST_BYTES)).read_to_end(&mut request)?;
    let command = postcard::from_bytes(&request).map_err(io::Error::other)?;
    Ok((command, streams.try_into().map_err(|_| io::Error::other("its streams did not arrive"))?))
}
