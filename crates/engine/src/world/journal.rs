//! The action log of a trial under way, as a file that outlives a kill.
//!
//! `STORE/journals/RUN-NUMBER.jsonl` is there until the ledger has the try that completes it.
//! Beside it during a conversation, `RUN-NUMBER.tar` holds the agent's newest files.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use serde_json::Value;
use trialrun_core::world::before_last_try;
use trialrun_core::{Blobs, Context, Digest, Event, Result, Run, Slot};
use trialrun_plumbing::lock;
use trialrun_store::Store;
use trialrun_worlds::Keeper;

use crate::plan::Plan;
use crate::secrets::Discreet;

const FOLDER: &str = "journals";

pub struct Journals {
    /// A run that is not recorded cannot be resumed, and needs no files.
    is_recorded: bool,
    /// By the trial's number.
    open: Mutex<HashMap<u32, PathBuf>>,
}

pub struct Journal<'a> {
    file: Option<File>,
    blobs: &'a Discreet,
}

/// The agent's files within a conversation. Each takes the place of the last, as no blob could.
#[derive(Clone)]
pub struct Snapshot<'a> {
    path: Option<PathBuf>,
    blobs: &'a Discreet,
    kept: Option<Digest>,
}

impl Snapshot<'_> {
    /// As a blob, if a killed try has left one.
    pub fn left(&self) -> Result<Option<Digest>> {
        let read = |path| self.blobs.put(&fs::read(path).context("cannot read a workspace")?);
        self.path.as_ref().filter(|it| it.exists()).map(read).transpose()
    }

    /// If this fails the earlier one stays, and a full disk is for the log to report.
    pub fn keep(&mut self, diff: &[u8]) {
        let digest = Some(Digest::of(diff));
        let is_wanted = digest != self.kept && !self.blobs.has_secret_in(diff);
        let Some(path) = self.path.as_ref().filter(|_| is_wanted) else { return };
        if replace(path, diff).is_ok() {
            self.kept = digest;
        }
    }

    /// The log now names newer files.
    pub fn discard(&self) -> Result<()> {
        let path = self.path.as_ref().filter(|it| it.exists());
        path.map_or(Ok(()), fs::remove_file).context("cannot remove an old workspace")
    }
}

/// Whole, or not at all.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("draft");
    let mut file = File::create(&draft)?;
    file.write_all(bytes)?;
    file.sync_data().and_then(|()| fs::rename(draft, path))
}

/// Another run may have had the same name.
fn key(run: &Run) -> String {
    Digest::of_value(&(&run.id, run.created)).short()
}

impl Journals {
    pub fn new(is_recorded: bool) -> Self {
        Self { is_recorded, open: Mutex::default() }
    }

    /// With what it holds so far. A replay has the calls of one try, so it begins where that did.
    pub fn open<'a>(
        &self,
        plan: &'a Plan,
        slot: Slot,
    ) -> Result<(Vec<u8>, Journal<'a>, Snapshot<'a>)> {
        let (mut log, mut file, blobs) = (Vec::new(), None, &*plan.blobs);
        let mut snapshot = Snapshot { path: None, blobs, kept: None };
        if let Some((recorded, _)) = crate::replay::recorded_try(plan, slot.number)? {
            let whole = recorded.episode.map(|it| blobs.get(it)).transpose()?;
            log = before_last_try(&whole.unwrap_or_default())?.into();
        } else if self.is_recorded {
            let folder = plan.engine.store.folder().join(FOLDER);
            let path = folder.join(format!("{}-{}.jsonl", key(&plan.run), slot.number));
            // An imported run has no journal, but each of its tries has the log so far.
            let tries = plan.engine.store.history(&plan.run.id, slot.number)?.tries;
            let stored = tries.iter().rev().find_map(|it| it.episode).filter(|_| !path.exists());
            let stored = stored.map(|it| blobs.get(it)).transpose()?;
            let opened = reopen(&folder, &path, stored, &mut log);
            file = Some(opened.context(format_args!("cannot open {}", path.display()))?);
            snapshot.path = Some(path.with_extension("tar"));
            self.lock().insert(slot.number, path);
        }
        Ok((log, Journal { file, blobs }, snapshot))
    }

    /// The whole lines of a log that is being written, once it has at least so many bytes.
    pub fn read(&self, slot: Slot, least: usize) -> Option<Vec<u8>> {
        let path = self.lock().get(&slot.number)?.clone();
        fs::metadata(&path).ok().filter(|it| it.len() >= least as u64)?;
        let mut log = fs::read(path).ok()?;
        log.truncate(memchr::memrchr(b'\n', &log)? + 1);
        Some(log)
    }

    pub fn forget(&self, committed: &[Event]) {
        for event in committed {
            if let Event::Judged { slot, trial: Some(trial), .. } = event
                && trial.episode.and(trial.diff.as_ref()).is_some()
                && let Some(path) = self.lock().remove(&slot.number)
            {
                // One that stays is never read again, and goes with its run.
                let _ =
                    ["jsonl", "tar", "draft"].map(|it| fs::remove_file(path.with_extension(it)));
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u32, PathBuf>> {
        lock(&self.open)
    }
}

/// A line that was cut short was never answered, so it is dropped.
fn reopen(
    folder: &Path,
    path: &Path,
    start: Option<Vec<u8>>,
    log: &mut Vec<u8>,
) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    start.iter().try_for_each(|it| replace(path, it))?;
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    file.read_to_end(log)?;
    log.truncate(memchr::memrchr(b'\n', log).map_or(0, |at| at + 1));
    file.set_len(log.len() as u64)?;
    File::open(folder)?.sync_all().map(|()| file)
}

impl Keeper for Journal<'_> {
    fn append(&mut self, line: &str, sync: bool) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        file.write_all(line.as_bytes())
            .and_then(|()| if sync { file.sync_data() } else { Ok(()) })
            .context("cannot write the action log")
    }

    /// Blotting the log afterwards would change what it replays.
    fn screen(&self, request: Value) -> Value {
        match self.blobs.has_secrets() {
            true => serde_json::from_str(&self.blobs.blot(request.to_string())).unwrap_or_default(),
            false => request,
        }
    }
}

/// Shows `take` the journals of the runs that stay, and removes the others. Nothing is running.
pub fn sweep(
    store: &Store,
    without: &[String],
    dry_run: bool,
    mut take: impl FnMut(&[u8]),
) -> Result<()> {
    let folder = store.folder().join(FOLDER);
    if !folder.exists() {
        return Ok(());
    }
    let runs = store.runs()?.into_iter().filter(|it| !without.contains(&it.plan.id));
    let kept: HashSet<_> = runs.map(|it| key(&it.plan)).collect();
    let mut sweep = || -> io::Result<()> {
        for entry in fs::read_dir(&folder)? {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            match name.split_once('-') {
                Some((run, _)) if kept.contains(run) && name.ends_with(".jsonl") => {
                    take(&fs::read(&path)?)
                }
                Some((run, _)) if !kept.contains(run) && !dry_run && run.len() == 12 => {
                    fs::remove_file(&path)?
                }
                _ => {}
            }
        }
        Ok(())
    };
    sweep().context(format_args!("cannot tidy {}", folder.display()))
}
