//! Connections to the outside, by the host's proxy and certificate settings.

use std::error::Error as StdError;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Empty;
use hyper::body::Body;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};
use trialrun_core::{Context, Error, Result};

use crate::Config;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}
pub(crate) type Stream = Box<dyn Io>;

pub(crate) struct Net {
    config: Arc<Config>,
    proxies: OnceLock<Result<Matcher>>,
    tls: OnceLock<Result<TlsConnector>>,
}

impl Net {
    pub fn new(config: Arc<Config>) -> Self {
        Self { config, proxies: OnceLock::new(), tls: OnceLock::new() }
    }

    /// The host's proxy for this URL, if it has one.
    pub fn proxy_for(&self, url: &Uri) -> Result<Option<Intercept>> {
        let proxies = self.proxies.get_or_init(|| {
            let setting = |name: &str| {
                self.config.first_variable(&[name, &name.to_uppercase()]).unwrap_or_default()
            };
            let builder = Matcher::builder()
                .all(setting("all_proxy"))
                .http(setting("http_proxy"))
                .https(setting("https_proxy"))
                .no(setting("no_proxy"));
            builder.build_strict().map_err(|_| {
                Error::new("HTTP_PROXY, HTTPS_PROXY or ALL_PROXY is not a proxy's URL")
                    .hint("write it like http://proxy.example:3128")
            })
        });
        let proxy = proxies.as_ref().map_err(Clone::clone)?.intercept(url);
        if proxy
            .as_ref()
            .is_some_and(|one| !matches!(one.uri().scheme_str(), Some("http" | "https")))
        {
            return Err(Error::new("the host's proxy is a SOCKS one, which is not supported")
                .hint("set HTTP_PROXY and HTTPS_PROXY to an HTTP proxy, or unset ALL_PROXY"));
        }
        Ok(proxy)
    }

    /// A connection to the URL's own server, encrypted if its scheme says so.
    pub async fn dial(&self, url: &Uri) -> Result<Stream> {
        self.secure(url, tcp((host(url), port(url))).await?).await
    }

    /// A connection through `proxy` to the URL's host and port.
    pub async fn tunnel(&self, proxy: &Intercept, url: &Uri) -> Result<Stream> {
        let action = "the host's proxy";
        let target = format!("{}:{}", url.host().unwrap_or_default(), port(url));
        let mut request = Request::connect(&target).header(HOST, &target);
        if let Some(credentials) = proxy.basic_auth() {
            request = request.header(PROXY_AUTHORIZATION, credentials);
        }
        let request = request.body(Empty::<Bytes>::new()).context(action)?;
        let stream = self.dial(proxy.uri()).await.map_err(|error| error.during(action))?;
        let response = handshake(stream).await?.send_request(request).await.context(action)?;
        if !response.status().is_success() {
            return Err(Error::new(format!("{action} answered {}", response.status())));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.context(action)?)))
    }

    /// Starts TLS on `stream`, if the URL's scheme asks for it.
    pub async fn secure(&self, url: &Uri, stream: Stream) -> Result<Stream> {
        if url.scheme_str() != Some("https") {
            return Ok(stream);
        }
        let tls = self.tls.get_or_init(|| self.load_tls()).clone()?;
        let name = ServerName::try_from(host(url).to_owned()).context("TLS")?;
        let stream = tls.connect(name, stream).await.context("TLS").map_err(|error| {
            error.hint("for a private certificate authority, set SSL_CERT_FILE to its certificate")
        })?;
        Ok(Box::new(stream))
    }

    fn load_tls(&self) -> Result<TlsConnector> {
        let file = self.config.variable("SSL_CERT_FILE");
        let mut found = match &file {
            Some(file) => rustls_native_certs::load_certs_from_paths(Some(Path::new(file)), None),
            None => rustls_native_certs::load_native_certs(),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(found.certs.drain(..));
        if roots.is_empty() {
            let place = file.as_deref().unwrap_or("the system's store");
            return Err(Error::new(format!("found no certificates in {place}"))
                .hint("install ca-certificates, or set SSL_CERT_FILE to a PEM file"));
        }
        #[allow(
            deprecated,
            reason = "for lacking post-quantum keys, which need a far heavier build"
        )]
        let config = ClientConfig::builder_with_provider(crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .context("TLS")?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Arc::new(config).into())
    }
}

pub(crate) async fn tcp(address: impl ToSocketAddrs) -> Result<Stream> {
    let stream = TcpStream::connect(address).await.map_err(Error::new)?;
    stream.set_nodelay(true).map_err(Error::new)?;
    Ok(Box::new(stream))
}

/// Starts HTTP/1.1 on `stream`. The connection lives until the sender and its answers are dropped.
pub(crate) async fn handshake<B>(stream: Stream) -> Result<SendRequest<B>>
where
    B: Body<Data: Send, Error: Into<Box<dyn StdError + Send + Sync>>> + Send + 'static,
{
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(Error::new)?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}

/// Without the brackets of an IPv6 address.
pub(crate) fn host(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub(crate) fn port(url: &Uri) -> u16 {
    url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 })
}
