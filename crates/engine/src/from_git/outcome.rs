//! What became of each commit.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::PathBuf;

use serde::Serialize;
use trialrun_core::{Error, Usage};

#[derive(Serialize)]
pub struct Generated {
    /// Oldest first.
    pub commits: Vec<Outcome>,
    /// What drafting the instructions spent.
    pub usage: Usage,
}

#[derive(Serialize)]
pub struct Outcome {
    pub commit: String,
    pub subject: String,
    #[serde(flatten)]
    pub fate: Fate,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Fate {
    Kept {
        task: PathBuf,
        #[serde(flatten)]
        tests: Expected,
        drafted_by: Option<String>,
    },
    /// The output already has its task, which is left as it is.
    Exists {
        task: PathBuf,
    },
    Dropped(Dropped),
}

/// The tests that count, by name, and those that cannot.
#[derive(Serialize)]
pub struct Expected {
    pub fail_to_pass: BTreeSet<String>,
    pub pass_to_pass: BTreeSet<String>,
    pub flaky: BTreeSet<String>,
    /// No test was reported by name.
    pub by_exit_status: bool,
}

#[derive(Serialize)]
pub struct Dropped {
    pub reason: Reason,
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Root,
    Merge,
    NoTests,
    NoCode,
    Submodule,
    TooLarge,
    PassesBefore,
    FailsAfter,
    BreaksTests,
    Flaky,
    Environment,
    Fault,
}

impl Reason {
    pub fn since(self, detail: impl Display) -> Dropped {
        Dropped { reason: self, detail: detail.to_string() }
    }
}

impl From<Error> for Dropped {
    fn from(error: Error) -> Self {
        Reason::Fault.since(error)
    }
}
