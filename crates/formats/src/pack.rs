//! Folders as tar archives that depend on nothing but the files' names and contents.

pub mod chosen;
mod within;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Component, Path, PathBuf};

use tar::{Builder, EntryType, Header};
use trialrun_core::{Blobs, Context, Digest, Result};
use trialrun_plumbing::tar_header;

use crate::folder::{Folder, Kind, Opened};
use crate::ignore_file::IgnoreFile;
use crate::report::Report;
use crate::skill;
use crate::text::{BOM, decode};

/// Clutter, and our own store, which holds every task's tests.
const NEVER_PACKED: [&str; 5] = [".git", "__pycache__", ".DS_Store", ".trialrun", skill::PINS];

/// A script is rewritten in memory. A larger one is an installer with a payload.
const MAX_SCRIPT_BYTES: u64 = 16 << 20;

/// How much of a file is looked at to tell what it is.
const HEAD_BYTES: u64 = 8 << 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Part {
    Environment,
    Tests,
    Solution,
    Agent,
}

impl Part {
    pub fn path(self) -> &'static str {
        match self {
            Self::Environment => "environment",
            Self::Tests => "tests",
            Self::Solution => "solution",
            Self::Agent => "",
        }
    }

    fn leaves_out(self, name: &OsStr) -> bool {
        let name = name.to_string_lossy();
        let is_workspace = self == Self::Environment && name == ".git";
        (NEVER_PACKED.contains(&&*name) && !is_workspace)
            || (self == Self::Agent && holds_keys(&name))
    }
}

/// Whether a file of that name is where people keep their keys.
pub fn holds_keys(name: &str) -> bool {
    [".env", ".envrc"].contains(&name) || name.starts_with(".env.")
}

/// What is to be packed of one part, in order.
pub struct Contents<'a> {
    folder: &'a Folder<'a>,
    report: &'a Report,
    part: Part,
    entries: Vec<Entry>,
}

struct Entry {
    /// Within the archive.
    name: PathBuf,
    content: Content,
}

enum Content {
    Folder,
    File(PathBuf),
    Link(PathBuf),
}

struct Walk<'a> {
    ignored: &'a [&'a IgnoreFile],
    /// The walk came here through a link.
    followed: bool,
}

