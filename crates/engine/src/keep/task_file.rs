//! One task as one file, so that no tool that copies it can change its digests.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use trialrun_core::{Blobs, Context, Digest, Result, Task};
use trialrun_formats::Loaded;
use trialrun_store::Store;

use super::archive::{Archive, Kind, Packer};
use super::{inspect, portable, references};

pub const SUFFIX: &str = ".trialrun-task";

#[derive(Serialize, Deserialize)]
struct Contents {
    name: String,
    record: Digest,
}

pub fn write(task: &Task, store: &Store, out: &mut dyn Write) -> Result<()> {
    let record = portable::record(task);
    let contents = Contents { name: task.name.clone(), record: Digest::of(&record) };
    let mut packer = Packer::new(Kind::Task, &contents, out)?;
    packer.add_bytes(&record)?;
    packer.add(&references::of_task(task, store)?, store)?;
    packer.finish()
}

pub fn load(path: &Path, blobs: &dyn Blobs) -> Result<Loaded> {
    let (archive, Contents { name, record }) = Archive::read(path, Kind::Task)?;
    let task = inspect::task(&archive, record, &name).map_err(|it| it.at(path.display(), None))?;
    let named = BTreeSet::from_iter(references::digests_in(&portable::record(&task)));
    for mut blob in named.into_iter().filter_map(|it| archive.open(it).ok()) {
        blobs
            .write(&mut |out| io::copy(&mut blob, out).map(drop).context("cannot store a task"))?;
    }
    let source = path.canonicalize().context(path.display())?.display().to_string();
    Ok(Loaded { tasks: vec![Task { source, ..task }], ..Loaded::default() })
}
