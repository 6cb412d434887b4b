//! Programs that ignore the proxy variables. The sandbox turns their name lookups and connections
//! to us. Each name gets an address that stands for it, so the proxy's rules and record apply.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use tokio::net::{TcpStream, UdpSocket};
use tokio::task::JoinSet;

use crate::address::plain_name;
use crate::egress::{Failure, Proxy};
use crate::lock;

const FIRST_ADDRESS: u32 = Ipv4Addr::new(198, 18, 0, 1).to_bits();
const MAX_NAMES: usize = 4096;
const MAX_LOOKUPS: usize = 32;
const DNS_PORT: u16 = 53;

impl Proxy {
    pub(crate) async fn carry(self: Arc<Self>, mut client: TcpStream) {
        let Ok(wanted) = first_destination(&client) else { return };
        let place = wanted.ip().to_bits().wrapping_sub(FIRST_ADDRESS) as usize;
        let host = lock(&self.names).get(place).cloned().unwrap_or(wanted.ip().to_string());
        let Ok(url) = format!("https://{host}:{}/", wanted.port()).parse() else { return };
        match self.reach(&url, true).await {
            Ok((mut server, _)) => {
                drop(tokio::io::copy_bidirectional(&mut client, &mut server).await)
            }
            // The nearest thing to a refusal, now that the connection is made.
            Err(_) => drop(client.set_zero_linger()),
        }
    }

    pub(crate) async fn serve_names(self: Arc<Self>, socket: UdpSocket) {
        let (socket, mut lookups, mut buffer) = (Arc::new(socket), JoinSet::new(), [0; 512]);
        while let Ok((length, asker)) = socket.recv_from(&mut buffer).await {
            while lookups.try_join_next().is_some() {}
            if lookups.len() >= MAX_LOOKUPS {
                lookups.join_next().await;
            }
            let (proxy, socket, query) = (self.clone(), socket.clone(), buffer[..length].to_vec());
            lookups.spawn(async move {
                socket.send_to(&proxy.look_up(&query).await?, asker).await.ok()
            });
        }
    }

    async fn look_up(&self, query: &[u8]) -> Option<Vec<u8>> {
        let query = Packet::parse(query).ok()?;
        let question = query.questions.first()?.clone();
        let mut reply = Packet::new_reply(query.id());
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        match self.stand_in(plain_name(&question.qname.to_string())).await {
            None => *reply.rcode_mut() = RCODE::NameError,
            Some(address) if question.qtype == QTYPE::TYPE(TYPE::A) => {
                let data = RData::A(address.into());
                reply.answers.push(ResourceRecord::new(question.qname.clone(), CLASS::IN, 0, data));
            }
            Some(_) => {}
        }
        reply.questions.push(question);
        reply.build_bytes_vec().ok()
    }

    /// Nothing for a name that could not be reached.
    async fn stand_in(&self, name: String) -> Option<Ipv4Addr> {
        let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
        let url = is_plain.then(|| format!("https://{name}:{DNS_PORT}/"))?.parse().ok()?;
        let way = self.find_way(&url).await;
        if let Err(Failure::Refused(why)) = way {
            self.note(&url, Some(why));
        }
        way.ok()?;
        let mut names = lock(&self.names);
        if names.len() < MAX_NAMES && !names.contains(&name) {
            names.push(name.clone());
        }
        let place = names.iter().position(|it| *it == name)?;
        Some(Ipv4Addr::from_bits(FIRST_ADDRESS + place as u32))
    }
}

#[cfg(target_os = "linux")]
fn first_destination(client: &TcpStream) -> io::Result<SocketAddrV4> {
    Ok(rustix::net::sockopt::ip_original_dst(client)?)
}

#[cfg(not(target_os = "linux"))]
fn first_destination(_: &TcpStream) -> io::Result<SocketAddrV4> {
    Err(io::ErrorKind::Unsupported.into())
}
