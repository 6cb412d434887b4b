//! Runs, tries and verdicts.

use std::ops::RangeInclusive;

use rusqlite::{Connection, OptionalExtension};
use serde::de::DeserializeOwned;
use trialrun_core::{Context, Digest, Error, Event, History, Result, Run, Slot, Trial, Verdict};

use crate::{Entry, READ, Store, WRITE, lock, reviews};

/// The kind of entry that marks a run as made elsewhere.
pub const IMPORTED: &str = "imported run";

/// So many trials are read at a time, if no more than [`MAX_GAP`] numbers part one from the next.
const BATCH: usize = 256;
const MAX_GAP: u32 = 16;

impl Store {
    /// Commits the events of one run together. The caller holds the run's [`Lease`](crate::Lease).
    pub fn record(&self, run: &str, events: &[Event]) -> Result<()> {
        if !events.iter().any(|it| matches!(it, Event::Began { .. } | Event::Judged { .. })) {
            return Ok(());
        }
        self.commit(|ledger| {
            if events.iter().any(|it| matches!(it, Event::Began { .. })) {
                self.note_home(ledger, run)?;
            }
            events.iter().try_for_each(|event| insert(ledger, run, event)).context(WRITE)
        })
    }

    /// Replaces a trial's tries and verdicts, if `change` says that it changed them. It must add a
    /// verdict, which is how readers notice. The caller holds the run's lease.
    pub fn amend(
        &self,
        run: &str,
        number: u32,
        change: impl FnOnce(&mut History) -> bool,
    ) -> Result<()> {
        self.commit(|ledger| {
            let mut history = read_histories(ledger, run, &[number])?.remove(0);
            if !change(&mut history) {
                return Ok(());
            }
            for table in ["tries", "verdicts"] {
                let delete = format!(
                    "DELETE FROM {table}
                     WHERE run = (SELECT id FROM runs WHERE name = ?) AND number = ?"
                );
                ledger.execute(&delete, (run, number)).context(WRITE)?;
            }
            insert_history(ledger, run, number, &history).context(WRITE)
        })
    }

    /// Commits a whole run from the archive with that digest. The caller holds its lease.
    pub fn import_run(
        &self,
        run: &Run,
        archive: Digest,
        add_trials: impl FnOnce(&dyn Fn(u32, &History) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        self.commit(|ledger| {
            Entry::new(IMPORTED, &run.id, &archive).insert(ledger)?;
            insert_run(ledger, run).context(WRITE)?;
            add_trials(&|number, history @ History { reviews, readings, .. }| {
                insert_history(ledger, &run.id, number, history).context(WRITE)?;
                reviews::insert(ledger, "reviews", &run.id, number, reviews)?;
                reviews::insert(ledger, "readings", &run.id, number, readings)
            })
        })
    }

    /// Whether the run was made elsewhere, so that what it says and asks for is not the user's word.
    pub fn is_imported(&self, run: &str) -> Result<bool> {
        Ok(self.entry::<Digest>(IMPORTED, run)?.is_some())
    }

    pub fn has_run(&self, name: &str) -> Result<bool> {
        let query = lock(&self.reader)
            .prepare("SELECT 1 FROM runs WHERE name = ?")
            .and_then(|mut it| it.exists([name]));
        query.context(READ)
    }

    /// The run of that name, or the newest.
    pub fn run(&self, name: Option<&str>) -> Result<Run> {
        let query = "SELECT plan FROM runs
            WHERE name = coalesce(?, (SELECT name FROM runs ORDER BY id DESC LIMIT 1))";
        let plan = lock(&self.reader).query_row(query, [name], |row| row.get::<_, String>(0));
        match (plan.optional().context(READ)?, name) {
            (Some(plan), _) => {
                let mut run = serde_json::from_str(&plan).context(READ)?;
                self.mark_held_out([&mut run]).map(|()| run)
            }
            (None, Some(name)) => Err(Error::new(format!("there is no run `{name}`"))
                .hint("`trialrun list runs` shows them")),
            (None, None) => Err(Error::new("there are no runs yet")
                .hint("try `trialrun run builtin:smoke -a oracle`")),
        }
    }

    /// One for each of the run's slots, in their order.
    pub fn histories(&self, run: &Run) -> Result<Vec<History>> {
        self.histories_of(&run.id, &Vec::from_iter(1..=run.size() as u32))
    }

    pub fn history(&self, run: &str, number: u32) -> Result<History> {
        Ok(self.histories_of(run, &[number])?.remove(0))
    }

    /// The histories of these slots, with few in memory at once.
    pub fn trials<'a>(
        &'a self,
        run: &'a str,
        slots: impl IntoIterator<Item = Slot>,
    ) -> impl Iterator<Item = Result<(Slot, History)>> {
        let mut slots = slots.into_iter().peekable();
        let batches = std::iter::from_fn(move || {
            let mut batch = vec![slots.next()?];
            while batch.len() < BATCH {
                let last = batch[batch.len() - 1].number;
                let is_near = |it: &Slot| it.number > last && it.number - last <= MAX_GAP;
                let Some(slot) = slots.next_if(is_near) else { break };
                batch.push(slot);
            }
            Some(batch)
        });
        batches.flat_map(move |batch| {
            let numbers = Vec::from_iter(batch.iter().map(|it| it.number));
            match self.histories_of(run, &numbers) {
                Ok(histories) => Vec::from_iter(batch.into_iter().zip(histories).map(Ok)),
                Err(error) => vec![Err(error)],
            }
        })
    }

