//! Trials as rows, each printed or tabled as it is read.

use std::cell::RefCell;

use serde::ser::{Error as _, SerializeSeq};
use serde::{Serialize, Serializer};
use trialrun_analysis::TrialRow;
use trialrun_core::{History, Result, Run, Slot};
use trialrun_store::Running;

use super::scorecard::labelled;
use super::{Table, cost, score, tokens, word};

pub type Trials<'a> = Box<dyn Iterator<Item = Result<(Slot, History)>> + 'a>;

/// It can be written once.
pub struct Rows<'a> {
    run: &'a Run,
    trials: RefCell<Trials<'a>>,
}

impl<'a> Rows<'a> {
    pub fn new(run: &'a Run, trials: impl Iterator<Item = Result<(Slot, History)>> + 'a) -> Self {
        Self { run, trials: RefCell::new(Box::new(trials)) }
    }

    pub fn table(self, running: &Running) -> Result<Table> {
        let header =
            ["trial", "task", "agent", "attempt", "status", "score", "ended", "tokens", "cost"];
        let mut table = Table::new(&header);
        for trial in self.trials.into_inner() {
            let (slot, history) = trial?;
            let it = TrialRow::of(self.run, slot, &history);
            table.add(&[
                it.id,
                labelled(it.task, it.review_only),
                it.agent.into(),
                it.attempt.to_string(),
                if running.contains_key(&slot.number) {
                    "running".into()
                } else {
                    word(&it.status)
                },
                score(it.score),
                it.ended.as_ref().map_or("-".into(), word),
                tokens(&it.usage),
                cost(&it.usage),
            ]);
        }
        Ok(table)
    }
}

impl Serialize for Rows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        for trial in &mut *self.trials.borrow_mut() {
            let (slot, history) = trial.map_err(S::Error::custom)?;
            list.serialize_element(&TrialRow::of(self.run, slot, &history))?;
        }
        list.end()
    }
}
