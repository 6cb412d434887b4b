//! What every way of isolating a trial must offer.

mod judging;
mod spec;

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trialrun_core::{
    Blobs, Change, Digest, Env, Environment, Error, Isolation, Output, Peak, Recipe, Result,
    raw_path,
};

pub use self::judging::{JudgeRules, Judged, Launch, Writer, Writes};
pub use self::spec::{Content, Folder, Spec, service_address};
use crate::{Image, Site};

pub trait Provider: Send + Sync {
    /// Refuses an environment that it cannot give, before anything runs.
    fn check(&self, _environment: &Environment) -> Result<()> {
        Ok(())
    }

    /// Builds the recipe's steps on its base image, reusing those built before.
    fn build(&self, recipe: &Recipe, site: &dyn Site) -> Result<Image>;

    /// An image built earlier, if it is still here.
    fn image(&self, digest: Digest) -> Result<Option<Image>>;

    /// Variables that let programs in a sandbox trust what this machine trusts.
    fn network_env(&self) -> Env;

    fn start(&self, spec: &Spec, blobs: &dyn Blobs) -> Result<Box<dyn Sandbox>>;
}

/// One running environment. Dropping it ends its processes and deletes its files.
pub trait Sandbox: Send {
    fn isolation(&self) -> Isolation;

    /// A socket on the sandbox's own loopback address, to be served from outside.
    fn listen(&mut self) -> Result<TcpListener>;

    /// The same for a Unix socket that any of its users may connect to, in a folder that it has.
    fn listen_at(&mut self, path: &Path) -> Result<UnixListener>;

    /// Turns every connection to the outside, and every name lookup, to these two sockets, where
    /// the kernel can.
    fn divert(&mut self) -> Result<Option<(TcpListener, UdpSocket)>> {
        Ok(None)
    }

    /// A handle on its network, for another sandbox to link to.
    fn network(&mut self) -> Result<OwnedFd> {
        no_services()
    }

    /// Lets it reach `peer`. The first of the two to be linked is given the other's network.
    fn link(&mut self, _peer: Ipv4Addr, _network: Option<OwnedFd>) -> Result<()> {
        no_services()
    }

    /// A handle on one of its volumes, for one other sandbox.
    fn share(&mut self, _at: &str) -> Result<OwnedFd> {
        no_services()
    }

    /// Starts the environment's own program in the background. An open input never ends.
    fn settle(&mut self, _command: &Command, _open_input: bool) -> Result<()> {
        no_services()
    }

    /// How that program is doing.
    fn pulse(&mut self) -> Result<Pulse> {
        no_services()
    }

    /// What runs now is the environment's own, and [`Sandbox::kill_all`] is to spare it.
    fn spare_present(&mut self) -> Result<()> {
        no_services()
    }

    /// Waits for the command's own process only. It is killed once `go_on` says no.
    fn run(&mut self, command: &Command, go_on: &mut dyn FnMut() -> bool) -> Result<Exit>;

    /// Starts a command to talk to, on a terminal of that many rows and columns if given.
    fn attach(&mut self, command: &Command, terminal: Option<(u16, u16)>) -> Result<Attached>;

    /// Kills every process on the agent's side.
    fn kill_all(&mut self) -> Result<()>;

    /// The limit that it has run into, if any: `memory`, `processes` or `storage`.
    fn exceeded(&mut self) -> Option<&'static str>;

