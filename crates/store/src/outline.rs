//! Runs without their tasks, which are nearly all of a large plan.

use std::collections::BTreeMap;

use trialrun_core::{Context, Result, Run, Timestamp};

use crate::register::HELD_OUT;
use crate::{READ, Store, lock};

/// It reads an index and no plan, so the expressions must stay exactly those of the schema.
pub(crate) const QUERY: &str = r#"
    SELECT id, json_set(plan, '$.tasks', json_array()), instr(plan, '"held_out":true')
    FROM runs INDEXED BY runs_in_outline"#;

pub struct Outline {
    /// Its list of tasks is empty. [`Store::run`] gives the whole.
    pub plan: Run,
    /// If not, none of its tasks is held out.
    pub may_hold_out: bool,
}

impl Store {
    /// Oldest first.
    pub fn runs(&self) -> Result<Vec<Outline>> {
        let reader = lock(&self.reader);
        let read = || -> Result<_, Box<dyn std::error::Error>> {
            let any = "SELECT 1 FROM register WHERE kind = ?";
            let holds_any_out = reader.prepare_cached(any)?.exists([HELD_OUT])?;
            let (mut query, mut runs) = (reader.prepare_cached(QUERY)?, BTreeMap::new());
            let mut rows = query.query([])?;
            while let Some(row) = rows.next()? {
                let plan = serde_json::from_str(row.get_ref(1)?.as_str()?)?;
                let may_hold_out = holds_any_out || row.get(2)?;
                runs.insert(row.get::<_, i64>(0)?, Outline { plan, may_hold_out });
            }
            Ok(Vec::from_iter(runs.into_values()))
        };
        read().context(READ)
    }

    /// The names of the runs that were begun at that instant.
    pub fn runs_created(&self, at: Timestamp) -> Result<Vec<String>> {
        let runs = self.runs()?.into_iter().filter(|it| it.plan.created == at);
        Ok(runs.map(|it| it.plan.id).collect())
    }

    /// How many of a run's trials have each status, by their newest verdicts.
    pub fn statuses(&self, run: &str) -> Result<BTreeMap<String, usize>> {
        // With `max`, SQLite takes the other columns from the row that has the maximum.
        let query = "SELECT status, max(rowid) FROM verdicts INDEXED BY verdicts_by_trial
            WHERE run = (SELECT id FROM runs WHERE name = ?) GROUP BY number";
        let (reader, mut counts) = (lock(&self.reader), BTreeMap::new());
        let mut count = || -> rusqlite::Result<()> {
            let mut query = reader.prepare_cached(query)?;
            for status in query.query_map([run], |row| row.get(0))? {
                *counts.entry(status?).or_default() += 1;
            }
            Ok(())
        };
        count().context(READ).map(|()| counts)
    }
}
