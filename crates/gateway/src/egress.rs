//! The HTTP proxy through which a sandbox reaches the outside.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr, TcpListener, UdpSocket};
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::header::{
    CONNECTION, HOST, HeaderMap, HeaderValue, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION,
};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri, Version};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;
use trialrun_core::{Contact, Context, Error, Network, Result};

use crate::address::{self, Policy, Rules, Zone};
use crate::listen::{Listening, Running};
use crate::lock;
use crate::net::{self, CONNECT_TIMEOUT, Net, Stream};

const MAX_CONTACTS: usize = 1000;
const MAX_NAME_BYTES: usize = 254;

pub struct Egress {
    listening: Listening,
    url: String,
    strays: Option<(Listening, Running)>,
    proxy: Arc<Proxy>,
}

pub(crate) struct Proxy {
    net: Arc<Net>,
    rules: Rules,
    network: watch::Sender<Network>,
    zone: fn(IpAddr) -> Zone,
    /// What a request must show, if anything.
    password: OnceLock<HeaderValue>,
    contacts: Mutex<BTreeSet<Contact>>,
    /// The names that were looked up, in the order of the addresses that stand for them.
    pub names: Mutex<Vec<String>>,
}

/// How to get to a host that passed the rules.
pub(crate) enum Way {
    Direct(Vec<SocketAddr>),
    Through(Intercept),
}

type Answer = Response<Either<Incoming, Full<Bytes>>>;

pub(crate) enum Failure {
    Malformed,
    /// The password is missing.
    Unknown,
    Refused(&'static str),
    Unreachable(Error),
}

impl Egress {
    pub(crate) fn start(
        net: Arc<Net>,
        listener: TcpListener,
        policy: &Policy,
        zone: fn(IpAddr) -> Zone,
        network: Network,
    ) -> Result<Self> {
        let rules = Rules::new(policy)?;
        // A bad proxy setting should stop the trial, not look like a site that is down.
        for url in ["http://example.invalid", "https://example.invalid"] {
            net.proxy_for(&Uri::from_static(url))?;
        }
        let (password, contacts, names) = Default::default();
        let network = watch::Sender::new(network);
        let proxy = Arc::new(Proxy { net, rules, network, zone, password, contacts, names });
        let listening = proxy.serve(listener, Proxy::converse)?;
        Ok(Self { url: listening.url(), listening, strays: None, proxy })
    }

    /// A change cuts every connection.
    pub fn set_network(&self, network: &Network) {
        if *self.proxy.network.borrow() != *network {
            self.proxy.network.send_replace(network.clone());
        }
    }

    /// Serves the connections and name lookups that the sandbox diverts to these sockets.
    pub fn catch(&mut self, connections: TcpListener, lookups: UdpSocket) -> Result<()> {
        let names = Running::on(lookups, |socket| self.proxy.clone().serve_names(socket))?;
        self.strays = Some((self.proxy.serve(connections, Proxy::carry)?, names));
        Ok(())
    }

    /// From now on it serves only programs that were given [`Egress::env`].
    pub fn require_password(&mut self) -> Result<()> {
        let random = || getrandom::u64().context("cannot make a password");
        self.url =
            format!("http://judge:{:x}{:x}@{}", random()?, random()?, self.listening.address);
        let proxy = Matcher::builder().all(self.url.clone()).build_lossy();
        let proxy = proxy.intercept(&Uri::from_static("http://example.invalid"));
        let header = proxy.and_then(|it| it.basic_auth().cloned());
        self.proxy.password.get_or_init(|| header.expect("the URL has a password"));
        Ok(())
    }

    /// The variables that send a sandbox's programs through the proxy.
    pub fn env(&self) -> Vec<(String, String)> {
        let (url, local) = (&self.url, "localhost,127.0.0.1,0.0.0.0,::1,sandbox,ip6-localhost");
        [("http_proxy", url.as_str()), ("https_proxy", url), ("no_proxy", local)]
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
    fn serve<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        listener: TcpListener,
        converse: fn(Arc<Self>, TcpStream) -> F,
    ) -> Result<Listening> {
        let proxy = self.clone();
        Listening::start(listener, move |client| {
            let (mut network, talk) = (proxy.network.subscribe(), converse(proxy.clone(), client));
            async move {
                tokio::select! { () = talk => {}, _ = network.changed() => {} }
            }
        })
    }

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
        let shown = request.headers().get(PROXY_AUTHORIZATION);
        if self.password.get().is_some_and(|password| Some(password) != shown) {
            return Err(Failure::Unknown);
        }
        let is_tunnel = request.method() == Method::CONNECT;
        let (server, way) = self.reach(&url, is_tunnel).await?;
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

    /// Connects to the URL's host, or to the proxy that a plain request for it goes to.
    pub async fn reach(&self, url: &Uri, is_tunnel: bool) -> Result<(Stream, Way), Failure> {
        let way = self.find_way(url).await;
        self.note(url, if let Err(Failure::Refused(why)) = way { Some(why) } else { None });
        let way = way?;
        let connecting = async {
            match &way {
                Way::Direct(addresses) => net::tcp(&addresses[..]).await,
                Way::Through(proxy) if is_tunnel => self.net.tunnel(proxy, url).await,
                Way::Through(proxy) => self.net.dial(proxy.uri()).await,
            }
        };
        Ok((timeout(CONNECT_TIMEOUT, connecting).await.map_err(Error::new)??, way))
    }

    pub async fn find_way(&self, url: &Uri) -> Result<Way, Failure> {
        let name = address::plain_name(net::host(url));
        // Before the name is resolved, since a lookup could itself carry a message out.
        if let Some(why) = address::unlisted(&self.network.borrow(), &name) {
            return Err(Failure::Refused(why));
        }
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

    pub fn note(&self, url: &Uri, refused: Option<&str>) {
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
pub(crate) fn target<Body>(request: &Request<Body>) -> Option<Uri> {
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
            Self::Unknown => {
                (StatusCode::PROXY_AUTHENTICATION_REQUIRED, "this is the judge's proxy".into())
            }
            Self::Malformed => {
                (StatusCode::BAD_REQUEST, "this proxy takes CONNECT and http:// URLs".into())
            }
            Self::Refused(why) => (StatusCode::FORBIDDEN, why.into()),
            Self::Unreachable(error) => (StatusCode::BAD_GATEWAY, error.message),
        };
        let mut answer = Response::new(Either::Right(format!("trialrun: {why}\n").into()));
        *answer.status_mut() = status;
        if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            answer.headers_mut().insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic"));
        }
        answer
    }
}

#[cfg(test)]
mod tests;
