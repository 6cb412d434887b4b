//! The shared runtime, and serving a sandbox's listener on it.

use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::sync::OnceLock;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{AbortHandle, JoinSet};
use trialrun_core::{Context, Result};

/// Further connections wait their turn, so that one sandbox cannot use up the harness's files.
const MAX_CONNECTIONS: usize = 128;

const ACTION: &str = "cannot serve the sandbox's socket";

pub(crate) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();
    let runtime = RUNTIME.get_or_init(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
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
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                while connections.try_join_next().is_some() {}
                if connections.len() >= MAX_CONNECTIONS {
                    connections.join_next().await;
                }
                match listener.accept().await {
                    Ok((stream, _)) => {
                        let _ = stream.set_nodelay(true);
                        connections.spawn(converse(stream));
                    }
                    // Out of file descriptors, most likely, which passes.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            }
        });
        Ok(Self { address, _task: Running(task.abort_handle()) })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

/// Dropping this ends its task.
pub(crate) struct Running(AbortHandle);

impl Running {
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
