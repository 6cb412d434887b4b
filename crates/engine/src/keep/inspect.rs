//! Holds a task or a folder from an archive to the rules that reading one from disk enforces.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use tar::EntryType;
use trialrun_core::{Context, Digest, Error, Result, Task};

use super::archive::Archive;
use super::portable;

const MAX_RECORD_BYTES: u64 = 64 << 20;
const MAX_SECONDS: f64 = 1e9;

pub fn task(archive: &Archive, record: Digest, name: &str) -> Result<Task> {
    let read = || {
        let mut bytes = Vec::new();
        let read = archive.open(record)?.take(MAX_RECORD_BYTES).read_to_end(&mut bytes);
        let task = read.context("cannot read it").and_then(|_| portable::parse(&bytes))?;
        if task.name != name || name.is_empty() {
            return Err(Error::new("its record has another name"));
        }
        let builds = portable::environments(&task).map(|it| it.build_timeout_sec);
        if !(builds.chain([task.judge.timeout_sec]).chain(task.agent_timeout_sec))
            .all(|seconds| (0.0..=MAX_SECONDS).contains(&seconds))
        {
            return Err(Error::new("one of its timeouts is out of range"));
        }
        portable::folders(&task).try_for_each(|it| folder(archive, it))?;
        Ok(task)
    };
    read().map_err(|error| error.during(format_args!("task `{name}`")))
}

pub fn folder(archive: &Archive, digest: Digest) -> Result<()> {
    check_folder(archive.open(digest)?).map_err(Error::new)
}

fn check_folder(tar: impl Read) -> io::Result<()> {
    let mut links: HashSet<PathBuf> = HashSet::new();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        let refuse = |why| Err(io::Error::other(format!("`{}` {why}", name.display())));
        if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            return refuse("leads out of its folder");
        }
        if name.ancestors().any(|it| links.contains(it)) {
            return refuse("would be written through a link");
        }
        let is_plain =
            matches!(kind, EntryType::Regular | EntryType::Directory | EntryType::Symlink);
        if !is_plain || entry.header().mode()? > 0o777 || entry.pax_extensions()?.is_some() {
            return refuse("is not a plain file, folder or link");
        }
        if kind == EntryType::Symlink {
            if !entry.link_name()?.is_some_and(|target| stays_inside(&name, &target)) {
                return refuse("is a link that leads out of its folder");
            }
            links.insert(name);
        }
    }
    Ok(())
}

/// A `..` after a name is refused, since that name may be a link too.
fn stays_inside(link: &Path, target: &Path) -> bool {
    let mut parts = target.components().filter(|part| *part != Component::CurDir).peekable();
    let climbs = std::iter::from_fn(|| parts.next_if_eq(&Component::ParentDir)).count();
    climbs < link.iter().count() && parts.all(|part| matches!(part, Component::Normal(_)))
}
