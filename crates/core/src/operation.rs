//! What one step of a build does.
//!
//! A *word* is kept as the Dockerfile has it. Its quotes, escapes and variables are resolved during
//! the build, because they depend on the base image.

use serde::{Deserialize, Serialize};

use crate::{Digest, Health};

/// Where a `RUN` finds its [`RunMount::Script`].
pub const SCRIPT_FOLDER: &str = "/dev/task";

/// The one file or folder at the top of an archive that is laid or mounted somewhere.
pub const CONTENT: &str = "content";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Run {
        command: CommandLine,
        mounts: Vec<RunMount>,
        offline: bool,
    },
    Copy(Copying),
    /// Puts an archive's [`CONTENT`] in place of whatever is at an absolute path.
    Lay {
        files: Digest,
        at: String,
    },
    /// From here to `Volume`, each string is a word.
    Env(Vec<(String, String)>),
    Arg {
        name: String,
        default: Option<String>,
    },
    Workdir(String),
    User(String),
    Volume(Vec<String>),
    Shell(Vec<String>),
    Entrypoint(CommandLine),
    Command(CommandLine),
    Health(Option<Health>),
    /// The steps so far were those of the stage that this one starts from.
    NextStage,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandLine {
    Exec(Vec<String>),
    /// For the image's shell.
    Shell(String),
}

/// `COPY` or `ADD`. Each string is a word.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Copying {
    pub sources: Vec<String>,
    /// Heredocs: names and contents.
    pub texts: Vec<(String, String)>,
    pub destination: String,
    /// One of the recipe's stages.
    pub from: Option<usize>,
    pub owner: Option<String>,
    pub mode: Option<String>,
    /// `ADD`: archives are unpacked and URLs are fetched.
    pub adds: bool,
    pub checksum: Option<String>,
}

/// `RUN --mount`. But for a script and a secret's names, each string is a word.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunMount {
    Bind { from: Option<usize>, source: String, at: String, read_only: bool },
    Cache { id: String, at: String, read_only: bool, locked: bool, access: Access },
    Memory { at: String, bytes: u64 },
    Secret { id: String, at: Option<String>, env: Option<String>, required: bool, access: Access },
    Script { name: String, text: String },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub uid: String,
    pub gid: String,
    pub mode: String,
}

impl Operation {
    pub fn run(command: CommandLine) -> Self {
        Self::Run { command, mounts: Vec::new(), offline: false }
    }

    pub fn copy(source: &str, destination: &str) -> Self {
        let (sources, destination) = (vec![source.into()], destination.into());
        Self::Copy(Copying { sources, destination, ..Copying::default() })
    }

    pub fn mounts(&self) -> &[RunMount] {
        match self {
            Self::Run { mounts, .. } => mounts,
            _ => &[],
        }
    }

    /// The numbers of the stages that it reads.
    pub fn stages_mut(&mut self) -> Vec<&mut usize> {
        match self {
            Self::Copy(copying) => copying.from.iter_mut().collect(),
            Self::Run { mounts, .. } => {
                Vec::from_iter(mounts.iter_mut().filter_map(|it| match it {
                    RunMount::Bind { from, .. } => from.as_mut(),
                    _ => None,
                }))
            }
            _ => Vec::new(),
        }
    }

    /// The words that name what it reads in the build context.
    pub fn context_sources(&self) -> Vec<&str> {
        match self {
            Self::Copy(Copying { from: None, sources, adds, .. }) => {
                sources.iter().map(String::as_str).filter(|it| !(*adds && is_url(it))).collect()
            }
            _ => Vec::from_iter(self.mounts().iter().filter_map(|it| match it {
                RunMount::Bind { from: None, source, .. } => Some(&**source),
                _ => None,
            })),
        }
    }
}

impl RunMount {
    /// The host variables that may hold a secret, the first choice first.
    pub fn variables(&self) -> Vec<&str> {
        match self {
            Self::Secret { id, env, .. } => [&**id].into_iter().chain(env.as_deref()).collect(),
            _ => Vec::new(),
        }
    }
}

/// Whether `ADD` fetches this source.
pub fn is_url(source: &str) -> bool {
    ["http://", "https://"].iter().any(|it| source.trim_start_matches(['"', '\'']).starts_with(it))
}

/// Whether `ADD` would clone this source.
pub fn is_git_url(source: &str) -> bool {
    let address = source.trim_matches(['"', '\'']).split('#').next().unwrap_or_default();
    ["git@", "git://", "ssh://"].iter().any(|it| address.starts_with(it))
        || is_url(address) && address.ends_with(".git")
}

impl Health {
    /// With Docker's default for each value that is 0.
    pub fn of_image(argv: Vec<String>, [interval, timeout, start]: [f64; 3], retries: u32) -> Self {
        let [interval_sec, timeout_sec] =
            [interval, timeout].map(|it| if it > 0.0 { it } else { 30.0 });
        let retries = if retries > 0 { retries } else { 3 };
        Self { argv, interval_sec, timeout_sec, start_period_sec: start, retries }
    }
}
