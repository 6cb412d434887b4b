//! Who, among the judge's processes, sets out to change which file.
//!
//! A grader often runs submitted code, and that code can then write the verdict itself. Seccomp
//! holds each call that changes a file until it has been noted here, or refused.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::process::Pid;
use trialrun_core::{Change, ChangeKind};

use super::changes::{kind_at, link};
use super::filter::{self, Call, Place, WRITE_FLAGS};
use super::judge_side::is_reward;
use super::processes::{self, Process};
use super::untrusted::ERRAND_PATH;
use crate::{JudgeRules, Launch, TESTS, VERDICTS, Writer, Writes, tree};

/// Past this many, only writes to the judge's own folders are noted.
const MAX_WRITES: usize = 200_000;
const MAX_LINEAGE: usize = 64;

/// Programs whose first argument is the code that they run. A version may follow the name.
const INTERPRETERS: [&str; 14] = [
    "sh", "bash", "dash", "ash", "zsh", "busybox", "python", "pypy", "perl", "ruby", "node", "php",
    "lua", "java",
];

pub struct Notice {
    pub raw: libc::seccomp_notif,
    /// The command under which the caller runs.
    pub command: Pid,
}

impl Notice {
    pub fn caller(&self) -> i32 {
        self.raw.pid as i32
    }

    pub fn asks_for_errand(&self) -> bool {
        let Some(Call::Open((_, path), Some(flags))) = filter::call_of(&self.raw.data) else {
            return false;
        };
        self.raw.data.args[flags] as i32 & libc::O_RDWR != 0
            && self.text(path).is_some_and(|it| it == Path::new(ERRAND_PATH))
    }

    fn memory(&self, argument: usize, buffer: &mut [u8]) -> Option<usize> {
        let memory = File::open(format!("/proc/{}/mem", self.caller())).ok()?;
        memory.read_at(buffer, self.raw.data.args[argument]).ok()
    }

    fn text(&self, argument: usize) -> Option<PathBuf> {
        let mut buffer = [0; libc::PATH_MAX as usize];
        let length = self.memory(argument, &mut buffer)?;
        Some(OsStr::from_bytes(buffer[..length].split(|byte| *byte == 0).next()?).into())
    }

    /// The path as the kernel will understand it. `follow` is about a link at its very end.
    fn path(&self, (folder, path): Place, follow: bool) -> Option<PathBuf> {
        let (caller, given) = (self.caller(), self.text(path)?);
        let start = match folder.map(|argument| self.raw.data.args[argument] as i32) {
            _ if given.is_absolute() => "root".to_owned(),
            Some(fd) if fd != libc::AT_FDCWD => format!("fd/{fd}"),
            _ => "cwd".to_owned(),
        };
        let start = fs::read_link(format!("/proc/{caller}/{start}")).ok()?;
        let path = start.join(given.strip_prefix("/").unwrap_or(&given));
        let mut link_at = |step: &Path| match step.to_str() {
            Some("/proc/self" | "/proc/thread-self") => Some(caller.to_string().into()),
            _ => fs::read_link(step).ok(),
        };
        Some(match path.parent().zip(path.file_name()).filter(|_| !follow) {
            Some((parent, name)) => tree::resolve(parent, &mut link_at).join(name),
            None => tree::resolve(&path, &mut link_at),
        })
    }

    fn changes(&self) -> Option<Vec<Change>> {
        let change = |path, kind| Change { path, kind };
        let written = ChangeKind::File { size: 0 };
        Some(match filter::call_of(&self.raw.data)? {
            Call::Open((Some(_), _), None) if !self.opens_for_writing() => return None,
            Call::Open(place, _) => vec![change(self.path(place, true)?, written)],
            Call::Delete(place) => vec![change(self.path(place, false)?, ChangeKind::Deleted)],
            Call::Rename(from, to) => {
                let (from, to) = (self.path(from, false)?, self.path(to, false)?);
                let arrives = kind_at(&from, &to)?;
                vec![change(from, ChangeKind::Deleted), change(to, arrives)]
            }
            // The old name can then be written through the new one.
            Call::Link(from, to) => {
                let (from, to) = (self.path(from, true)?, self.path(to, false)?);
                vec![change(from, written.clone()), change(to, written)]
            }
            Call::Symlink(target, place) => {
                let path = self.path(place, false)?;
                let kind = link(&path, self.text(target)?);
                vec![change(path, kind)]
            }
        })
    }

