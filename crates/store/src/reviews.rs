//! Reviews, reviewers, and the little of every trial that the review queue needs.

use std::collections::BTreeMap;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use trialrun_core::{Context, Reading, Result, Review, Reviewer, Timestamp};

use crate::ledger::each;
use crate::{READ, Store, WRITE, lock};

const REVIEWER: &str = "reviewer";

/// A trial that has a score, by its newest try and verdict.
#[derive(Debug, Clone, Copy, Default)]
pub struct Glance {
    pub score: f64,
    pub is_suspect: bool,
    /// A person gave the verdict.
    pub is_ruled: bool,
    /// The metric [`REVIEW`](trialrun_core::REVIEW).
    pub opinion: Option<f64>,
    pub claims_success: bool,
    /// It was reused from a stored baseline.
    pub is_copy: bool,
}

#[derive(Serialize, Deserialize)]
struct Enrolment {
    at: Timestamp,
    #[serde(flatten)]
    reviewer: Reviewer,
}

impl Store {
    /// Commits all of them or none, each for the trial of that number. It needs no lease.
    pub fn add_reviews(&self, run: &str, reviews: &[(u32, Review)]) -> Result<()> {
        self.add_readings(run, &[], reviews)
    }

    /// The same for readings, together with the findings that they paid for.
    pub fn add_readings(
        &self,
        run: &str,
        readings: &[(u32, Reading)],
        reviews: &[(u32, Review)],
    ) -> Result<()> {
        self.commit(|ledger| {
            readings.iter().try_for_each(|it| insert(ledger, "readings", run, it.0, [&it.1]))?;
            reviews.iter().try_for_each(|it| insert(ledger, "reviews", run, it.0, [&it.1]))
        })
    }

    /// By the trial's number, oldest first.
    pub fn reviews(&self, run: &str) -> Result<BTreeMap<u32, Vec<Review>>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        let place = |number: u32| Some(number as usize);
        each(&lock(&self.reader), "reviews", run, &(0..=u32::MAX), place, |number, review| {
            all.entry(number as u32).or_default().push(review);
        })?;
        Ok(all)
    }

    /// The earlier records of that name stay in the ledger.
    pub fn enrol(&self, reviewer: Reviewer) -> Result<()> {
        self.log(REVIEWER, &Enrolment { at: Timestamp::now(), reviewer })
    }

    /// Each as last enrolled, by name.
    pub fn reviewers(&self) -> Result<Vec<Reviewer>> {
        let all = self.entries::<Enrolment>(REVIEWER)?.into_iter().map(|it| it.reviewer);
        Ok(BTreeMap::from_iter(all.map(|it| (it.name.to_lowercase(), it))).into_values().collect())
    }

    /// One who was never enrolled has no discipline and no clearance.
    pub fn reviewer(&self, name: &str) -> Result<Reviewer> {
        let known = self.reviewers()?.into_iter().find(|it| it.is(name));
        Ok(known.unwrap_or_else(|| Reviewer::named(name)))
    }

    /// Oldest first.
    pub fn run_names(&self) -> Result<Vec<String>> {
        lock(&self.reader)
            .prepare_cached("SELECT name FROM runs ORDER BY id")
            .and_then(|mut it| it.query_map([], |row| row.get(0))?.collect())
            .context(READ)
    }

    /// For each of the first `size` trials of the run, if it has a score. It reads two indexes and
    /// no record, so the expressions here must stay exactly those of the schema.
    pub fn glances(&self, run: &str, size: usize) -> Result<Vec<Option<Glance>>> {
        let mut reader = lock(&self.reader);
        let mut read = || -> rusqlite::Result<_> {
            let snapshot = reader.savepoint()?;
            let verdicts = "status = 'suspect', json_extract(record, '$.score'),
                json_extract(record, '$.basis'), json_extract(record, '$.metrics.review')
                FROM verdicts INDEXED BY verdicts_at_a_glance";
            let mut glances = newest(&snapshot, verdicts, run, size, |row| {
                let Some(score) = row.get(3)? else { return Ok(None) };
                let is_ruled = row.get_ref(4)?.as_bytes()? == b"human";
                let (is_suspect, opinion) = (row.get(2)?, row.get(5)?);
                Ok(Some(Glance { score, is_suspect, is_ruled, opinion, ..Glance::default() }))
            })?;
            let tries = "json_extract(record, '$.claim') IS 'success',
                json_extract(record, '$.reused_from') IS NOT NULL
                FROM tries INDEXED BY tries_at_a_glance";
            let tries = newest(&snapshot, tries, run, size, |row| Ok((row.get(2)?, row.get(3)?)))?;
            for (glance, flags) in glances.iter_mut().zip(tries) {
                glance.iter_mut().for_each(|it| (it.claims_success, it.is_copy) = flags);
            }
            Ok(glances)
        };
        read().context(READ)
    }
}

/// What `read` makes of each trial's newest row. `columns` follow the number and the row's id.
fn newest<T: Default + Clone>(
    ledger: &Connection,
    columns: &str,
    run: &str,
    size: usize,
    read: impl Fn(&rusqlite::Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    let mut query = ledger.prepare_cached(&format!(
        "SELECT number, rowid, {columns}
         WHERE run = (SELECT id FROM runs WHERE name = ?) AND number BETWEEN 1 AND ?"
    ))?;
    let (mut found, mut ids) = (vec![T::default(); size], vec![0_i64; size]);
    let mut rows = query.query((run, size as u32))?;
    while let Some(row) = rows.next()? {
        let (at, id) = (row.get::<_, u32>(0)? as usize - 1, row.get(1)?);
        if id > ids[at] {
            (found[at], ids[at]) = (read(row)?, id);
        }
    }
    Ok(found)
}

pub(crate) fn insert(
    ledger: &Connection,
    table: &str,
    run: &str,
    number: u32,
    records: impl IntoIterator<Item = impl Serialize>,
) -> Result<()> {
    records.into_iter().try_for_each(|record| {
        let row = (run, number, serde_json::to_string(&record).context(WRITE)?);
        let insert = format!("INSERT INTO {table} SELECT id, ?2, ?3 FROM runs WHERE name = ?1");
        match ledger.prepare_cached(&insert).and_then(|mut it| it.execute(row)).context(WRITE)? {
            0 => Err(trialrun_core::Error::new(format!("there is no run `{run}`"))),
            _ => Ok(()),
        }
    })
}
