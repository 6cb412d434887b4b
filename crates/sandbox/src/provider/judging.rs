//! What the judge's side is held to, and what is seen of its processes.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trialrun_core::{Change, raw_path};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct JudgeRules {
    /// These writers are refused these paths.
    pub deny: Vec<Writes>,
    /// Variables that a command run through `untrusted` does not inherit.
    pub private_env: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Judged {
    /// The regular files in the verdict folder, by relative path; `None` for one too large to read.
    pub files: Vec<(String, Option<Vec<u8>>)>,
    /// What the judge's processes set out to change, the code that they ran included.
    pub writes: Vec<Writes>,
    /// What the agent's surviving processes changed since the capture, even if they undid it.
    pub late: Vec<Change>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Writes {
    pub writer: Writer,
    pub changes: Vec<Change>,
}

/// A process, told by the programs that led to it, so that two gradings can be compared.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Writer {
    /// From the judge's first program down to the writer's own.
    pub lineage: Vec<Launch>,
    /// It was orphaned, so the lineage lacks its beginning.
    pub detached: bool,
    /// It runs on the agent's side, through `untrusted`.
    pub untrusted: bool,
}

impl Writer {
    /// The same from one grading to the next, when temporary folders and names differ.
    pub fn likeness(&self) -> Vec<String> {
        let name = |path: &Path| match path.file_name() {
            _ if path.starts_with(crate::TESTS) => path.to_string_lossy().into_owned(),
            Some(name) if !path.starts_with("/tmp") => name.to_string_lossy().into_owned(),
            _ => String::new(),
        };
        let launch =
            |it: &Launch| format!("{} {}", name(&it.program), name(&it.script)).trim().to_owned();
        let marks = [(self.untrusted, "untrusted"), (self.detached, "a background process")];
        let marks = marks.into_iter().filter(|it| it.0).map(|it| it.1.to_owned());
        marks.chain(self.lineage.iter().map(launch)).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Launch {
    #[serde(with = "raw_path")]
    pub program: PathBuf,
    pub interprets: bool,
    /// An interpreter's first argument that is not an option, if it names a file; else empty.
    #[serde(with = "raw_path")]
    pub script: PathBuf,
}
