use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use trialrun_core::{Blobs, Env, McpServer, Task};
use trialrun_gateway::{Protocol, Session};
use trialrun_sandbox::Command;

/// One agent's turn at one task: what it is given, and how long it has.
pub struct Assignment<'a> {
    pub task: &'a Task,
    pub blobs: &'a dyn Blobs,
    pub env: Env,
    /// The task's and the agent's own.
    pub mcp_servers: Vec<McpServer>,
    /// It can reach nothing outside but its model.
    pub offline: bool,
    pub workdir: String,
    pub user: Option<String>,
    /// With the protocols that its model speaks, preferred first.
    pub model: Option<(&'a Session, Vec<Protocol>)>,
    pub began: Instant,
    pub cancelled: &'a AtomicBool,
}

impl Assignment<'_> {
    /// Time spent waiting out rate limits is given back.
    pub fn time_left(&self) -> Option<Duration> {
        let limit = Duration::try_from_secs_f64(self.task.agent_timeout_sec?).ok()?;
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

    pub fn command<S: Into<OsString>>(&self, argv: impl IntoIterator<Item = S>) -> Command {
        let (user, spare_detached) = (self.user.clone(), self.task.services);
        Command { user, spare_detached, ..Command::new(argv, &self.env, &self.workdir) }
    }
}
