//! Which blobs a record needs. They are found by their digests in its JSON, whatever the field.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;

use serde::Serialize;
use trialrun_core::world::{Entry, read_lines};
use trialrun_core::{Blobs, Context, Digest, History, Result, Task};
use trialrun_gateway::recording_blobs;
use trialrun_store::Store;

use super::portable;

/// How a recording begins.
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// Far more than any record of ours.
const MAX_RECORD_BYTES: u64 = 256 << 20;

/// Every word in `text` that could be a digest.
pub fn digests_in(text: &[u8]) -> impl Iterator<Item = Digest> {
    let words = text.split(|byte| !byte.is_ascii_hexdigit()).filter(|word| word.len() == 64);
    words.filter_map(|word| str::from_utf8(word).ok()?.parse().ok())
}

/// Adds all that the blobs in `needed` lead to. It errs on the side of too many.
pub fn follow(needed: &mut HashSet<Digest>, store: &Store) -> Result<()> {
    let mut ahead: Vec<_> = needed.iter().copied().collect();
    while let Some(digest) = ahead.pop() {
        if !store.has_blob(digest)? {
            continue;
        }
        let (mut blob, mut bytes) = (store.open(digest)?, Vec::new());
        let mut read = |count, bytes: &mut Vec<u8>| {
            let read = blob.by_ref().take(count).read_to_end(bytes);
            read.context(format_args!("cannot read blob {}", digest.short()))
        };
        read(ZSTD_MAGIC.len() as u64, &mut bytes)?;
        let more = match &bytes[..] {
            // An agent's log may begin as a recording does, and then it leads nowhere.
            head if head == ZSTD_MAGIC => recording_blobs(store, digest).unwrap_or_default(),
            [b'{' | b'[', ..] => {
                read(MAX_RECORD_BYTES, &mut bytes)?;
                digests_in(&bytes).collect()
            }
            _ => continue,
        };
        ahead.extend(more.into_iter().filter(|it| needed.insert(*it)));
    }
    Ok(())
}

/// The stored blobs that `record` itself names.
pub fn named_by(record: &impl Serialize, store: &Store) -> Result<BTreeSet<Digest>> {
    stored(mentioned_by(record)?, store)
}

/// Only whole strings, so that what an agent merely printed brings nothing into an archive.
pub fn mentioned_by(record: &impl Serialize) -> Result<Vec<Digest>> {
    let json = serde_json::to_string(record).context("cannot read a record")?;
    Ok(json.split('"').filter(|it| it.len() == 64).filter_map(|it| it.parse().ok()).collect())
}

/// Those of them that are blobs.
pub fn stored(
    digests: impl IntoIterator<Item = Digest>,
    store: &Store,
) -> Result<BTreeSet<Digest>> {
    let mut found = BTreeSet::new();
    for digest in digests {
        if store.has_blob(digest)? {
            found.insert(digest);
        }
    }
    Ok(found)
}

pub fn of_task(task: &Task, store: &Store) -> Result<BTreeSet<Digest>> {
    Ok(named_by(task, store)?.into_iter().chain(portable::folders(task)).collect())
}

pub fn of_history(history: &History, store: &Store) -> Result<BTreeSet<Digest>> {
    Ok(named_by(history, store)?.into_iter().chain(needed_by(history, store)?).collect())
}

/// The blobs that it cannot do without, and those that these name.
pub fn needed_by(history: &History, store: &Store) -> Result<Vec<Digest>> {
    let mut all = Vec::from_iter(essential(history));
    for recording in history.tries.iter().filter_map(|it| it.calls) {
        all.extend(recording_blobs(store, recording)?);
    }
    // A journey is resumed, and replayed, from the files that its log names.
    for log in history.tries.iter().filter_map(|it| it.episode) {
        let entries = read_lines::<Entry>(&store.get(log)?).unwrap_or_default();
        let workspaces = Vec::from_iter(entries.iter().filter_map(|it| it.happening.blob()));
        all.extend(named_by(&workspaces, store)?);
    }
    Ok(all)
}

/// The blobs without which a trial cannot be shown.
pub fn essential(history: &History) -> impl Iterator<Item = Digest> {
    let of_tries = history.tries.iter().flat_map(|trial| {
        let own = [
            trial.episode,
            trial.calls,
            trial.steps,
            trial.log.map(|it| it.blob),
            trial.diff.as_ref().map(|it| it.blob),
        ];
        let turns = trial.turns.iter().flat_map(|it| it.artifacts.values().chain([&it.diff.blob]));
        own.into_iter().chain(trial.artifacts.values().chain(turns).copied().map(Some))
    });
    let marks = history.verdicts.iter().flat_map(|it| &it.marks).map(|it| &it.verdict);
    let outputs = history.verdicts.iter().chain(marks).map(|it| it.output.map(|it| it.blob));
    let attached = history.verdicts.iter().flat_map(|it| &it.attachments).map(|it| it.blob);
    of_tries.chain(outputs).flatten().chain(attached)
}
