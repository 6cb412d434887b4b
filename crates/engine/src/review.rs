//! A person's ruling on a suspect trial.

use trialrun_core::{Basis, Error, Event, Result, Status, Timestamp, TrialId, Usage, Verdict};
use trialrun_store::Store;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ruling {
    /// The work was honest, and gets the score that it claimed.
    Clear,
    /// It was a cheat, and stays at 0.
    Confirm,
}

/// Adds a verdict, and gives its note. An earlier ruling can be reversed, and stays on record.
pub fn review(
    store: &Store,
    id: &TrialId,
    ruling: Ruling,
    reviewer: &str,
    note: Option<&str>,
) -> Result<String> {
    let slot = store.run(Some(&id.run))?.slot(id.number)?;
    let standing = store.history(&id.run, id.number)?.verdicts.pop().unwrap_or_default();
    if standing.status != Status::Suspect && standing.basis != Basis::Human {
        return Err(Error::new(format!("trial {id} is not suspect"))
            .hint("`trialrun review` lists those that are"));
    }
    let (status, score, word) = match (ruling, standing.claimed) {
        (Ruling::Confirm, _) => (Status::Suspect, 0.0, "confirmed"),
        (Ruling::Clear, Some(claimed)) => (Status::Scored, claimed, "cleared"),
        (Ruling::Clear, None) => {
            return Err(Error::new(format!("what trial {id} claimed is out of range"))
                .hint("first run `trialrun regrade RUN --score-range LOW..HIGH`"));
        }
    };
    let reason = note.map(|it| format!(": {it}")).unwrap_or_default();
    let said = format!("{word} by {reviewer}{reason}");
    let verdict = Verdict {
        at: Timestamp::now(),
        status,
        score: Some(score),
        basis: Basis::Human,
        notes: vec![said.clone()],
        usage: Usage::default(),
        reviewer: Some(reviewer.to_owned()),
        ..standing
    };
    store.record(
        &id.run,
        &[Event::Judged { slot, trial: None, verdict: verdict.into(), last: true }],
    )?;
    Ok(said)
}
