//! A whole run as one file.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use serde::{Deserialize, Serialize};
use trialrun_core::{Digest, History, Result, Run};
use trialrun_store::Store;

use super::archive::{Kind, Packer};
use super::{portable, references};
use crate::holdout::{stand_in, veil};

#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub run: Run,
    /// By number. One that was never begun is absent.
    pub trials: BTreeMap<u32, History>,
}

/// Of a held-out task and its trials, only names, digests and figures go in.
pub fn export_run(store: &Store, mut run: Run, out: &mut dyn Write) -> Result<()> {
    run.settings.agent_origins.clear();
    run.settings.mounts.iter_mut().for_each(|it| portable::without_folders(&mut it.source));
    let mut blobs = references::named_by(&run.agents, store)?;
    let mut trials = BTreeMap::new();
    for (slot, mut history) in run.slots().into_iter().zip(store.histories(&run)?) {
        if run.tasks[slot.task].held_out {
            veil(&mut history);
        }
        let faults = history.verdicts.iter_mut().filter_map(|it| it.fault.as_mut());
        faults.filter_map(|it| it.error.place.as_mut()).for_each(portable::without_folders);
        blobs.extend(references::of_history(&history, store)?);
        if history != History::default() {
            trials.insert(slot.number, history);
        }
    }
    let mut records = BTreeSet::new();
    for locked in &mut run.tasks {
        let task = locked.load(store)?;
        let task = if locked.held_out { stand_in(&task) } else { task };
        blobs.extend(references::of_task(&task, store)?);
        let record = portable::record(&task);
        locked.record = Digest::of(&record);
        records.insert(record);
    }
    let mut packer = Packer::new(Kind::Run, &Contents { run, trials }, out)?;
    records.iter().try_for_each(|record| packer.add_bytes(record))?;
    packer.add(&blobs, store)?;
    packer.finish()
}
