//! The HTTP proxy through which a sandbox reaches the outside.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HOST, HeaderMap, PROXY_AUTHORIZATION};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri, Version};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;
use trialrun_core::{Contact, Error, Result};

use crate::address::{self, Policy, Rules, Zone};
use crate::listen::Listening;
use crate::lock;
use crate::net::{self, CONNECT_TIMEOUT, Net, Stream};

const MAX_CONTACTS: usize = 1000;
const MAX_NAME_BYTES: usize = 254;

pub struct Egress {
    listening: Listening,
    proxy: Arc<Proxy>,
}

struct Proxy {
    net: Arc<Net>,
    rules: Rules,
    zone: fn(IpAddr) -> Zone,
    contacts: Mutex<BTreeSet<Contact>>,
}

/// How to get to a host that passed the rules.
enum Way {
    Direct(Vec<SocketAddr>),
    Through(Intercept),
}

type Answer = Response<Either<Incoming, Full<Bytes>>>;

enum Failure {
    Malformed,
    Refused(&'static str),
    Unreachable(Error),
}

impl Egress {
    pub(crate) fn start(
        net: Arc<Net>,
        listener: TcpListener,
        policy: &Policy,
        zone: fn(IpAddr) -> Zone,
    ) -> Result<Self> {
        let rules = Rules::new(policy)?;
        // A bad proxy setting should stop the trial, not look like a site that is down.
        for url in ["http://example.invalid", "https://example.invalid"] {
            net.proxy_for(&Uri::from_static(url))?;
        }
        let proxy = Arc::new(Proxy { net, rules, zone, contacts: Mutex::default() });
        let shared = proxy.clone();
        let listening = Listening::start(listener, move |stream| shared.clone().converse(stream))?;
        Ok(Self { listening, proxy })
    }

    /// The variables that send a sandbox's programs through the proxy.
    pub fn env(&self) -> Vec<(String, String)> {
        let url = self.listening.url();
        let local = "localhost,127.0.0.1,0.0.0.0,::1";
        [("http_proxy", url.as_str()), ("https_proxy", &url), ("no_proxy", local)]
            .into_iter()
            .flat_map(|(name, value)| [name.into(), name.to_uppercase()].map(|n| (n, value.into())))
            .collect()
    }

    /// The hosts that have been asked for. Dropping the proxy cuts every connection.
    pub fn contacts(&self) -> Vec<Contact> {
        lock(&self.proxy.contacts).iter().cloned().collect()
    }
}

impl Proxy {
    async fn converse(self: Arc<Self>, client: TcpStream) {
        // The tunnel runs in this task, and so ends when the proxy is closed.
        let tunnel = Mutex::new(None);
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(self.answer(request, &tunnel).await.unwrap_or_else(Failure::answer))
        });
        let connection = http1::Builder::new().serve_connection(TokioIo::new(client), service);
        let _ = connection.with_upgrades().await;
        let Some((upgrade, mut server)) = lock(&tunnel).take() else { return };
        if let Ok(client) = upgrade.await {
            let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut server).await;
        }
    }

    async fn answer(
        &self,
        mut request: Request<Incoming>,
        tunnel: &Mutex<Option<(OnUpgrade, Stream)>>,
    ) -> Result<Answer, Failure> {
        let url = target(&request).ok_or(Failure::Malformed)?;
        let way = self.find_way(&url).await;
        self.note(&url, if let Err(Failure::Refused(why)) = way { Some(why) } else { None });
        let way = way?;
        let is_tunnel = request.method() == Method::CONNECT;
        let connecting = async {
            match &way {
                Way::Direct(addresses) => net::tcp(&addresses[..]).await,
                Way::Through(proxy) if is_tunnel => self.net.tunnel(proxy, &url).await,
                Way::Through(proxy) => self.net.dial(proxy.uri()).await,
            }
        };
        let server = timeout(CONNECT_TIMEOUT, connecting).await.map_err(Error::new)??;
        if is_tunnel {
            *lock(tunnel) = Some((hyper::upgrade::on(&mut request), server));
            return Ok(Response::new(Either::Right(Full::default())));
        }
        strip_hop_headers(request.headers_mut());
        let authority = url.authority().and_then(|authority| authority.as_str().parse().ok());
        request.headers_mut().insert(HOST, authority.ok_or(Failure::Malformed)?);
        match way {
            Way::Direct(_) => {
                *request.uri_mut() =
                    url.path_and_query().cloned().map(Uri::from).unwrap_or_default();
            }
            Way::Through(proxy) => {
                let credentials =
                    proxy.basic_auth().map(|value| (PROXY_AUTHORIZATION, value.clone()));
                request.headers_mut().extend(credentials);
            }
        }
        let sending = net::handshake(server).await?.send_request(request);
        let mut response = sending.await.map_err(Error::new)?;
        strip_hop_headers(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        Ok(response.map(Either::Left))
    }

    async fn find_way(&self, url: &Uri) -> Result<Way, Failure> {
        let name = address::plain_name(net::host(url));
        let proxy = self.net.proxy_for(url)?;
        let resolved = match tokio::net::lookup_host((net::host(url), net::port(url))).await {
            Ok(addresses) => addresses,
            // Behind a proxy, it is common that only the proxy can resolve outside names.
            Err(error) => {
                let proxy = proxy.ok_or_else(|| Error::new(error))?;
                if address::is_local_name(&name) && !self.rules.trusts(&name) {
                    return Err(Failure::Refused(address::PRIVATE_REFUSAL));
                }
                return Ok(Way::Through(proxy));
            }
        };
        let (mut open, mut refusal) = (Vec::new(), None);
        for address in resolved {
            match self.rules.refusal(&name, address.ip(), (self.zone)(address.ip())) {
                Some(why) => refusal = Some(why),
                None => open.push(address),
            }
        }
        match (proxy, refusal) {
            // A proxy picks among the addresses itself, so all must be open.
            (Some(_), Some(why)) => Err(Failure::Refused(why)),
            (Some(proxy), None) => Ok(Way::Through(proxy)),
            (None, Some(why)) if open.is_empty() => Err(Failure::Refused(why)),
            (None, _) => Ok(Way::Direct(open)),
        }
    }

    fn note(&self, url: &Uri, refused: Option<&str>) {
        let mut contacts = lock(&self.contacts);
        let host = address::plain_name(net::host(url));
        let contact = Contact { host, port: net::port(url), refused: refused.map(Into::into) };
        if contacts.len() < MAX_CONTACTS {
            contacts.insert(contact);
        } else if !contacts.contains(&contact) {
            contacts.insert(Contact { host: "(others)".into(), port: 0, refused: None });
        }
    }
}

