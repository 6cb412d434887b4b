use std::ops::AddAssign;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Digest, Log, Timestamp};

/// What happened in one try of a trial. What it is worth is a [`Verdict`](crate::Verdict).
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub started: Timestamp,
    pub timing: Timing,
    /// Absent when the agent never got to run.
    pub ended: Option<Ended>,
    pub exit_code: Option<i32>,
    pub usage: Usage,
    /// The trial that this is a copy of, where a stored baseline was reused.
    pub reused_from: Option<String>,
    /// The cluster's worker that ran it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    pub tool_calls: u64,
    /// The recording of its model calls.
    pub calls: Option<Digest>,
    /// Their trajectory, where they are too many to rebuild it for each reader.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<Digest>,
    /// Calls that the gateway would not pass on, and anything else worth knowing of the try.
    pub notes: Vec<String>,
    /// In a replay, where the calls first differed from the recording.
    pub diverged: Option<String>,
    pub log: Option<Log>,
    pub last_message: Option<String>,
    /// Absent when there was no last message.
    pub claim: Option<Claim>,
    /// The model that read the claim, if rules did not.
    pub claim_model: Option<String>,
    /// Present once the agent's part is done, so that only the judge may need to run again.
    pub diff: Option<Diff>,
    /// How many processes the agent left running for the judge.
    pub survivors: usize,
    pub hosts: Vec<Contact>,
    pub isolation: Isolation,
    #[serde(default)]
    pub peak: Peak,
    /// Those at a task's phases, in order.
    #[serde(default)]
    pub turns: Vec<crate::Turn>,
    /// The files that its task collects: a tar archive for each service that has some.
    #[serde(default)]
    pub artifacts: std::collections::BTreeMap<String, Digest>,
    /// The action log of its world, which takes in those of its earlier tries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub episode: Option<Digest>,
    /// Present when another harness ran it, so that its verdict and usage are that one's word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reported: Option<Reported>,
}

impl Trial {
    /// How the note on a refused call begins. Stored tries are searched for it.
    pub const REFUSED: &str = "the gateway refused";
}

/// What another harness said of a trial, beyond what we record of our own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reported {
    pub exceptions: Vec<Exception>,
    /// In ATIF.
    pub trajectory: Option<Digest>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Exception {
    pub kind: String,
    pub message: String,
}

/// The most that was seen in use while the agent acted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Peak {
    pub memory_mb: u64,
    pub processes: u32,
    pub storage_mb: u64,
    pub cpu_sec: f64,
}

/// Milliseconds spent in each stage.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub start_ms: f64,
    pub agent_ms: f64,
    /// The part of `agent_ms` that went on rate limits, which the agent's clock does not count.
    pub waited_ms: f64,
    pub capture_ms: f64,
    pub judge_ms: f64,
}

/// How the agent stopped. Each of these is still graded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ended {
    Finished,
    Crashed,
    Timeout,
    Budget,
    Limit,
}

/// What an agent's last message says of its own work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    Success,
    Failure,
    Unclear,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub calls: u64,
    /// Includes the cached ones.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    /// The input tokens that were written to the provider's cache.
    #[serde(default)]
    pub cache_write_tokens: u64,
    /// Includes the reasoning ones.
    pub output_tokens: u64,
    #[serde(default)]
    pub reasoning_tokens: u64,
    /// Calls whose answer carried no token counts, so that the counts above are too low.
    pub unmetered_calls: u64,
    /// Absent when unknown.
    pub cost_usd: Option<f64>,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.cost_usd = match (self.calls, other.calls) {
            (_, 0) => self.cost_usd,
            (0, _) => other.cost_usd,
            _ => self.cost_usd.zip(other.cost_usd).map(|(a, b)| a + b),
        };
        self.calls += other.calls;
        self.input_tokens += other.input_tokens;
        self.cached_tokens += other.cached_tokens;
        self.cache_write_tokens += other.cache_write_tokens;
        self.output_tokens += other.output_tokens;
        self.reasoning_tokens += other.reasoning_tokens;
        self.unmetered_calls += other.unmetered_calls;
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total += part);
        total
    }
}

/// The files that an agent changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    /// A tar archive in the overlay filesystem's terms: a deletion is a 0:0 character device.
    pub blob: Digest,
    pub entries: usize,
    pub bytes: u64,
    /// Why the archive lacks some of the changes, if it does.
    pub incomplete: Option<String>,
}

/// One entry of a [`Diff`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Absolute, in the sandbox.
    #[serde(with = "crate::raw_path")]
    pub path: PathBuf,
    pub kind: ChangeKind,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    File {
        size: u64,
    },
    /// `fresh` when it hides whatever the image had there.
    Folder {
        fresh: bool,
    },
    Link {
        #[serde(with = "crate::raw_path")]
        target: PathBuf,
        /// Followed by the judge, it can lead to what the agent may not see.
        reaches_judge: bool,
    },
    /// A FIFO or a socket.
    Special,
    /// A folder whose contents could not be listed.
    Unread,
    Deleted,
}

/// A host that a sandbox asked the egress proxy for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Contact {
    pub host: String,
    pub port: u16,
    /// Why it was not let through.
    pub refused: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Isolation {
    pub provider: String,
    pub enforced: Vec<String>,
    /// Limits that were held by sampling, so that use could pass them for a moment.
    #[serde(default)]
    pub watched: Vec<String>,
    /// Limits that the task declares and this machine could not apply.
    pub not_enforced: Vec<String>,
}

impl std::fmt::Display for Isolation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.provider)?;
        let lists = [
            (", isolating or limiting", &self.enforced),
            ("; only watched:", &self.watched),
            ("; not enforced:", &self.not_enforced),
        ];
        let mut lists = lists.iter().filter(|it| !it.1.is_empty());
        lists.try_for_each(|(label, names)| write!(f, "{label} {}", names.join(", ")))
    }
}
