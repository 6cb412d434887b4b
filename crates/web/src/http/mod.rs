//! Connections, and the stream of changes. Each request is answered on a blocking thread.

#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod guard;
mod reply;
mod request;

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::mpsc;
use trialrun_core::{Context, Error, Result};

use self::guard::Guard;
pub use self::reply::{Answer, Answered, Failure, Reply};
pub use self::request::{Request, encoded, url};
use crate::routes;
use crate::workbench::{Options, Workbench};

const MAX_BODY_BYTES: usize = 4 << 20;
/// How often the store is looked at for each page that is showing.
const PULSE: Duration = Duration::from_millis(400);
const HEADERS: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "SAMEORIGIN"),
];

type Response = hyper::Response<BoxBody<Bytes, Infallible>>;

pub struct Server {
    listener: TcpListener,
    guard: Guard,
    bench: Arc<Workbench>,
}

impl Server {
    pub fn new(listener: TcpListener, options: Options) -> Result<Self> {
        let guard = Guard::new(listener.local_addr().context("cannot listen")?)?;
        Ok(Self { listener, guard, bench: Workbench::open(options)? })
    }

    /// With the token.
    pub fn url(&self) -> String {
        self.guard.url()
    }

    pub fn address(&self) -> SocketAddr {
        self.guard.address
    }

    /// Until the process ends.
    pub fn serve(self) -> Result<Infallible> {
        let action = "cannot serve the workbench";
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        self.listener.set_nonblocking(true).context(action)?;
        let listener = self.listener.try_clone().context(action)?;
        let server = Arc::new(self);
        runtime.context(action)?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener).context(action)?;
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    // Out of file descriptors, most likely, which passes.
                    tokio::time::sleep(PULSE).await;
                    continue;
                };
                let _ = stream.set_nodelay(true);
                let server = server.clone();
                let service = service_fn(move |request| server.clone().respond(request));
                let mut http = http1::Builder::new();
                http.timer(TokioTimer::new());
                tokio::spawn(http.serve_connection(TokioIo::new(stream), service));
            }
        })
    }

    async fn respond(
        self: Arc<Self>,
        asked: hyper::Request<Incoming>,
    ) -> hyper::http::Result<Response> {
        let (head, body) = asked.into_parts();
        let mut request = Request::new(&head);
        let cookie = match self.guard.admit(&head, &mut request) {
            Ok(cookie) => cookie,
            Err(failure) => return send(failure.bare(request.is_api), None),
        };
        if request.is_api && request.path == routes::EVENTS {
            let changes = Changes::of(self.bench.clone()).boxed();
            return headed(200, "text/event-stream").body(changes);
        }
        let is_api = request.is_api;
        let Ok(body) = Limited::new(body, MAX_BODY_BYTES).collect().await else {
            let error = Error::new(format!("a request may hold {} MB", MAX_BODY_BYTES >> 20));
            return send(Failure::new(413, error).bare(is_api), None);
        };
        if let Err(error) = request.read_body(&head, &body.to_bytes()) {
            return send(Failure::new(400, error).bare(is_api), None);
        }
        let answer = move || routes::answer(&self.bench, request).under(&self.guard.home);
        let reply = tokio::task::spawn_blocking(answer).await;
        let broken = |_| Failure::new(500, Error::new("the workbench failed")).bare(is_api);
        send(reply.unwrap_or_else(broken), cookie)
    }
}

fn headed(status: u16, kind: &str) -> hyper::http::response::Builder {
    let start = hyper::Response::builder().status(status).header("content-type", kind);
    HEADERS.into_iter().fold(start, |it, (name, value)| it.header(name, value))
}

fn send(reply: Reply, cookie: Option<String>) -> hyper::http::Result<Response> {
    let start = headed(reply.status, reply.kind).header("content-security-policy", reply.policy);
    let headers = reply.headers.into_iter().chain(cookie.map(|it| ("set-cookie", it)));
    headers
        .fold(start, |it, (name, value)| it.header(name, value))
        .body(Full::from(reply.body).boxed())
}

/// Server-sent events: [`Workbench::state`], at once and whenever it differs.
struct Changes(mpsc::Receiver<Bytes>);

impl Changes {
    fn of(bench: Arc<Workbench>) -> Self {
        let (sender, receiver) = mpsc::channel(1);
        std::thread::spawn(move || {
            let mut told = None;
            while !sender.is_closed() {
                if let Some(state) = bench.state().ok().filter(|it| told.as_ref() != Some(it)) {
                    let _ = sender.blocking_send(format!("data: {state}\n\n").into());
                    told = Some(state);
                }
                std::thread::sleep(PULSE);
            }
        });
        Self(receiver)
    }
}

impl Body for Changes {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut task::Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.poll_recv(context).map(|it| it.map(|it| Ok(Frame::data(it))))
    }
}