    /// That limit, if the machine was short of the same before the sandbox ran anything.
    fn shortage(&mut self) -> Option<&'static str> {
        None
    }

    /// The same as [`Sandbox::exceeded`], and the most that has been in use so far.
    fn gauge(&mut self) -> (Option<&'static str>, Peak) {
        (self.exceeded(), Peak::default())
    }

    /// Lists what differs from the image, and writes up to `max_bytes` of it as a diff. From here
    /// on, what surviving processes change is reported by [`Sandbox::close_judge`].
    fn capture(&mut self, diff: &mut dyn Write, max_bytes: u64) -> Result<Captured>;

    /// A way to take diffs while a command runs, from another thread, where the provider has one.
    fn peephole(&mut self, _max_bytes: u64) -> Result<Option<Peephole>> {
        Ok(None)
    }

    /// Writes the selected files as a tar archive. The inner error says why they could not be had.
    fn export(&mut self, files: &Selection, tar: &mut dyn Write) -> Result<Result<(), String>>;

    /// Lays a tar archive over the root folder, then makes `read_only` so for the judge.
    fn import(&mut self, tar: &mut dyn Read, read_only: &[PathBuf]) -> Result<()>;

    /// A regular file's bytes. The inner error says why there are none.
    fn read(&mut self, path: &Path, max_bytes: u64) -> Result<Result<Vec<u8>, String>>;

    /// For each path, where it leads in the image, if anything is there.
    fn in_image(&mut self, paths: &[PathBuf]) -> Result<Vec<Option<Found>>>;

    /// Puts these paths back as the image has them. The inner error says why that failed.
    fn revert(&mut self, paths: &[PathBuf]) -> Result<Result<(), String>>;

    /// Gives the judge's side a fresh tests folder and an empty verdict folder.
    fn open_judge(&mut self, tests: &mut dyn Read, rules: &JudgeRules) -> Result<()>;

    /// Kills what the judge left running, and collects what it did.
    fn close_judge(&mut self) -> Result<Judged>;
}

/// Gives the diff as it is now, unless that is too large or could not be had whole.
pub type Peephole = Box<dyn FnMut() -> Option<Vec<u8>> + Send>;

fn no_services<T>() -> Result<T> {
    Err(Error::new("this sandbox provider has no services").hint("use native, docker or podman"))
}

/// What an entrypoint is given to run, as under Harbor.
pub const SLEEPER: &str = "sleep infinity";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Pulse {
    /// So far.
    pub exit: Exit,
    pub has_ended: bool,
    /// A process is running, or waiting for the disk.
    pub busy: bool,
    /// A port is open to other services.
    pub listens: bool,
    /// It has come as far as [`SLEEPER`].
    pub sleeps: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<OsString>,
    /// The whole environment, but for `HOME`, which defaults to the user's.
    pub env: Vec<(OsString, OsString)>,
    pub workdir: OsString,
    /// `NAME`, `UID` or either with `:GROUP`. Root when absent.
    pub user: Option<String>,
    pub stdin: Vec<u8>,
    pub side: Side,
    /// When the command is killed, the process trees that it detached live on.
    pub spare_detached: bool,
}

impl Command {
    pub fn new<S: Into<OsString>>(argv: impl IntoIterator<Item = S>, env: &Env, dir: &str) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            env: env.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            workdir: dir.into(),
            ..Self::default()
        }
    }
}

/// The judge's side sees the agent's files, loopback and processes; the agent's side sees nothing
/// of the judge.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    #[default]
    Agent,
    Judge,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Exit {
    /// 128 plus the signal, for a process that one ended.
    pub code: i32,
    /// Killed because `go_on` said no.
    pub stopped: bool,
    /// Why the program never began.
    pub unstarted: Option<String>,
    /// Standard output and error together.
    pub output: Output,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Found {
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    pub is_folder: bool,
}

pub struct Attached {
    pub input: File,
    pub output: File,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Captured {
    pub changes: Vec<Change>,
    pub bytes: u64,
    /// Why the diff lacks some of the changes.
    pub incomplete: Option<String>,
    /// How many processes are still running on the agent's side.
    pub survivors: usize,
}

impl Captured {
    /// Whether a sandbox restored from the diff has all that this one has.
    pub fn is_whole(&self) -> bool {
        self.survivors == 0 && self.incomplete.is_none()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Selection {
    /// Absolute globs. A folder stands for all that is in it.
    pub include: Vec<String>,
    /// Globs. One without a leading `/` matches at any depth.
    pub exclude: Vec<String>,
    pub max_bytes: u64,
}

impl Selection {
    /// The deepest folders or files that hold everything included.
    pub fn roots(&self) -> Vec<PathBuf> {
        let is_literal = |part: &&str| !part.contains(['*', '?', '[', '{']);
        let root = |glob: &String| {
            glob.split('/')
                .take_while(is_literal)
                .fold(PathBuf::from("/"), |at, part| at.join(part))
        };
        self.include.iter().map(|glob| root(glob).components().collect()).collect()
    }
}
