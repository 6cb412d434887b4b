//! A whole run as one file.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::io::Write;

use serde::ser::{Error as _, SerializeMap};
use serde::{Serialize, Serializer};
use trialrun_core::{Digest, History, Result, Run, Slot};
use trialrun_store::Store;

use super::archive::{Kind, Packer};
use super::{portable, references};
use crate::holdout::stand_in;
use crate::veiled_trials;

#[derive(Serialize)]
struct Contents<'a> {
    run: &'a Run,
    trials: &'a Trials<'a>,
}

/// By number, each read as it is written. One that was never begun is absent.
struct Trials<'a> {
    store: &'a Store,
    run: &'a Run,
    needed: RefCell<BTreeSet<Digest>>,
    /// Most are named again and again, so the store is asked about them at the end.
    mentioned: RefCell<HashSet<Digest>>,
}

impl Trials<'_> {
    fn prepare(&self, (slot, mut history): (Slot, History)) -> Result<(u32, History)> {
        let faults = history.verdicts.iter_mut().filter_map(|it| it.fault.as_mut());
        faults.filter_map(|it| it.error.place.as_mut()).for_each(portable::without_folders);
        self.mentioned.borrow_mut().extend(references::mentioned_by(&history)?);
        self.needed.borrow_mut().extend(references::needed_by(&history, self.store)?);
        Ok((slot.number, history))
    }
}

impl Serialize for Trials<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for trial in veiled_trials(self.store, self.run, self.run.slots_from(1)) {
            let (number, history) =
                trial.and_then(|it| self.prepare(it)).map_err(S::Error::custom)?;
            if history != History::default() {
                map.serialize_entry(&number, &history)?;
            }
        }
        map.end()
    }
}

/// Of a held-out task and its trials, only names, digests and figures go in.
pub fn export_run(store: &Store, mut run: Run, out: &mut dyn Write) -> Result<()> {
    run.settings.agent_origins.clear();
    run.settings.mounts.iter_mut().for_each(|it| portable::without_folders(&mut it.source));
    let mut blobs = references::named_by(&run.agents, store)?;
    let mut records = BTreeSet::new();
    for locked in &mut run.tasks {
        let task = locked.load(store)?;
        let task = if locked.held_out { stand_in(&task) } else { task };
        blobs.extend(references::of_task(&task, store)?);
        let record = portable::record(&task);
        locked.record = Digest::of(&record);
        records.insert(record);
    }
    let trials = Trials { store, run: &run, needed: blobs.into(), mentioned: RefCell::default() };
    let mut packer = Packer::new(Kind::Run, &Contents { run: &run, trials: &trials }, out)?;
    let mut blobs = trials.needed.into_inner();
    blobs.extend(references::stored(trials.mentioned.into_inner(), store)?);
    records.iter().try_for_each(|record| packer.add_bytes(record))?;
    packer.add(&blobs, store)?;
    packer.finish()
}
