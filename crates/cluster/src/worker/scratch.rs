//! The store in which a worker keeps tasks, and what its trials make until that is sent.
//! Once it is large a new one is begun, and the old one goes with its last trial.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use tempfile::TempDir;
use trialrun_core::{Context, Digest, Result};
use trialrun_store::Store;

use crate::bucket::Bucket;
use crate::bundle::Bundle;
use crate::lock;

const MAX_BYTES: u64 = 4 << 30;
/// Also the least that a store lasts, so that a task larger than the limit is not fetched for each trial.
const CHECK_EVERY: Duration = Duration::from_secs(120);
const LOCK: &str = "lock";

pub struct Scratch {
    folder: PathBuf,
    /// With when it was last measured.
    current: Mutex<Option<(Arc<ScratchStore>, Instant)>>,
}

pub struct ScratchStore {
    pub store: Arc<Store>,
    fetching: Mutex<HashMap<Digest, Arc<Mutex<()>>>>,
    folder: TempDir,
    _lock: File,
}

impl Scratch {
    pub fn new(folder: &Path) -> Result<Self> {
        let scratch = Self { folder: folder.into(), current: Mutex::default() };
        scratch.store().map(|_| scratch)
    }

    pub fn store(&self) -> Result<Arc<ScratchStore>> {
        self.store_within(MAX_BYTES, CHECK_EVERY)
    }

    fn store_within(&self, max_bytes: u64, check_every: Duration) -> Result<Arc<ScratchStore>> {
        let mut current = lock(&self.current);
        let (scratch_store, measured) = match current.take() {
            Some((scratch_store, measured)) if measured.elapsed() < check_every => {
                (scratch_store, measured)
            }
            Some((scratch_store, _)) if size(scratch_store.folder.path()) <= max_bytes => {
                (scratch_store, Instant::now())
            }
            _ => (Arc::new(ScratchStore::new(&self.folder)?), Instant::now()),
        };
        Ok(current.insert((scratch_store, measured)).0.clone())
    }

    pub fn clear(&self) {
        lock(&self.current).take();
    }
}

impl ScratchStore {
    /// Also removes those of workers that were killed.
    fn new(parent: &Path) -> Result<Self> {
        let make = || -> io::Result<_> {
            fs::create_dir_all(parent)?;
            let alone = File::create(parent.join(LOCK))?;
            alone.lock()?;
            for other in fs::read_dir(parent)?.flatten().map(|it| it.path()) {
                if File::open(other.join(LOCK)).is_ok_and(|it| it.try_lock().is_ok()) {
                    let _ = fs::remove_dir_all(other);
                }
            }
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            let folder =
                tempfile::Builder::new().prefix("").permissions(private).tempdir_in(parent)?;
            let held = File::create(folder.path().join(LOCK))?;
            held.lock().map(|()| (folder, held))
        };
        let (folder, _lock) = make().context(format_args!("cannot use {}", parent.display()))?;
        let store = Arc::new(Store::create(folder.path())?);
        Ok(Self { store, fetching: Mutex::default(), folder, _lock })
    }

    /// One trial fetches it, and the others wait.
    pub fn take<T: DeserializeOwned>(&self, bundle: Digest, bucket: &Bucket) -> Result<T> {
        let turn = lock(&self.fetching).entry(bundle).or_default().clone();
        let _turn = lock(&turn);
        let taken = Bundle::take(bundle, &self.store, bucket);
        lock(&self.fetching).remove(&bundle);
        taken
    }
}

fn size(folder: &Path) -> u64 {
    let of = |entry: fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_dir() => size(&entry.path()),
        found => found.map_or(0, |it| it.len()),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(of).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_store_goes_with_its_last_trial_and_a_killed_workers_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let left = folder.path().join("killed");
        fs::create_dir(&left).and_then(|()| File::create(left.join(LOCK))).unwrap();
        let scratch = Scratch::new(folder.path()).unwrap();
        let first = scratch.store().unwrap();
        assert!(Arc::ptr_eq(&first, &scratch.store_within(MAX_BYTES, Duration::ZERO).unwrap()));
        let second = scratch.store_within(1, Duration::ZERO).unwrap();
        let paths = [left, first.store.folder().into(), second.store.folder().into()];
        assert_eq!(paths.each_ref().map(|it| it.exists()), [false, true, true]);
        drop(first);
        assert_eq!(paths.each_ref().map(|it| it.exists()), [false, false, true]);
    }
}
