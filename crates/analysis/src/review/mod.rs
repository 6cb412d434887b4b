//! Human review: what to look at next, one trial as a reviewer sees it, and who agrees with whom.

mod agreement;
mod case;
mod mask;
mod panel;
mod queue;
mod subject;

pub use agreement::{Agreement, Calibration, Dispute, Fitness, Pairing, Rater, Undefined};
pub use case::Case;
pub use mask::Mask;
pub use panel::{Panel, State};
pub use queue::{Queue, QueueOptions, Reason, Waiting};
pub use subject::Subject;

use trialrun_core::{Result, Run, Slot};
use trialrun_store::{Outline, Store};

/// A model judge's score counts as a pass from here up, since it seldom gives full marks.
const MODEL_PASS: f64 = 0.5;

/// Each named run once, or every run.
fn runs(store: &Store, names: &[String]) -> Result<Vec<Outline>> {
    let mut runs = store.runs()?;
    runs.retain(|it| names.is_empty() || names.contains(&it.plan.id));
    // The store says what is wrong with a name.
    let mut unknown = names.iter().filter(|name| runs.iter().all(|it| it.plan.id != **name));
    unknown.try_for_each(|name| store.run(Some(name)).map(drop))?;
    Ok(runs)
}

/// Those of a run's trials that wait for a ruling.
pub fn suspects(store: &Store, run: &Run) -> Result<Vec<Slot>> {
    let all = run.slots_from(1).zip(store.glances(&run.id, run.size())?);
    Ok(all
        .filter(|it| it.1.is_some_and(|it| it.is_suspect && !it.is_ruled))
        .map(|it| it.0)
        .collect())
}
