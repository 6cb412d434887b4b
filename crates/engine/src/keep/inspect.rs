//! Holds a task or a folder from an archive to the rules that reading one from disk enforces.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::PathBuf;

use serde_json::{Value, json};
use tar::EntryType;
use trialrun_core::{Context, Digest, Error, Result, Task};
use trialrun_formats::stays_inside;
use trialrun_plumbing::only_descends;

use super::archive::Archive;
use super::portable;

const MAX_RECORD_BYTES: u64 = 64 << 20;
const MAX_SECONDS: f64 = 1e9;

pub fn task(archive: &Archive, record: Digest, name: &str) -> Result<Task> {
    let read = || {
        let mut bytes = Vec::new();
        let read = archive.open(record)?.take(MAX_RECORD_BYTES + 1).read_to_end(&mut bytes);
        if bytes.len() as u64 > MAX_RECORD_BYTES {
            return Err(Error::new("its record is over the limit of 64 MiB"));
        }
        let task = read.context("cannot read it").and_then(|_| portable::parse(&bytes))?;
        if task.name != name || name.is_empty() {
            return Err(Error::new("its record has another name"));
        }
        if !has_usable_times(&json!(Task { metadata: Default::default(), ..task.clone() })) {
            return Err(Error::new("one of its timeouts is out of range"));
        }
        portable::folders(&task).try_for_each(|it| folder(archive, it))?;
        Ok(task)
    };
    read().map_err(|error| error.during(format_args!("task `{name}`")))
}

/// Every key that ends in `_sec`, of the task, its sidecars and its hooks alike.
fn has_usable_times(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(has_usable_times),
        Value::Object(fields) => fields.iter().all(|(key, value)| match value.as_f64() {
            Some(seconds) if key.ends_with("_sec") => (0.0..=MAX_SECONDS).contains(&seconds),
            _ => has_usable_times(value),
        }),
        _ => true,
    }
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
        if !only_descends(&name) {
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
