//! The values that every part of trialrun shares: tasks, agents, trials, verdicts and runs.
//!
//! Nothing here does I/O. Most of these types are stored in the ledger as JSON, so a change to
//! their serialised form needs a migration.

mod agent;
mod aid;
mod blob;
mod course;
mod digest;
mod error;
mod event;
pub mod geometry;
mod history;
mod judge;
mod operation;
mod output;
mod printed;
pub mod raw_path;
mod reading;
mod recipe;
mod review;
mod run;
mod scoring;
mod service;
mod setup;
mod task;
mod trial;
mod verdict;
mod word;
pub mod world;

pub use agent::{Agent, Model, Program, RlmKind};
pub use aid::{Advisor, BestOf, Selector, SelfEdits};
pub use blob::Blobs;
pub use course::{Course, Hurdle, Mark, Phase, Phases, Total, Turn};
pub use digest::{Digest, Hasher};
pub use error::{Context, Error, Result, Warning};
pub use event::Event;
pub use history::History;
pub use judge::{Criterion, Judge, Method, Rule, Separate};
pub use operation::{
    Access, CONTENT, CommandLine, Copying, Operation, RunMount, SCRIPT_FOLDER, is_git_url, is_url,
};
pub use output::{Log, Output};
pub use printed::{Axis, Curve, Printed, Wording};
pub use reading::{Behaviour, Purpose, Reading};
pub use recipe::{Foreign, Recipe, SCRATCH, Stage, Step};
pub use review::{Author, Judgment, Review, Reviewer, Role, labels};
pub use run::{LockedTask, Mount, Origin, Run, Settings, Slot, TrialId, Wave};
pub use scoring::{Direction, Metric, Metrics, Range, Score, Scoring};
pub use service::{Artifact, Collect, Health, Hook, MAIN, Service, Sidecar, Volume};
pub use setup::{Feature, Install, McpServer, Offer, Remote, Setup, TaskTool, Transport};
pub use task::{
    ADD_SOLUTION, Env, Environment, Limits, Network, REVIEW, Solution, Task, asked_variable,
};
pub use trial::{
    Change, ChangeKind, Claim, Contact, Diff, Ended, Exception, Isolation, Peak, Reported, Timing,
    Trial, Usage,
};
pub use verdict::{Attachment, Basis, Cause, Check, Evidence, Fault, Status, Verdict};
pub use word::{Words, resolve_number, resolve_word};

pub use jiff::Timestamp;
