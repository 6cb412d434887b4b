//! The shared runtime, and serving a sandbox's listener on it.

use std::future::poll_fn;
use std::io;
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;
use std::sync::OnceLock;
use std::task::{Context as Waking, Poll};
use std::time::Duration;

use tokio::net::{TcpStream, UnixStream};
use tokio::runtime::{Builder, Runtime};
use tokio::task::{AbortHandle, JoinSet};
use trialrun_core::{Context, Result};

/// Further connections wait their turn, so that one sandbox cannot use up the harness's files.
const MAX_CONNECTIONS: usize = 128;

const ACTION: &str = "cannot serve the sandbox's socket";

pub(crate) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();
    let runtime = RUNTIME.get_or_init(|| {
        let cores = trialrun_plumbing::cores();
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(cores.min(8)).thread_name("gateway").enable_all();
        builder.build().context("cannot start the gateway")
    });
    runtime.as_ref().map_err(Clone::clone)
}

/// Dropping this closes the listener and all its connections.
pub(crate) struct Listening {
    pub address: SocketAddr,
    _task: Running,
}

impl Listening {
    pub fn start<F>(
        listener: TcpListener,
        converse: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> Result<Self>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let _inside = runtime()?.enter();
        let address = listener.local_addr().context(ACTION)?;
        listener.set_nonblocking(true).context(ACTION)?;
        let listener = tokio::net::TcpListener::from_std(listener).context(ACTION)?;
        let accept = move |context: &mut Waking<'_>| {
            listener.poll_accept(context).map_ok(|(stream, _)| {
                let _ = stream.set_nodelay(true);
                converse(stream)
            })
        };
        Ok(Self { address, _task: Running::accepting(accept) })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

/// Dropping this ends its task.
pub(crate) struct Running(AbortHandle);

impl Running {
    /// `accept` gives what is to be done with the next connection.
    fn accepting<F: Future<Output = ()> + Send + 'static>(
        mut accept: impl FnMut(&mut Waking<'_>) -> Poll<io::Result<F>> + Send + 'static,
    ) -> Self {
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                while connections.try_join_next().is_some() {}
                if connections.len() >= MAX_CONNECTIONS {
                    connections.join_next().await;
                }
                match poll_fn(&mut accept).await {
                    Ok(conversation) => drop(connections.spawn(conversation)),
                    // Out of file descriptors, most likely, which passes.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
        });
        Self(task.abort_handle())
    }

    pub fn on_unix<F: Future<Output = ()> + Send + 'static>(
        listener: UnixListener,
        converse: impl Fn(UnixStream) -> F + Send + 'static,
    ) -> Result<Self> {
        let _inside = runtime()?.enter();
        listener.set_nonblocking(true).context(ACTION)?;
        let listener = tokio::net::UnixListener::from_std(listener).context(ACTION)?;
        Ok(Self::accepting(move |context| {
            listener.poll_accept(context).map_ok(|it| converse(it.0))
        }))
    }

    pub fn on<F: Future<Output = ()> + Send + 'static>(
        socket: UdpSocket,
        serve: impl FnOnce(tokio::net::UdpSocket) -> F,
    ) -> Result<Self> {
        let _inside = runtime()?.enter();
        let socket = socket.set_nonblocking(true).and_then(|()| socket.try_into());
        Ok(Self(tokio::spawn(serve(socket.context(ACTION)?)).abort_handle()))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.abort();
    }
}
