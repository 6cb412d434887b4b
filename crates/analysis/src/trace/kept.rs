//! A trial's trace is worked out once, and then kept in the store.

use std::sync::LazyLock;

use trialrun_core::{Digest, Result, Trial};
use trialrun_store::{Extract, Store};

use super::Trace;
use crate::Trajectory;

/// So many are committed together.
const BATCH: usize = 200;

/// What is kept by other rules is worked out again. The first is for recordings, and the second
/// for stored trajectories.
static RULES: LazyLock<[Digest; 2]> = LazyLock::new(|| {
    let version = env!("CARGO_PKG_VERSION");
    let sources = [include_str!("mod.rs"), include_str!("acts.rs"), include_str!("failure.rs")];
    [false, true].map(|is_stored| Digest::of_value(&(version, sources, is_stored)))
});

/// A trace with its `steps`, which its JSON leaves out.
type Kept = Option<(Trace, Vec<usize>)>;

pub(crate) struct Tracer<'a> {
    store: &'a Store,
    unsaved: Vec<(Extract, Kept)>,
}

impl<'a> Tracer<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, unsaved: Vec::new() }
    }

    pub fn trace(&mut self, trial: &Trial) -> Result<Option<Trace>> {
        let Some(blob) = Trajectory::blob(trial) else { return Ok(None) };
        let of = Extract { blob, rules: RULES[usize::from(Trajectory::stored(trial).is_some())] };
        if let Some(kept) = self.store.extract::<Kept>(of)? {
            return Ok(kept.map(|(trace, steps)| Trace { steps, ..trace }));
        }
        let trace = Trace::of(&Trajectory::load_leniently(self.store, trial)?);
        self.unsaved.push((of, trace.as_ref().map(|it| (it.clone(), it.steps.clone()))));
        if self.unsaved.len() >= BATCH {
            self.save();
        }
        Ok(trace)
    }

    /// A store that cannot be written to is only slower to read.
    pub fn save(&mut self) {
        if !self.unsaved.is_empty() {
            let _ = self.store.keep_extracts(&std::mem::take(&mut self.unsaved));
        }
    }
}