    /// The numbers ascend.
    fn histories_of(&self, run: &str, numbers: &[u32]) -> Result<Vec<History>> {
        // One snapshot, so that no verdict is seen without its try.
        let mut reader = lock(&self.reader);
        let now = reader.savepoint().context(READ)?;
        read_histories(&now, run, numbers)
    }
}

fn read_histories(ledger: &Connection, run: &str, numbers: &[u32]) -> Result<Vec<History>> {
    let mut all = vec![History::default(); numbers.len()];
    let span = numbers.first().map_or(1, |it| *it)..=numbers.last().map_or(0, |it| *it);
    let place = |number: u32| numbers.binary_search(&number).ok();
    each(ledger, "tries", run, &span, place, |at, it| add(&mut all[at].tries, it))?;
    each(ledger, "verdicts", run, &span, place, |at, it| add(&mut all[at].verdicts, it))?;
    each(ledger, "reviews", run, &span, place, |at, it| add(&mut all[at].reviews, it))?;
    each(ledger, "readings", run, &span, place, |at, it| add(&mut all[at].readings, it))?;
    Ok(all)
}

/// Most trials have one record of each kind, and `push` alone would make room for four.
fn add<T>(records: &mut Vec<T>, record: T) {
    records.reserve_exact(1);
    records.push(record);
}

type Inserted = Result<(), Box<dyn std::error::Error>>;

fn insert(ledger: &Connection, run: &str, event: &Event) -> Inserted {
    match event {
        Event::Began { run, .. } => insert_run(ledger, run),
        Event::Judged { slot, trial, verdict, .. } => {
            trial.iter().try_for_each(|trial| insert_try(ledger, run, slot.number, trial))?;
            insert_verdict(ledger, run, slot.number, verdict)
        }
        _ => Ok(()),
    }
}

fn insert_run(ledger: &Connection, run: &Run) -> Inserted {
    let upsert =
        "INSERT INTO runs (name, plan) VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET plan = ?2";
    ledger.execute(upsert, (&run.id, serde_json::to_string(run)?))?;
    Ok(())
}

/// Its tries and verdicts.
fn insert_history(ledger: &Connection, run: &str, number: u32, history: &History) -> Inserted {
    history.tries.iter().try_for_each(|it| insert_try(ledger, run, number, it))?;
    history.verdicts.iter().try_for_each(|it| insert_verdict(ledger, run, number, it))
}

fn insert_try(ledger: &Connection, run: &str, number: u32, trial: &Trial) -> Inserted {
    ledger
        .prepare_cached("INSERT INTO tries SELECT id, ?2, ?3 FROM runs WHERE name = ?1")?
        .execute((run, number, serde_json::to_string(trial)?))?;
    Ok(())
}

fn insert_verdict(ledger: &Connection, run: &str, number: u32, verdict: &Verdict) -> Inserted {
    let status = serde_json::to_value(verdict.status)?;
    ledger
        .prepare_cached("INSERT INTO verdicts SELECT id, ?2, ?3, ?4 FROM runs WHERE name = ?1")?
        .execute((run, number, status.as_str(), serde_json::to_string(verdict)?))?;
    Ok(())
}

/// Gives each record of a trial that has a `place`, with that, oldest first.
pub(crate) fn each<T: DeserializeOwned>(
    ledger: &Connection,
    table: &str,
    run: &str,
    numbers: &RangeInclusive<u32>,
    place: impl Fn(u32) -> Option<usize>,
    mut take: impl FnMut(usize, T),
) -> Result<()> {
    let mut read = || -> Result<_, Box<dyn std::error::Error>> {
        let mut query = ledger.prepare_cached(&format!(
            "SELECT number, record FROM {table}
             WHERE run = (SELECT id FROM runs WHERE name = ?) AND number BETWEEN ? AND ?
             ORDER BY number, rowid"
        ))?;
        let mut rows = query.query((run, numbers.start(), numbers.end()))?;
        while let Some(row) = rows.next()? {
            let Some(at) = place(row.get(0)?) else { continue };
            take(at, serde_json::from_str(row.get_ref(1)?.as_str()?)?);
        }
        Ok(())
    };
    read().context(READ)
}
