//! Makes an MCP server over HTTP look like one on standard input and output, which every agent can
//! use. A script in the sandbox is the other half: it makes each connection when told to, so
//! nothing here dials an address that a task chose.

pub(crate) mod events;
mod transport;

use std::collections::HashMap;
use std::net::TcpListener;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{HOST, HeaderMap, HeaderName, HeaderValue, LOCATION};
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;
use trialrun_core::{Context, Error, Remote, Result};

use crate::listen::Listening;
use crate::net::{self, CONNECT_TIMEOUT, Net, Stream};
use crate::{lock, trouble};

const MAX_ERROR_BYTES: usize = 64 << 10;
/// Further ones wait their turn, which bounds what one sandbox can make the harness hold.
const MAX_CLIENTS: usize = 8;

type Connection = BufReader<TcpStream>;

/// Serves until it is dropped.
pub struct Bridge(Listening);

struct Server {
    net: Arc<Net>,
    url: Uri,
    is_sse: bool,
    headers: HeaderMap,
    /// The script connects to the sandbox's proxy, and not to the server.
    is_proxied: bool,
    clients: Semaphore,
    ordered: AtomicU64,
    /// The connections that scripts have been told to make, by number.
    awaited: Mutex<HashMap<u64, oneshot::Sender<Option<Connection>>>>,
}

/// One run of the script, and so one client.
struct Script {
    server: Arc<Server>,
    orders: tokio::sync::Mutex<Connection>,
}

impl Bridge {
    pub(crate) fn start(
        net: Arc<Net>,
        listener: TcpListener,
        remote: &Remote,
        is_proxied: bool,
    ) -> Result<Self> {
        let mut headers = HeaderMap::new();
        for (name, value) in &remote.headers {
            let action = format!("cannot send the header `{name}`");
            let value = HeaderValue::try_from(value.trim()).context(&action)?;
            headers.insert(HeaderName::try_from(name).context(&action)?, value);
        }
        let (url, is_sse) = (remote.url.parse().context(&remote.url)?, remote.is_sse);
        let (clients, (ordered, awaited)) = (Semaphore::new(MAX_CLIENTS), Default::default());
        let server =
            Arc::new(Server { net, url, is_sse, headers, is_proxied, clients, ordered, awaited });
        Listening::start(listener, move |stream| server.clone().meet(stream)).map(Self)
    }

    pub fn port(&self) -> u16 {
        self.0.address.port()
    }
}

impl Server {
    /// A connection's first line says what it is for.
    async fn meet(self: Arc<Self>, stream: TcpStream) {
        let (mut connection, mut line) = (BufReader::new(stream), String::new());
        let _ = (&mut connection).take(64).read_line(&mut line).await;
        let mut words = line.split_whitespace();
        match words.next().map(str::parse) {
            Some(Ok(number)) => {
                if let Some(waiter) = lock(&self.awaited).remove(&number) {
                    let _ = waiter.send(words.next().is_none().then_some(connection));
                }
            }
            Some(Err(_)) => {
                let _turn = self.clients.acquire().await;
                transport::relay(Script { server: self.clone(), orders: connection.into() }).await;
            }
            None => {}
        }
    }

    /// A link that the server gave, unless it leads to another server.
    fn resolve(&self, link: &str) -> Result<Uri> {
        let (scheme, authority) = (self.url.scheme_str().unwrap_or_default(), self.authority());
        let folder = self.url.path().rsplit_once('/').map_or("", |it| it.0);
        let whole = match link {
            _ if link.starts_with("http://") || link.starts_with("https://") => link.to_owned(),
            _ if link.starts_with('/') => format!("{scheme}://{authority}{link}"),
            _ if link.starts_with('?') => {
                format!("{scheme}://{authority}{}{link}", self.url.path())
            }
            _ => format!("{scheme}://{authority}{folder}/{link}"),
        };
        let origin = |url: &Uri| (url.scheme().cloned(), net::host(url).to_owned(), net::port(url));
        let url = whole.parse().ok().filter(|url| origin(url) == origin(&self.url));
        url.ok_or_else(|| Error::new(format!("it points to another server, {link:.200}")))
    }

    fn authority(&self) -> &str {
        self.url.authority().map_or("", |it| it.as_str())
    }
}

impl Script {
    async fn order(&self, job: &str) -> Result<Connection> {
        let number = self.server.ordered.fetch_add(1, Ordering::Relaxed);
        let (waiter, made) = oneshot::channel();
        lock(&self.server.awaited).insert(number, waiter);
        let _ = self.orders.lock().await.write_all(format!("{job} {number}\n").as_bytes()).await;
        let made = timeout(CONNECT_TIMEOUT, made).await;
        lock(&self.server.awaited).remove(&number);
        let failure = || Error::new(format!("cannot connect to {}", self.server.authority()));
        made.ok().and_then(Result::ok).flatten().ok_or_else(failure)
    }

    /// Gives a successful answer, following a redirect such as from `/mcp` to `/mcp/`.
    async fn fetch(
        &self,
        method: Method,
        url: &Uri,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>> {
        let mut response = self.send(&method, url, headers, &body).await?;
        if let (StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT, Some(link)) =
            (response.status(), response.headers().get(LOCATION))
        {
            let url = self.server.resolve(link.to_str().unwrap_or_default())?;
            response = self.send(&method, &url, headers, &body).await?;
        }
        successful(response).await
    }

    async fn send(
        &self,
        method: &Method,
        url: &Uri,
        headers: &HeaderMap,
        body: &Bytes,
    ) -> Result<Response<Incoming>> {
        let (server, mut stream): (_, Stream) = (&self.server, Box::new(self.order("wire").await?));
        let mut target = url.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        match (server.is_proxied, url.scheme_str()) {
            (true, Some("https")) => stream = tunnel(stream, url).await?,
            (true, _) => target = url.clone(),
            (false, _) => {}
        }
        let request =
            Request::builder().method(method).uri(target).header(HOST, server.authority());
        // The script cannot pass on a hang-up of ours, so the server is asked to.
        let request = request.header("connection", "close").body(Full::new(body.clone()));
        let mut request = request.map_err(Error::new)?;
        request.headers_mut().extend(server.headers.clone());
        request.headers_mut().extend(headers.clone());
        let mut sender = net::handshake(server.net.secure(url, stream).await?).await?;
        sender.send_request(request).await.map_err(Error::new)
    }
}

async fn tunnel(proxy: Stream, url: &Uri) -> Result<Stream> {
    let target = format!("{}:{}", url.host().unwrap_or_default(), net::port(url));
    let request = Request::connect(&target).header(HOST, &target).body(Empty::<Bytes>::new());
    let sending = net::handshake(proxy).await?.send_request(request.map_err(Error::new)?);
    let response = successful(sending.await.map_err(Error::new)?).await?;
    Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(Error::new)?)))
}

async fn successful(response: Response<Incoming>) -> Result<Response<Incoming>> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = Limited::new(response.into_body(), MAX_ERROR_BYTES).collect().await;
    let body = body.map(|it| it.to_bytes()).unwrap_or_default();
    let said = trouble::message(&String::from_utf8_lossy(&body));
    Err(Error::new(format!("status {}: {said}", status.as_u16())))
}
