//! One provider's server, as all trials share it: its connections and its rate limit.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use hyper::header::{ACCEPT_ENCODING, CONTENT_TYPE, HOST, HeaderMap, HeaderValue};
use hyper::header::{PROXY_AUTHORIZATION, USER_AGENT};
use hyper::{Request, StatusCode};
use hyper_util::client::proxy::matcher::Intercept;
use tokio::time::timeout;
use trialrun_core::{Context, Error, Result};

use crate::net::{self, CONNECT_TIMEOUT, Net};
use crate::request::Ask;
use crate::route::Route;
use crate::{Protocol, lock};

/// A model that reasons without streaming is silent for minutes.
const MAX_SILENCE: Duration = Duration::from_secs(900);
/// An older connection may have been forgotten by a router on the way.
const MAX_IDLE: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 128 << 20;

type Connection = SendRequest<Full<Bytes>>;

pub(crate) struct Upstream {
    pub route: Route,
    net: Arc<Net>,
    proxy: Option<Intercept>,
    idle: Mutex<Vec<(Connection, Instant)>>,
    paused_until: Mutex<Instant>,
    has_answered: AtomicBool,
}

pub(crate) enum SendError {
    /// No connection was made, which nothing in a request can cause.
    Unreachable(Error),
    Broken(Error),
}

/// An answer, read as text from which the key is removed.
pub(crate) struct Reading {
    pub status: StatusCode,
    pub headers: HeaderMap,
    upstream: Arc<Upstream>,
    body: Incoming,
    connection: Option<Connection>,
    unfinished_line: Vec<u8>,
    size: usize,
}

impl Upstream {
    pub fn new(route: Route, net: Arc<Net>) -> Result<Self> {
        let host = net::host(&route.base);
        let is_here = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let proxy = if is_here { None } else { net.proxy_for(&route.base)? };
        let paused_until = Mutex::new(Instant::now());
        Ok(Self {
            route,
            net,
            proxy,
            idle: Mutex::default(),
            paused_until,
            has_answered: false.into(),
        })
    }

    /// Holds back every trial's calls.
    pub fn pause_until(&self, time: Instant) {
        let mut until = lock(&self.paused_until);
        *until = time.max(*until);
    }

    pub fn paused_until(&self) -> Instant {
        *lock(&self.paused_until)
    }

    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    pub async fn send(self: &Arc<Self>, ask: &Ask, model: &str) -> Result<Reading, SendError> {
        loop {
            let request = self.request(ask, model).map_err(SendError::Unreachable)?;
            let reused = self.reuse().await;
            let is_fresh = reused.is_none();
            let mut connection = match reused {
                Some(connection) => connection,
                None => self.connect().await.map_err(SendError::Unreachable)?,
            };
            let response = match timeout(MAX_SILENCE, connection.send_request(request)).await {
                Ok(Ok(response)) => response,
                Ok(Err(error)) if error.is_canceled() && !is_fresh => continue,
                Ok(Err(error)) => return Err(SendError::Broken(Error::new(error))),
                Err(_) => return Err(SendError::Broken(silence())),
            };
            self.has_answered.store(true, Ordering::Relaxed);
            let (head, body) = response.into_parts();
            return Ok(Reading {
                status: head.status,
                headers: head.headers,
                upstream: self.clone(),
                body,
                connection: Some(connection),
                unfinished_line: Vec::new(),
                size: 0,
            });
        }
    }

    fn request(&self, ask: &Ask, model: &str) -> Result<Request<Full<Bytes>>> {
        let protocol = ask.endpoint.protocol;
        let authority = self.route.base.authority().map_or("", |authority| authority.as_str());
        let path = self.route.path(ask.endpoint, model, ask.query);
        let request = match self.plain_proxy() {
            Some(_) => Request::post(format!("http://{authority}{path}")),
            None => Request::post(path),
        };
        let mut request = request
            .header(HOST, authority)
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT_ENCODING, "identity")
            .header(USER_AGENT, concat!("trialrun/", env!("CARGO_PKG_VERSION")))
            .body(Full::new(ask.body.clone()))
            .context(format!("cannot ask for the model `{model}`"))?;
        let headers = request.headers_mut();
        if protocol == Protocol::Messages {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        headers.extend(ask.headers.clone());
        headers.extend(self.route.key_header(protocol));
        let credentials = self.plain_proxy().and_then(Intercept::basic_auth);
        headers.extend(credentials.map(|value| (PROXY_AUTHORIZATION, value.clone())));
        Ok(request)
    }

    /// The proxy, if requests go to it and not through a tunnel.
    fn plain_proxy(&self) -> Option<&Intercept> {
        self.proxy.as_ref().filter(|_| self.route.base.scheme_str() == Some("http"))
    }

    async fn reuse(&self) -> Option<Connection> {
        loop {
            let (mut connection, since) = lock(&self.idle).pop()?;
            if since.elapsed() < MAX_IDLE && connection.ready().await.is_ok() {
                return Some(connection);
            }
        }
    }

    async fn connect(&self) -> Result<Connection> {
        let base = &self.route.base;
        let connecting = async {
            let stream = match (self.plain_proxy(), &self.proxy) {
                (Some(proxy), _) => self.net.dial(proxy.uri()).await?,
                (_, Some(proxy)) => {
                    self.net.secure(base, self.net.tunnel(proxy, base).await?).await?
                }
                (_, None) => self.net.dial(base).await?,
            };
            net::handshake(stream).await
        };
        let connected = timeout(CONNECT_TIMEOUT, connecting).await;
        connected.unwrap_or_else(|_| Err(Error::new("timed out"))).map_err(|error| {
            error.during(format!("cannot connect to {}:{}", net::host(base), net::port(base)))
        })
    }
}

impl Reading {
    /// The next whole lines, or `None` at the end. A key or a character never spans two lines, so
    /// it does not matter where the chunks were cut.
    pub async fn lines(&mut self) -> Result<Option<String>> {
        while self.connection.is_some() {
            let frame = timeout(MAX_SILENCE, self.body.frame()).await.map_err(|_| silence())?;
            let Some(frame) = frame else {
                let connection = self.connection.take();
                lock(&self.upstream.idle).extend(connection.map(|one| (one, Instant::now())));
                return Ok(
                    Some(self.take(self.unfinished_line.len())).filter(|rest| !rest.is_empty())
                );
            };
            let Ok(chunk) = frame.context("the answer broke off")?.into_data() else { continue };
            self.size += chunk.len();
            if self.size > MAX_ANSWER_BYTES {
                return Err(Error::new(format!(
                    "the answer is over {} MB",
                    MAX_ANSWER_BYTES >> 20
                )));
            }
            let start = self.unfinished_line.len();
            self.unfinished_line.extend_from_slice(&chunk);
            if let Some(last) = chunk.iter().rposition(|&byte| byte == b'\n') {
                return Ok(Some(self.take(start + last + 1)));
            }
        }
        Ok(None)
    }

    fn take(&mut self, length: usize) -> String {
        let text = String::from_utf8_lossy(&self.unfinished_line[..length]).into_owned();
        self.unfinished_line.drain(..length);
        self.upstream.route.redact(text)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

fn silence() -> Error {
    Error::new(format!("nothing came for {} seconds", MAX_SILENCE.as_secs()))
}