impl<'a> Contents<'a> {
    /// Empty if the part does not exist.
    pub fn of(
        folder: &'a Folder<'a>,
        part: Part,
        ignored: &[&IgnoreFile],
        report: &'a Report,
    ) -> Result<Self> {
        let mut contents = Self { folder, report, part, entries: Vec::new() };
        match folder.find(folder.home(part))? {
            Some((real, Kind::Folder)) => {
                if contents.is_store(&real) {
                    let error =
                        folder.error(folder.home(part), "this folder is also a trialrun store");
                    return Err(error.hint("move the store, which holds every task's tests"));
                }
                contents.check_reach(Path::new(""), &real)?;
                contents.walk(&real, Path::new(""), &Walk { ignored, followed: false })?;
            }
            Some(_) => {
                let error = folder.error(folder.home(part), "this is not a folder");
                return Err(error.hint("rename it, or replace it with a folder"));
            }
            None => {}
        }
        Ok(contents)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// These files with `upper` copied onto them.
    pub fn under(mut self, upper: Self) -> Self {
        let is_folder = |entry: &Entry| matches!(entry.content, Content::Folder);
        let above: HashMap<_, _> =
            upper.entries.iter().map(|it| (&*it.name, is_folder(it))).collect();
        self.entries.retain(|it| {
            !above.contains_key(&*it.name)
                && !it.name.ancestors().any(|folder| above.get(folder) == Some(&false))
        });
        self.entries.extend(upper.entries);
        self.entries.sort_by(|one, other| one.name.cmp(&other.name));
        self
    }

    pub fn names(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().map(|entry| entry.name.as_path())
    }

    pub fn has_file(&self, name: &str) -> bool {
        self.entries
            .iter()
            .any(|it| it.name == Path::new(name) && !matches!(it.content, Content::Folder))
    }

    /// Whether `path` is here, or may be through a link.
    pub fn may_hold(&self, path: &Path) -> bool {
        self.entries.iter().any(|entry| match entry.content {
            Content::Link(_) => path.starts_with(&entry.name),
            _ => path == entry.name,
        })
    }

    /// A task may have a ledger.sqlite of its own, but not with these beside it.
    fn is_store(&self, real: &Path) -> bool {
        let has = |name| self.folder.has(real.join(name)).unwrap_or(false);
        has("ledger.sqlite") && (has("blobs") || has("locks"))
    }

    fn in_task(&self, name: &Path) -> PathBuf {
        Path::new(&self.folder.home(self.part)).join(name)
    }

    fn walk(&mut self, real: &Path, name: &Path, walk: &Walk) -> Result<()> {
        for (child, kind) in self.folder.list(real)? {
            let (real, name) = (real.join(&child), name.join(&child));
            let path = self.in_task(&name);
            let mut ignoring =
                walk.ignored.iter().filter(|it| it.ignores(&path, kind == Kind::Folder));
            let first_ignoring = ignoring.next();
            if self.part.leaves_out(&child) || (kind == Kind::Folder && self.is_store(&real)) {
                continue;
            }
            if let Some(first) = first_ignoring {
                let searched = ignoring.chain([first]).all(|it| it.searches_ignored_folders);
                if kind == Kind::Folder && searched {
                    let before = self.entries.len();
                    self.add(real, name, kind, walk)?;
                    if self.entries.len() == before + 1 {
                        self.entries.pop();
                    }
                }
            } else {
                let added = self.add(real, name, kind, walk);
                self.report.ok(added);
            }
        }
        Ok(())
    }

    fn add(&mut self, real: PathBuf, name: PathBuf, kind: Kind, walk: &Walk) -> Result<()> {
        match kind {
            _ if skill::is_authoring(&real) => {}
            Kind::File => self.entries.push(Entry { name, content: Content::File(real) }),
            Kind::Folder => {
                self.entries.push(Entry { name: name.clone(), content: Content::Folder });
                self.walk(&real, &name, walk)?;
            }
            Kind::Link => self.add_link(real, name, walk)?,
            Kind::Special => {
                let error = self.folder.error(real, "a pipe, socket or device cannot be packed");
                return Err(error.hint("remove it"));
            }
        }
        Ok(())
    }

    /// A link to another part of the task would dangle in the sandbox, so it becomes a copy.
    fn add_link(&mut self, link: PathBuf, name: PathBuf, walk: &Walk) -> Result<()> {
        let target = self.folder.link_target(&link)?;
        if !walk.followed && !self.is_entry_point(&name) && stays_inside(&name, &target) {
            self.entries.push(Entry { name, content: Content::Link(target) });
            return Ok(());
        }
        let Some((real, kind)) = self.folder.find(&link)? else { return Ok(()) };
        self.check_reach(&name, &real)?;
        if walk.followed && kind == Kind::Folder {
            let error = self.folder.error(link, "a linked folder holds another link to a folder");
            return Err(error.hint("replace one of the links with a copy"));
        }
        self.add(real, name, kind, &Walk { followed: true, ..*walk })
    }

    /// A link must not bring in what the part would never hold by itself.
    fn check_reach(&self, name: &Path, real: &Path) -> Result<()> {
        let mut parts = real.iter().map(|it| it.to_str().unwrap_or_default());
        let private = match parts.next() {
            Some("steps") => {
                matches!(parts.nth(1), None | Some("tests" | "solution" | "instruction.md"))
            }
            first => matches!(first, None | Some("tests" | "solution")),
        };
        if (self.part == Part::Environment && private)
            || real.iter().any(|it| self.part.leaves_out(it))
            || real.starts_with(".git")
            || real.ancestors().any(|it| it != Path::new("") && self.is_store(it))
        {
            let message = format!("this link would show the agent ./{}", real.display());
            let error = self.folder.error(self.in_task(name), message);
            return Err(error.hint("remove the link, or replace it with a copy if that is meant"));
        }
        Ok(())
    }

    pub fn pack(&self, blobs: &dyn Blobs) -> Result<Digest> {
        blobs.write(&mut |out| {
            let mut archive = Builder::new(BufWriter::new(out));
            let mut crlf = Crlf::default();
            for Entry { name, content } in &self.entries {
                match content {
                    Content::Folder => {
                        let mut header = header(EntryType::Directory, true, 0);
                        archive.append_data(&mut header, name, io::empty())
                    }
                    Content::Link(target) => {
                        archive.append_link(&mut header(EntryType::Symlink, true, 0), name, target)
                    }
                    Content::File(real) => {
                        let file = self.open(real, name, &mut crlf)?;
                        let mut header = header(EntryType::Regular, file.executable, file.size);
                        archive.append_data(&mut header, name, Exactly(file.content.take(file.size)))
                    }
                }
                .map_err(|error| {
                    self.folder
                        .error(self.in_task(name), format!("cannot pack it: {error}"))
                        .hint("check that nothing is writing to it, and that the disk has room")
                })?;
            }
            if let (Part::Tests, true, Some(data)) = (self.part, crlf.in_script, crlf.first_data) {
                let message = "this file has Windows line ends, and only scripts are converted";
                self.report.warn(self.folder.error(data, message).hint(
                    "if the tests compare it byte for byte with what an agent wrote, save it with LF",
                ));
            }
            archive.into_inner().and_then(|mut out| out.flush()).context("cannot store a folder")
        })
    }

    /// Opens a file, undoing what Windows does to scripts.
    fn open(&self, real: &Path, name: &Path, crlf: &mut Crlf) -> Result<Opened<'a>> {
        let Opened { mut content, size, executable } = self.folder.open(real)?;
        let mut read = |count: u64, bytes: &mut Vec<u8>| {
            bytes.reserve(count as usize);
            let read = content.by_ref().take(count).read_to_end(bytes);
            read.map_err(|error| self.folder.unreadable(real, error))
        };
        let mut bytes = Vec::new();
        read(size.min(HEAD_BYTES), &mut bytes)?;
        let is_script = self.is_entry_point(name) || is_script(name, &bytes);
        // Behind a byte order mark, agents do not find a skill's front matter.
        let is_skill = self.part == Part::Agent && name.ends_with(skill::FILE);
        if (is_script || is_skill) && size <= MAX_SCRIPT_BYTES {
            read(size - bytes.len() as u64, &mut bytes)?;
        }
        let has_crlf = bytes.windows(2).any(|pair| pair == b"\r\n");
        let is_binary = bytes.contains(&0);
        let mut size = size;
        // Such a script would fail in every trial: it is UTF-16, or one line to a shell.
        let looks_broken = (is_binary && !has_shebang(&bytes)) || !bytes.contains(&b'\n');
        if self.is_entry_point(name) && looks_broken {
            decode(&bytes, &self.folder.shown(real))?;
        }
        if self.is_entry_point(name) && self.part == Part::Tests && bytes.trim_ascii().is_empty() {
            let error = self.folder.error(real, "this script is empty");
            return Err(error.hint("make it write a score to /logs/verifier/reward.txt"));
        }
        if (is_script || is_skill) && !is_binary && bytes.len() as u64 == size {
            crlf.in_script |= has_crlf;
            bytes = with_unix_line_ends(bytes.strip_prefix(BOM).unwrap_or(&bytes));
            size = bytes.len() as u64;
        } else if has_crlf && !is_binary && name.extension().is_none_or(|it| it != "py") {
            crlf.first_data.get_or_insert_with(|| real.into());
        }
        let content = Box::new(io::Cursor::new(bytes).chain(content));
        // In the environment, a script's missing execute bit may be what the task is about.
        let lost_its_bit = is_script && (has_crlf || self.part != Part::Environment);
        Ok(Opened { content, size, executable: executable || lost_its_bit })
    }

