//! What a sandbox's network can have beyond loopback: links to other services, and a diversion of
//! all else to sockets that the harness serves.

use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::net::netdevice::name_to_index;
use rustix::net::netlink::NETFILTER;

use super::netlink::{self, CREATE, attribute, message, nested, text};
use crate::service_address;

const LOOPBACK: u32 = 1;
const INET: u8 = libc::AF_INET as u8;
const VETH_PEER: u16 = 1;

/// With `far`, the peer's network namespace, it makes the cable. The peer then takes up its end.
pub fn link(own: Ipv4Addr, peer: Ipv4Addr, far: Option<OwnedFd>) -> io::Result<()> {
    let name = |towards: Ipv4Addr| format!("eth{}", towards.octets()[3] - 1);
    if let Some(far) = far {
        let space = attribute(libc::IFLA_NET_NS_FD, far.as_raw_fd().to_ne_bytes());
        let end = [interface(0, 0), text(libc::IFLA_IFNAME, &name(own)), space].concat();
        let data = nested(libc::IFLA_INFO_DATA, &[attribute(VETH_PEER, end)]);
        let kind = nested(libc::IFLA_LINKINFO, &[text(libc::IFLA_INFO_KIND, "veth"), data]);
        let cable = [interface(0, 0), text(libc::IFLA_IFNAME, &name(peer)), kind];
        netlink::send(None, &[message(libc::RTM_NEWLINK, CREATE, &cable)])?;
    }
    let index = name_to_index(UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?, &name(peer))?;
    let up = message(libc::RTM_NEWLINK, 0, &[interface(index, libc::IFF_UP as u32)]);
    netlink::send(None, &[up, address(index, own), route(index, peer, 32, own)])
}

/// Gives the listener that gets every connection to the outside, and the socket that gets every
/// name lookup.
pub fn divert(own: Ipv4Addr) -> io::Result<Vec<OwnedFd>> {
    let connections = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let lookups = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    let is_outside = [
        compare(IP_HEADER, 16, libc::NFT_CMP_NEQ, &[127]),
        compare(IP_HEADER, 16, libc::NFT_CMP_NEQ, &service_address(0).octets()[..3]),
    ]
    .concat();
    let rule = |protocol: i32, more: Vec<u8>, port: u16| {
        let speaks = compare(IP_HEADER, 9, libc::NFT_CMP_EQ, &[protocol as u8]);
        let steps = nested(4, &[is_outside.clone(), speaks, more, redirect(port)]);
        nftables(libc::NFT_MSG_NEWRULE, &[text(1, TABLE), text(2, TABLE), steps])
    };
    let asks_name = compare(libc::NFT_PAYLOAD_TRANSPORT_HEADER, 2, libc::NFT_CMP_EQ, &[0, 53]);
    let hook = nested(4, &[number(1, libc::NF_INET_LOCAL_OUT), number(2, libc::NF_IP_PRI_NAT_DST)]);
    let frame =
        |kind: i32| message(kind as u16, 0, &[vec![0, 0, 0, libc::NFNL_SUBSYS_NFTABLES as u8]]);
    let batch = [
        frame(libc::NFNL_MSG_BATCH_BEGIN),
        nftables(libc::NFT_MSG_NEWTABLE, &[text(1, TABLE)]),
        nftables(libc::NFT_MSG_NEWCHAIN, &[text(1, TABLE), text(3, TABLE), hook, text(7, "nat")]),
        rule(libc::IPPROTO_TCP, Vec::new(), connections.local_addr()?.port()),
        rule(libc::IPPROTO_UDP, asks_name, lookups.local_addr()?.port()),
        frame(libc::NFNL_MSG_BATCH_END),
    ];
    netlink::send(Some(NETFILTER), &batch)?;
    netlink::send(None, &[address(LOOPBACK, own), route(LOOPBACK, Ipv4Addr::UNSPECIFIED, 0, own)])?;
    Ok(vec![connections.into(), lookups.into()])
}

/// `struct ifinfomsg`, turning these flags on.
fn interface(index: u32, flags: u32) -> Vec<u8> {
    [0, index, flags, flags].map(u32::to_ne_bytes).concat()
}

fn address(index: u32, own: Ipv4Addr) -> Vec<u8> {
    let header = [[INET, 32, 0, 0], index.to_ne_bytes()].concat();
    message(libc::RTM_NEWADDR, CREATE, &[header, attribute(libc::IFA_LOCAL, own.octets())])
}

fn route(index: u32, to: Ipv4Addr, prefix: u8, own: Ipv4Addr) -> Vec<u8> {
    let kind = [libc::RT_TABLE_MAIN, libc::RTPROT_BOOT, libc::RT_SCOPE_LINK, libc::RTN_UNICAST];
    let parts = [
        [[INET, prefix, 0, 0], kind, [0; 4]].concat(),
        attribute(libc::RTA_DST, to.octets()),
        attribute(libc::RTA_OIF, index.to_ne_bytes()),
        attribute(libc::RTA_PREFSRC, own.octets()),
    ];
    message(libc::RTM_NEWROUTE, CREATE, &parts)
}

// The attributes' numbers below are those of linux/netfilter/nf_tables.h, which libc lacks.

const TABLE: &str = "trialrun";
const IP_HEADER: i32 = libc::NFT_PAYLOAD_NETWORK_HEADER;

fn nftables(kind: i32, attributes: &[Vec<u8>]) -> Vec<u8> {
    let kind = (libc::NFNL_SUBSYS_NFTABLES << 8 | kind) as u16;
    message(kind, CREATE, &[vec![INET, 0, 0, 0], attributes.concat()])
}

fn number(kind: u16, value: i32) -> Vec<u8> {
    attribute(kind, value.to_be_bytes())
}

fn expression(name: &str, settings: &[Vec<u8>]) -> Vec<u8> {
    nested(1, &[text(1, name), nested(2, settings)])
}

/// Goes on only if the packet's bytes at `offset` stand in that relation to `value`.
fn compare(header: i32, offset: i32, relation: i32, value: &[u8]) -> Vec<u8> {
    let (register, length) = (number(1, libc::NFT_REG_1), number(4, value.len() as i32));
    let load =
        expression("payload", &[register.clone(), number(2, header), number(3, offset), length]);
    let test = [register, number(2, relation), nested(3, &[attribute(1, value)])];
    [load, expression("cmp", &test)].concat()
}

fn redirect(port: u16) -> Vec<u8> {
    let (register, port) =
        (number(1, libc::NFT_REG_1), nested(2, &[attribute(1, port.to_be_bytes())]));
    [expression("immediate", &[register.clone(), port]), expression("redir", &[register])].concat()
}
