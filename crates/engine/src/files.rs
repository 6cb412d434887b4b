//! The files that a trial left, read from their archives, and how they differ from its image's.
//! A path here is only ever a name in an archive or in a sandbox, and no link is followed.

use std::collections::{BTreeMap, HashMap};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use similar::{ChangeTag, TextDiff};
use trialrun_analysis::ChangeRow;
use trialrun_core::{Context, Digest, Error, Result, Run, Settings, Slot, Trial};
use trialrun_sandbox::{Sandbox, Spec};
use trialrun_store::Store;

use crate::Engine;

/// Larger files are not compared.
const MAX_TEXT_BYTES: u64 = 256 << 10;
const MAX_LINES: usize = 1500;
const PATIENCE: Duration = Duration::from_millis(50);
/// Where reading a path cannot reach the machine's own files.
const ISOLATING: [&str; 3] = ["native", "docker", "podman"];

#[derive(Debug, Default, Serialize)]
pub struct FileDiffs {
    /// One for each change, absent where there is no text to show.
    pub files: Vec<Option<FileDiff>>,
    /// Why the image's files could not be read, so that each file is shown whole.
    pub no_originals: Option<Error>,
}

#[derive(Debug, Default, Serialize)]
pub struct FileDiff {
    pub added: usize,
    pub removed: usize,
    pub hunks: Vec<Vec<Line>>,
    /// Lines past the limit.
    pub left_out: usize,
    /// What the image had there is large or no text, so only the new lines are given.
    pub replaces_other: bool,
}

/// A line is added if it has no number before, and removed if it has none after.
#[derive(Debug, Serialize)]
pub struct Line {
    pub before: Option<usize>,
    pub after: Option<usize>,
    pub text: String,
}

/// By path, those of an archive's changes that are plain files of at most `max_bytes`.
pub fn files_in(
    store: &Store,
    archive: Digest,
    changes: &[&ChangeRow],
    max_bytes: u64,
) -> Result<HashMap<String, Vec<u8>>> {
    let places = changes.iter().filter_map(|it| Some((it.at?, (it.size?, &it.path))));
    let places = BTreeMap::from_iter(places.filter(|(_, (size, _))| *size <= max_bytes));
    let mut blob = store.blob(archive)?;
    let read = |(at, (size, path)): (u64, (u64, &String))| {
        let mut bytes = vec![0; size as usize];
        let read = blob.seek(SeekFrom::Start(at)).and_then(|_| blob.read_exact(&mut bytes));
        read.context("cannot read a trial's files").map(|()| (path.clone(), bytes))
    };
    places.into_iter().map(read).collect()
}

impl Engine {
    pub fn file_diffs(
        &self,
        run: &Run,
        slot: Slot,
        trial: &Trial,
        changes: &[&ChangeRow],
    ) -> Result<FileDiffs> {
        let Some(diff) = trial.diff.as_ref().filter(|_| !changes.is_empty()) else {
            return Ok(FileDiffs::default());
        };
        let mut left = files_in(&self.store, diff.blob, changes, MAX_TEXT_BYTES)?;
        let mut image = self.untouched(run, slot, trial);
        let mut diffs =
            FileDiffs { no_originals: image.as_ref().err().cloned(), files: Vec::new() };
        for change in changes {
            let after = left.remove(&change.path).or((change.kind == "deleted").then(Vec::new));
            let before = match (&mut image, &after) {
                (Ok(image), Some(_)) => original(&mut **image, change.path.as_ref())?,
                _ => Some(Vec::new()),
            };
            let before = before.and_then(text);
            diffs.files.push(after.and_then(text).map(|after| FileDiff {
                replaces_other: before.is_none(),
                ..FileDiff::between(&before.unwrap_or_default(), &after)
            }));
        }
        Ok(diffs)
    }

    /// A sandbox on the trial's image, in which nothing is run.
    fn untouched(&self, run: &Run, slot: Slot, trial: &Trial) -> Result<Box<dyn Sandbox>> {
        let gone = || Error::new("the trial's image is not on this machine");
        let ran_on = &trial.isolation.provider;
        if !ISOLATING.contains(&&**ran_on) {
            return Err(Error::new("the trial had no image of its own"));
        }
        let settings = Settings { sandbox: Some(ran_on.clone()), ..Settings::default() };
        let provider = self.provider(&settings)?;
        let image = provider.image(run.tasks[slot.task].image.ok_or_else(gone)?)?;
        provider.start(&Spec::on(image.ok_or_else(gone)?), &*self.store)
    }
}

/// Empty if the image has no such file, and nothing if it has one that cannot be shown.
fn original(image: &mut dyn Sandbox, path: &Path) -> Result<Option<Vec<u8>>> {
    match image.in_image(&[path.to_owned()])?.pop().flatten() {
        Some(_) => Ok(image.read(path, MAX_TEXT_BYTES)?.ok()),
        None => Ok(Some(Vec::new())),
    }
}

fn text(bytes: Vec<u8>) -> Option<String> {
    String::from_utf8(bytes).ok().filter(|it| !it.contains('\0'))
}

impl FileDiff {
    fn between(before: &str, after: &str) -> Self {
        let lines = TextDiff::configure().timeout(PATIENCE).diff_lines(before, after);
        let (mut diff, mut room) = (Self::default(), MAX_LINES);
        for group in lines.grouped_ops(3) {
            let mut hunk = Vec::new();
            for change in group.iter().flat_map(|it| lines.iter_changes(it)) {
                diff.added += usize::from(change.tag() == ChangeTag::Insert);
                diff.removed += usize::from(change.tag() == ChangeTag::Delete);
                if room == 0 {
                    diff.left_out += 1;
                    continue;
                }
                room -= 1;
                hunk.push(Line {
                    before: change.old_index().map(|it| it + 1),
                    after: change.new_index().map(|it| it + 1),
                    text: change.value().trim_end_matches(['\r', '\n']).into(),
                });
            }
            diff.hunks.extend((!hunk.is_empty()).then_some(hunk));
        }
        diff
    }
}

#[cfg(test)]
mod tests {
    use trialrun_analysis::changes_in;
    use trialrun_core::Blobs;

    use super::*;

    #[test]
    fn files_are_found_in_a_large_archive_by_its_listing() {
        let folder = tempfile::tempdir().unwrap();
        let (store, long) = (Store::create(folder.path()).unwrap(), "long/".repeat(40) + "last");
        let mut tar = tar::Builder::new(Vec::new());
        for (name, bytes) in [("a", &b"one"[..]), ("big", &vec![7; 3 << 20]), (&long, b"two")] {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            tar.append_pax_extensions([("mtime", &b"1.5"[..])]).unwrap();
            tar.append_data(&mut header, name, bytes).unwrap();
        }
        let archive = store.put(&tar.into_inner().unwrap()).unwrap();
        let expected = [("/a".into(), b"one".into()), (format!("/{long}"), b"two".into())].into();
        // The second time, from the listing that was kept.
        for _ in 0..2 {
            let changes = changes_in(archive, &store).unwrap();
            let backwards = Vec::from_iter(changes.iter().rev());
            assert_eq!(files_in(&store, archive, &backwards, 100).unwrap(), expected);
        }
    }
}
