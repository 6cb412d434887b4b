//! These need a server that the proxy may reach, so they declare loopback public or private.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use trialrun_scripted::{Answer, Server};

use super::*;

fn start(zone: fn(IpAddr) -> Zone, policy: Policy) -> (Egress, BufReader<TcpStream>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let net = Arc::new(Net::new(Arc::default()));
    (Egress::start(net, listener, &policy, zone, Network::Public).unwrap(), BufReader::new(client))
}

/// The status line, with the rest of the head read too.
fn exchange(client: &mut BufReader<TcpStream>, request: &str) -> String {
    client.get_mut().write_all(request.as_bytes()).unwrap();
    let head: Vec<_> = client.lines().map(Result::unwrap).take_while(|l| !l.is_empty()).collect();
    head[0].clone()
}

#[test]
fn a_plain_request_goes_to_the_host_in_its_url() {
    let server = Server::start(|_| Answer::text("hi"));
    let (egress, mut client) = start(|_| Zone::Public, Policy::default());
    let request = format!(
        "POST {}/v1/messages?a=b HTTP/1.1\r\nhost: other\r\nproxy-connection: keep-alive\r\n\
             connection: close\r\ncontent-length: 2\r\n\r\n{{}}",
        server.url()
    );
    assert!(exchange(&mut client, &request).contains("200"));
    assert!(std::io::read_to_string(client).unwrap().contains("\"hi\""));
    let seen = &server.requests()[0];
    assert_eq!(seen.path, "/v1/messages?a=b");
    assert_eq!(format!("http://{}", seen.headers["host"]), server.url());
    assert!(!seen.headers.contains_key("proxy-connection"));
    assert_eq!(egress.contacts()[0].refused, None);
}

#[test]
fn a_tunnel_carries_bytes_both_ways_until_the_proxy_closes() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("CONNECT {} HTTP/1.1\r\n\r\n", server.local_addr().unwrap());
    let (_closed, mut client) = start(|_| Zone::Private, Policy::default());
    assert!(exchange(&mut client, &connect).contains("403"));

    let (egress, mut client) =
        start(|_| Zone::Private, Policy { private: true, ..Policy::default() });
    assert!(exchange(&mut client, &connect).contains("200"));
    let (mut far, mut word) = (server.accept().unwrap().0, [0; 4]);
    client.get_mut().write_all(b"ping").unwrap();
    far.read_exact(&mut word).unwrap();
    far.write_all(&word).unwrap();
    client.read_exact(&mut word).unwrap();
    assert_eq!(&word, b"ping");
    drop(egress);
    assert_eq!(far.read(&mut word).unwrap(), 0);
}

#[test]
fn a_change_of_network_cuts_what_is_open() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("CONNECT {} HTTP/1.1\r\n\r\n", server.local_addr().unwrap());
    let (egress, mut client) = start(|_| Zone::Public, Policy::default());
    assert!(exchange(&mut client, &connect).contains("200"));
    egress.set_network(&Network::None);
    assert_eq!(server.accept().unwrap().0.read(&mut [0]).unwrap(), 0);
    let mut client = BufReader::new(TcpStream::connect(egress.listening.address).unwrap());
    assert!(exchange(&mut client, &connect).contains("403"));
}