    /// `openat2` keeps its flags in memory, where the filter cannot look.
    fn opens_for_writing(&self) -> bool {
        let mut flags = [0; 4];
        self.memory(2, &mut flags).is_none() || i32::from_ne_bytes(flags) & WRITE_FLAGS != 0
    }
}

pub struct Watch {
    pub rules: JudgeRules,
    /// The commands that run through `untrusted`.
    pub errands: Vec<Pid>,
    writes: HashMap<Writer, BTreeMap<PathBuf, ChangeKind>>,
    count: usize,
    /// Those who have written a reward file, the latest last.
    rewarders: Vec<Writer>,
    /// The last caller with its arguments, since writes come in runs.
    last: Option<(i32, Vec<OsString>, Writer)>,
}

impl Watch {
    pub fn new(rules: JudgeRules) -> Self {
        let (errands, writes, rewarders) = Default::default();
        Self { rules, errands, writes, count: 0, rewarders, last: None }
    }

    pub fn allows(&mut self, notice: &Notice) -> bool {
        let mut changes = notice.changes().unwrap_or_default();
        let is_under =
            |it: &Change, folders: [&str; 2]| folders.iter().any(|at| it.path.starts_with(at));
        changes.retain(|it| !is_under(it, ["/dev", "/proc"]));
        if changes.is_empty() {
            return true;
        }
        let writer = self.writer(notice);
        let denied = self.rules.deny.iter().filter(|it| it.writer.likeness() == writer.likeness());
        if denied.flat_map(|it| &it.changes).any(|no| changes.iter().any(|it| it.path == no.path)) {
            return false;
        }
        changes.retain(|it| self.count < MAX_WRITES || is_under(it, [TESTS, VERDICTS]));
        if changes.iter().any(|it| it.path.strip_prefix(VERDICTS).is_ok_and(is_reward)) {
            self.rewarders.retain(|it| *it != writer);
            self.rewarders.push(writer.clone());
        }
        let noted = self.writes.entry(writer).or_default();
        for Change { path, kind } in changes {
            // What was there for a while matters more than that it has gone.
            if kind != ChangeKind::Deleted || !noted.contains_key(&path) {
                self.count += usize::from(noted.insert(path, kind).is_none());
            }
        }
        true
    }

    fn writer(&mut self, notice: &Notice) -> Writer {
        let (caller, argv) = (notice.caller(), processes::strings(notice.caller(), "cmdline"));
        if let Some((_, _, writer)) = self.last.as_ref().filter(|it| it.0 == caller && it.1 == argv)
        {
            return writer.clone();
        }
        let mut writer =
            Writer { untrusted: self.errands.contains(&notice.command), ..Writer::default() };
        let parent = |it: &Process| Some(it.parent).filter(|id| *id > 1).and_then(Process::read);
        let mut first = caller;
        for process in std::iter::successors(Process::read(caller), parent).take(MAX_LINEAGE) {
            writer.lineage.insert(0, launch_of(process.id));
            first = process.id;
        }
        writer.detached = first != notice.command.as_raw_pid();
        // A subshell is the same program still.
        writer.lineage.dedup();
        self.last = Some((caller, argv, writer.clone()));
        writer
    }

    /// The writers of reward files come last, in the order of their last writes.
    pub fn finish(self) -> Vec<Writes> {
        let changes =
            |noted: BTreeMap<_, _>| noted.into_iter().map(|(path, kind)| Change { path, kind });
        let mut writes: Vec<_> = self.writes.into_iter().collect();
        writes.sort_by_cached_key(|(writer, _)| self.rewarders.iter().position(|it| it == writer));
        let writes = writes.into_iter();
        writes.map(|(writer, noted)| Writes { writer, changes: changes(noted).collect() }).collect()
    }
}

fn launch_of(id: i32) -> Launch {
    let own = |name| fs::read_link(format!("/proc/{id}/{name}")).unwrap_or_default();
    let program = own("exe");
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let mut script = PathBuf::new();
    let interprets =
        INTERPRETERS.contains(&name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.'));
    if interprets {
        let mut arguments = processes::strings(id, "cmdline").into_iter().skip(1);
        let argument = arguments.find(|it| !it.as_bytes().starts_with(b"-")).unwrap_or_default();
        let path = match Path::new(&argument).is_absolute() {
            true => argument.into(),
            false => own("cwd").join(argument),
        };
        script = fs::canonicalize(path).ok().filter(|it| it.is_file()).unwrap_or_default();
    }
    Launch { program, interprets, script }
}
