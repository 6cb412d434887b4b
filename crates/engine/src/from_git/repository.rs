//! A repository's committed objects, read by git's plumbing. None of these commands runs a hook, a
//! filter or a helper, looks at the working tree, or writes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use trialrun_core::{Context, Error, Result};
use trialrun_formats::skill;

pub struct Repository {
    folder: PathBuf,
}

pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
    pub date: String,
    pub message: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Program,
    Link,
    Submodule,
}

#[derive(Clone, PartialEq)]
pub struct Entry {
    pub kind: Kind,
    pub id: String,
    pub size: u64,
}

pub type Tree = BTreeMap<PathBuf, Entry>;

impl Repository {
    pub fn open(folder: &Path) -> Result<Self> {
        let refuse = |error: Error| {
            error.at(folder.display(), None).hint("give the top folder of a clone on this machine")
        };
        let found = folder.canonicalize().context("cannot open the repository").map_err(refuse)?;
        let repository = Self { folder: found };
        let prefix = repository.git(&["rev-parse", "--show-prefix"], "").map_err(refuse)?;
        match prefix.trim_ascii() {
            [] => Ok(repository),
            _ => Err(refuse(Error::new("this is a folder within a repository"))),
        }
    }

    /// Fit to begin a task's name.
    pub fn name(&self) -> String {
        let name = self.folder.file_name().unwrap_or_default().to_string_lossy();
        let words = name.trim_end_matches(".git").split(|it: char| !it.is_ascii_alphanumeric());
        let name = Vec::from_iter(words.filter(|it| !it.is_empty())).join("-");
        if name.is_empty() { "commit".into() } else { format!("{name:.40}") }
    }

    /// The newest `limit` of a range, of one commit or else of all that lead to `HEAD`, oldest first.
    pub fn commits(&self, wanted: Option<&str>, limit: usize) -> Result<Vec<Commit>> {
        let limit = if wanted.is_some_and(|it| !it.contains("..")) { 1 } else { limit };
        let (count, wanted) = (format!("--max-count={limit}"), wanted.unwrap_or("HEAD"));
        let format = "--format=%x00%H%n%P%n%cI%n%B";
        let order = ["rev-list", "--topo-order", "--reverse", "--no-commit-header", &count];
        let rest = ["--encoding=UTF-8", format, "--end-of-options", wanted, "--"];
        let hint = |it: Error| it.hint("--commits takes one commit, or a range such as v1.0..main");
        let listed = self.git(&[&order[..], &rest].concat(), "").map_err(hint)?;
        if listed.is_empty() {
            return Err(hint(Error::new(format!("`{wanted}` holds no commit"))));
        }
        Ok(read_commits(&listed))
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        Ok(self.git(&["rev-list", "--max-count=1", older, "--not", newer, "--"], "")?.is_empty())
    }

    /// Without the authoring skills, which no trial may see.
    pub fn tree(&self, commit: &str) -> Result<Tree> {
        read_tree(&self.git(&["ls-tree", "-r", "-l", "-z", "--full-tree", commit], "")?)
    }

    /// The contents of each, in order. A submodule has none.
    pub fn read<'a>(&self, entries: impl IntoIterator<Item = &'a Entry>) -> Result<Vec<Vec<u8>>> {
        let entries = Vec::from_iter(entries);
        let blobs = entries.iter().filter(|it| it.kind != Kind::Submodule);
        let ids: String = blobs.map(|it| format!("{}\n", it.id)).collect();
        let all = self.git(&["cat-file", "--batch=%(objectsize)"], &ids)?;
        let mut rest = &all[..];
        let mut next = |entry: &Entry| {
            if entry.kind == Kind::Submodule {
                return Some(Vec::new());
            }
            let body = rest.strip_prefix(format!("{}\n", entry.size).as_bytes())?;
            let (bytes, after) = body.split_at_checked(entry.size as usize)?;
            rest = after.get(1..)?;
            Some(bytes.to_vec())
        };
        let missing = |entry: &Entry| Error::new(format!("the clone lacks the blob {}", entry.id));
        entries.into_iter().map(|it| next(it).ok_or_else(|| missing(it))).collect()
    }

    fn git(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>> {
        let mut stdin = tempfile::tempfile().context("cannot make a temporary file")?;
        let written = stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind());
        written.context("cannot write a temporary file")?;
        let mut git = Command::new("git");
        // Inside a hook, these would point at another repository.
        for (name, _) in std::env::vars_os().filter(|it| it.0.as_bytes().starts_with(b"GIT_")) {
            git.env_remove(name);
        }
        // A partial clone would fetch what it lacks, by a command that its settings name.
        git.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "none");
        git.args(["--no-replace-objects", "--no-optional-locks", "-c", "core.fsmonitor=false"]);
        let output = git.args(arguments).current_dir(&self.folder).stdin(stdin).output();
        let output = output.context("cannot start `git`")?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let why = String::from_utf8_lossy(&output.stderr);
        Err(Error::new(format!("git {} failed: {:.1000}", arguments[0], why.trim())))
    }
}

pub fn read_commits(listed: &[u8]) -> Vec<Commit> {
    let commit = |text: &str| {
        let mut parts = text.splitn(4, '\n').map(String::from);
        let mut next = || parts.next().unwrap_or_default();
        let (id, parents) = (next(), next().split_whitespace().map(String::from).collect());
        Commit { id, parents, date: next(), message: next() }
    };
    String::from_utf8_lossy(listed).split('\0').skip(1).map(commit).collect()
}

pub fn read_tree(listed: &[u8]) -> Result<Tree> {
    let entry = |line: &[u8]| {
        let (about, path) = line.split_at(line.iter().position(|it| *it == b'\t')?);
        let about: Vec<_> = str::from_utf8(about).ok()?.split_whitespace().collect();
        let [mode, _, id, size] = about[..] else { return None };
        let kind = match mode {
            "100755" => Kind::Program,
            "120000" => Kind::Link,
            "160000" => Kind::Submodule,
            _ => Kind::File,
        };
        let size = if kind == Kind::Submodule { 0 } else { size.parse().ok()? };
        let is_plain =
            |it: &[u8]| !matches!(it, b"" | b"." | b"..") && !it.eq_ignore_ascii_case(b".git");
        let path = Some(&path[1..]).filter(|it| it.split(|it| *it == b'/').all(is_plain))?;
        Some((OsStr::from_bytes(path).into(), Entry { kind, id: id.into(), size }))
    };
    let lines = listed.split(|it| *it == 0).filter(|it| !it.is_empty());
    let unsound = |line| {
        let line = String::from_utf8_lossy(line);
        let (about, path) = line.split_once('\t').unwrap_or_default();
        Error::new(match about.ends_with("BAD") {
            true => format!("the clone lacks {path}; clone again, without --filter"),
            false => format!("{path} is no plain path"),
        })
    };
    let tree = lines.map(|line| entry(line).ok_or_else(|| unsound(line)));
    let is_ours = |path: &Path| path.ends_with(skill::PINS) || skill::is_authoring(path);
    tree.filter(|it| !it.as_ref().is_ok_and(|it: &(PathBuf, Entry)| is_ours(&it.0))).collect()
}
