//! Every connection here ends at a listener of the test's own. Outside addresses are only named,
//! to a stand-in for the host's proxy.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, mpsc};
use std::thread;

use serde_json::json;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};
use trialrun_core::Contact;
use trialrun_gateway::*;
use trialrun_scripted::Answer;

use crate::rig::*;

const OK: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}";

fn read_head(stream: impl Read) -> String {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n").to_lowercase()
}

/// A stand-in for the host's proxy: its URL, and the heads of the requests that it gets.
fn host_proxy(
    tunnel: impl Fn(&mut TcpStream) + Send + 'static,
) -> (String, mpsc::Receiver<String>) {
    let (listener, (heads, received)) = (listener(), mpsc::channel());
    let url = format!("http://me:secret@{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = read_head(&stream);
            let _ = heads.send(head.clone());
            if head.starts_with("connect") {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                tunnel(&mut stream);
            } else {
                stream.write_all(OK).unwrap();
            }
        }
    });
    (url, received)
}

fn egress(variables: &[(&str, &str)], allow_hosts: &[&str]) -> (Egress, String) {
    let gateway = Gateway::new(Config { lookup: lookup(variables), ..Config::default() });
    let allow_hosts = allow_hosts.iter().map(|&host| host.into()).collect();
    let egress = gateway.egress(listener(), Policy { allow_hosts, private: false }).unwrap();
    let url = egress.env().into_iter().find(|(name, _)| name == "HTTPS_PROXY").unwrap().1;
    (egress, url)
}

#[test]
fn the_host_itself_is_refused_under_any_spelling() {
    let server = listener();
    server.set_nonblocking(true).unwrap();
    let port = server.local_addr().unwrap().port();
    let (egress, url) = egress(&[], &["0.0.0.0/0"]);
    let hosts = ["127.0.0.1", "LocalHost", "2130706433", "[::ffff:127.0.0.1]"];
    for host in hosts {
        for line in [format!("CONNECT {host}:{port}"), format!("GET http://{host}:{port}/")] {
            let head = read_head(send(&url, &format!("{line} HTTP/1.1\r\n\r\n")));
            assert!(head.starts_with("http/1.1 403"), "{line}: {head}");
        }
    }
    assert_eq!(answer(send(&url, "GET / HTTP/1.0\r\n\r\n")).0, 400);
    assert!(server.accept().is_err());
    let contacts = egress.contacts();
    assert!(contacts.len() == hosts.len() && contacts.iter().all(|one| one.refused.is_some()));
}

#[test]
fn egress_goes_through_the_hosts_proxy() {
    let (proxy, heads) = host_proxy(|stream| stream.write_all(b"far end").unwrap());
    let (egress, url) = egress(&[("http_proxy", &proxy), ("HTTPS_PROXY", &proxy)], &[]);
    assert_eq!(answer(send(&url, "GET http://203.0.113.7/a HTTP/1.0\r\n\r\n")), (200, "{}".into()));
    let mut seen = String::new();
    let tunnel = send(&url, "CONNECT 203.0.113.7:443 HTTP/1.1\r\n\r\n");
    BufReader::new(tunnel).read_to_string(&mut seen).unwrap();
    assert!(seen.ends_with("\r\n\r\nfar end"), "{seen}");
    for start in ["get http://203.0.113.7/a ", "connect 203.0.113.7:443 "] {
        let head = heads.recv().unwrap();
        assert!(head.starts_with(start) && head.contains("proxy-authorization: basic"), "{head}");
    }
    let contact = |port| Contact { host: "203.0.113.7".into(), port, refused: None };
    assert_eq!(egress.contacts(), [contact(80), contact(443)]);
}

#[test]
fn a_proxy_setting_that_cannot_work_is_an_error() {
    for value in ["socks5://proxy.invalid", "http://"] {
        let gateway =
            Gateway::new(Config { lookup: lookup(&[("ALL_PROXY", value)]), ..Config::default() });
        assert!(gateway.egress(listener(), Policy::default()).is_err(), "{value}");
    }
}

#[test]
fn model_calls_use_the_hosts_proxy_and_trust_only_its_certificates() {
    let certify = || rcgen::generate_simple_self_signed(["models.invalid".to_owned()]).unwrap();
    let (own, other) = (certify(), certify());
    let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    #[allow(deprecated, reason = "as in the gateway itself")]
    let tls = ServerConfig::builder().with_no_client_auth();
    let tls = Arc::new(tls.with_single_cert(vec![own.cert.der().clone()], key.into()).unwrap());
    let (proxy, heads) = host_proxy(move |stream| {
        let mut stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream);
        if read_head(&mut stream).contains(KEY) {
            stream.write_all(OK).unwrap();
        }
    });
    for (trusted, works) in [(own.cert, true), (other.cert, false)] {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(trusted.pem().as_bytes()).unwrap();
        let variables = [
            ("OPENAI_API_KEY", KEY),
            ("HTTPS_PROXY", &proxy),
            ("SSL_CERT_FILE", file.path().to_str().unwrap()),
            ("TRIALRUN_PROVIDER_PATIENCE_SEC", "0"),
        ];
        let rig = Rig::with(
            |_| Answer::text("unused"),
            |config| {
                (config.lookup, config.base_url) =
                    (lookup(&variables), Some("https://models.invalid".into()));
            },
        );
        match rig.open().0.call(Protocol::Chat, json!({}), None) {
            Err(CallError::Provider(error)) if !works => {
                assert!(error.hint.unwrap().contains("SSL_CERT_FILE"))
            }
            result => assert!(works && result == Ok(json!({})), "{result:?}"),
        }
        assert!(heads.recv().unwrap().starts_with("connect models.invalid:443 "));
    }
}
