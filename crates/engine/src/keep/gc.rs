//! Frees what no kept record needs.

use std::collections::HashSet;

use serde::Serialize;
use trialrun_core::Result;
use trialrun_store::{Store, Swept};

use super::references;
use crate::remote::Submission;

#[derive(Debug, Serialize)]
pub struct Collected {
    pub deleted_runs: Vec<String>,
    /// Absent when another process was writing, so that nothing could be told to be unneeded.
    pub freed: Option<Swept>,
}

/// Deletes the named runs first, or none if one is unknown or being written.
pub fn gc(store: &mut Store, mut runs: Vec<String>, dry_run: bool) -> Result<Collected> {
    runs.sort();
    runs.dedup();
    runs.iter().try_for_each(|name| store.run(Some(name)).map(drop))?;
    if !runs.is_empty() {
        let _leases = runs.iter().map(|name| store.lease(name)).collect::<Result<Vec<_>>>()?;
        // With the run would go the only way to stop its spending.
        runs.iter().try_for_each(|name| Submission::refuse_open(store, &store.run(Some(name))?))?;
        if !dry_run {
            store.delete_runs(&runs)?;
        }
    }
    let Some(sweep) = store.sweep()? else {
        return Ok(Collected { deleted_runs: runs, freed: None });
    };
    // Once a run is deleted, its name may belong to a new one.
    let (mut needed, without) = (HashSet::new(), if dry_run { &runs[..] } else { &[] });
    sweep.each_text(without, |text| needed.extend(references::digests_in(text)))?;
    let take = |text: &[u8]| needed.extend(references::digests_in(text));
    crate::world::journal::sweep(sweep.store, without, dry_run, take)?;
    references::follow(&mut needed, sweep.store).map_err(|error| {
        error.hint(
            "nothing was freed, since a damaged blob may name others; delete the run that has it",
        )
    })?;
    Ok(Collected { freed: Some(sweep.free(&needed, dry_run)?), deleted_runs: runs })
}
