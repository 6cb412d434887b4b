use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use trialrun_core::{Blobs, Env, McpServer, Remote, Task};
use trialrun_gateway::{Gateway, Protocol, Session};
use trialrun_sandbox::Command;

/// One agent's turn at one task: what it is given, and how long it has.
#[derive(Clone)]
pub struct Assignment<'a> {
    pub task: &'a Task,
    pub blobs: &'a dyn Blobs,
    pub gateway: &'a Gateway,
    pub env: Env,
    /// The task's and the agent's own.
    pub mcp_servers: Vec<McpServer>,
    /// It has no network, or only part of one, so the providers' search and fetch tools are off.
    pub offline: bool,
    pub workdir: String,
    pub user: Option<String>,
    /// With the protocols that its model speaks, preferred first.
    pub model: Option<(&'a Session, Vec<Protocol>)>,
    pub began: Instant,
    pub timeout_sec: Option<f64>,
    pub cancelled: &'a AtomicBool,
}

impl Assignment<'_> {
    /// Time spent waiting out rate limits is given back.
    pub fn time_left(&self) -> Option<Duration> {
        let limit = Duration::try_from_secs_f64(self.timeout_sec?).ok()?;
        let waited = self.model.as_ref().map_or(Duration::ZERO, |(session, _)| session.waited());
        Some(limit.saturating_add(waited).saturating_sub(self.began.elapsed()))
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    pub fn go_on(&self) -> bool {
        !self.is_cancelled()
            && self.time_left() != Some(Duration::ZERO)
            && !self.model.as_ref().is_some_and(|(session, _)| session.stopped())
    }

    /// What a process in the sandbox gets.
    pub fn variables(&self) -> Env {
        let mut env = self.env.clone();
        env.retain(|name, _| !name.starts_with(Remote::HELD));
        env
    }

    pub fn command<S: Into<OsString>>(&self, argv: impl IntoIterator<Item = S>) -> Command {
        let (user, spare_detached) = (self.user.clone(), self.task.services);
        Command { user, spare_detached, ..Command::new(argv, &self.variables(), &self.workdir) }
    }
}