    fn is_entry_point(&self, name: &Path) -> bool {
        matches!(
            (self.part, name.to_str()),
            (Part::Tests, Some("test.sh")) | (Part::Solution, Some("solve.sh" | "solve.py"))
        )
    }
}

/// Where Windows line ends were seen.
#[derive(Default)]
struct Crlf {
    in_script: bool,
    first_data: Option<PathBuf>,
}

/// Fails if a file has shrunk, which would otherwise corrupt the archive.
struct Exactly<R>(io::Take<R>);

impl<R: Read> Read for Exactly<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => {
                Err(io::ErrorKind::UnexpectedEof.into())
            }
            count => Ok(count),
        }
    }
}

fn header(kind: EntryType, executable: bool, size: u64) -> Header {
    tar_header::of_root(kind, if executable { 0o755 } else { 0o644 }, size)
}

fn is_script(name: &Path, head: &[u8]) -> bool {
    name.extension().is_some_and(|it| it == "sh") || has_shebang(head)
}

/// `#![` starts Rust source, not a script.
fn has_shebang(head: &[u8]) -> bool {
    let head = head.strip_prefix(BOM).unwrap_or(head);
    head.starts_with(b"#!") && !head.starts_with(b"#![")
}

fn with_unix_line_ends(bytes: &[u8]) -> Vec<u8> {
    let mut converted = Vec::with_capacity(bytes.len());
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        match line.strip_suffix(b"\r\n") {
            Some(text) => converted.extend(text.iter().chain(b"\n")),
            None => converted.extend(line),
        }
    }
    converted
}

/// True if `target` climbs no higher than the archive's root and then only descends. A `..` after
/// a name does not count, since that name may be a link too.
pub fn stays_inside(name: &Path, target: &Path) -> bool {
    let parts = || target.components().filter(|part| *part != Component::CurDir);
    let climbs = parts().take_while(|part| *part == Component::ParentDir).count();
    climbs < name.iter().count()
        && parts().skip(climbs).all(|part| matches!(part, Component::Normal(_)))
}
