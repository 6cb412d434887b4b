//! Requests to the kernel's network settings, in this process's network namespace.

use std::io;

use rustix::net::{self, AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType};

const HEADER_BYTES: usize = 16;

pub const CREATE: i32 = libc::NLM_F_CREATE | libc::NLM_F_APPEND;

pub fn attribute(kind: u16, value: impl AsRef<[u8]>) -> Vec<u8> {
    let value = value.as_ref();
    let mut bytes =
        [&(4 + value.len() as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub fn text(kind: u16, value: &str) -> Vec<u8> {
    attribute(kind, format!("{value}\0"))
}

pub fn nested(kind: u16, parts: &[Vec<u8>]) -> Vec<u8> {
    attribute(kind | libc::NLA_F_NESTED as u16, parts.concat())
}

/// `parts` are the kind's own header, then its attributes.
pub fn message(kind: u16, flags: i32, parts: &[Vec<u8>]) -> Vec<u8> {
    let (body, flags) = (parts.concat(), (libc::NLM_F_REQUEST | flags) as u16);
    let length = (HEADER_BYTES + body.len()) as u32;
    [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body].concat()
}

/// The kernel does the work before the send returns, and answers only with what failed.
pub fn send(protocol: Option<Protocol>, messages: &[Vec<u8>]) -> io::Result<()> {
    let (family, kind) = (AddressFamily::NETLINK, SocketType::RAW);
    let socket = net::socket_with(family, kind, SocketFlags::CLOEXEC, protocol)?;
    net::send(&socket, &messages.concat(), SendFlags::empty())?;
    let mut answer = [0; HEADER_BYTES + 4];
    if net::recv(&socket, &mut answer, RecvFlags::DONTWAIT).is_err() {
        return Ok(());
    }
    let [.., a, b, c, d] = answer;
    Err(io::Error::from_raw_os_error(-i32::from_ne_bytes([a, b, c, d])))
}