/// The URL that a proxy request is for. A tunnel counts as `https`.
fn target(request: &Request<Incoming>) -> Option<Uri> {
    let authority = request.uri().authority()?.as_str();
    if authority.contains('@') || request.uri().host()?.len() > MAX_NAME_BYTES {
        return None;
    }
    match *request.method() {
        Method::CONNECT => format!("https://{authority}/").parse().ok(),
        // An echoed request would show the credentials of the host's proxy.
        Method::TRACE => None,
        _ => Some(request.uri().clone()).filter(|url| url.scheme_str() == Some("http")),
    }
}

fn strip_hop_headers(headers: &mut HeaderMap) {
    let named = headers.get(CONNECTION).and_then(|value| value.to_str().ok());
    let named = named.unwrap_or_default().to_owned();
    let always = "connection,keep-alive,proxy-connection,proxy-authorization,te,upgrade";
    for name in always.split(',').chain(named.split(',')) {
        headers.remove(name.trim());
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Unreachable(error)
    }
}

impl Failure {
    fn answer(self) -> Answer {
        let (status, why) = match self {
            Self::Malformed => {
                (StatusCode::BAD_REQUEST, "this proxy takes CONNECT and http:// URLs".into())
            }
            Self::Refused(why) => (StatusCode::FORBIDDEN, why.into()),
            Self::Unreachable(error) => (StatusCode::BAD_GATEWAY, error.message),
        };
        let mut answer = Response::new(Either::Right(format!("trialrun: {why}\n").into()));
        *answer.status_mut() = status;
        answer
    }
}

/// These need a server that the proxy may reach, so they declare loopback public or private.
#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::TcpStream;

    use trialrun_scripted::{Answer, Server};

    use super::*;

    fn start(zone: fn(IpAddr) -> Zone, policy: Policy) -> (Egress, BufReader<TcpStream>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let net = Arc::new(Net::new(Arc::default()));
        (Egress::start(net, listener, &policy, zone).unwrap(), BufReader::new(client))
    }

    /// The status line, with the rest of the head read too.
    fn exchange(client: &mut BufReader<TcpStream>, request: &str) -> String {
        client.get_mut().write_all(request.as_bytes()).unwrap();
        let head: Vec<_> =
            client.lines().map(Result::unwrap).take_while(|l| !l.is_empty()).collect();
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
}
