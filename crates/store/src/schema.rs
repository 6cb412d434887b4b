//! The ledger's tables, and the steps that bring an older ledger up to date.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, TransactionBehavior};
use trialrun_core::{Error, Result};

/// The schema's version is the number of these that have been applied. Only ever append.
const MIGRATIONS: [&str; 4] = [
    "
    CREATE TABLE runs (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, plan TEXT NOT NULL);
    CREATE TABLE tries (run INTEGER NOT NULL, number INTEGER NOT NULL, record TEXT NOT NULL);
    CREATE INDEX tries_by_trial ON tries (run, number);
    CREATE TABLE verdicts (
        run INTEGER NOT NULL, number INTEGER NOT NULL, status TEXT NOT NULL, record TEXT NOT NULL
    );
    CREATE INDEX verdicts_by_trial ON verdicts (run, number, status);
    CREATE TABLE blobs (digest BLOB NOT NULL UNIQUE, zstd BLOB NOT NULL);
    CREATE TABLE memos (key BLOB PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE register (kind TEXT NOT NULL, key TEXT, record TEXT NOT NULL, UNIQUE (kind, key));
",
    "
    CREATE TABLE reviews (run INTEGER NOT NULL, number INTEGER NOT NULL, record TEXT NOT NULL);
    CREATE INDEX reviews_by_trial ON reviews (run, number);
    CREATE INDEX verdicts_at_a_glance ON verdicts (
        run, number, status, json_extract(record, '$.score'), json_extract(record, '$.basis'),
        json_extract(record, '$.metrics.review')
    );
    CREATE INDEX tries_at_a_glance ON tries (
        run, number, json_extract(record, '$.claim'), json_extract(record, '$.reused_from')
    );
",
    "
    CREATE TABLE readings (run INTEGER NOT NULL, number INTEGER NOT NULL, record TEXT NOT NULL);
    CREATE INDEX readings_by_trial ON readings (run, number);
",
    r#"
    CREATE INDEX runs_in_outline ON runs (
        name, json_set(plan, '$.tasks', json_array()), instr(plan, '"held_out":true')
    );
    CREATE TABLE extracts (blob BLOB PRIMARY KEY, rules BLOB NOT NULL, value TEXT NOT NULL);
"#,
];

/// How long to wait for another process's commit.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn connect(path: &Path) -> Result<Connection> {
    let mut connection = Connection::open(path).map_err(unopened)?;
    connection.busy_timeout(PATIENCE).map_err(Error::new)?;
    let mut version = version(&connection).map_err(unopened)?;
    let began = Instant::now();
    while version < MIGRATIONS.len() {
        match migrate(&mut connection) {
            Ok(now) => version = now,
            // A change of journal mode does not wait for others by itself.
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && began.elapsed() < PATIENCE =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            Err(error) => return Err(unopened(error)),
        }
    }
    if version > MIGRATIONS.len() {
        // Closing would fold in a log that the newer program left.
        let has_log = fs::metadata(path.with_extension("sqlite-wal")).is_ok_and(|it| it.len() > 0);
        connection
            .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log)
            .map_err(Error::new)?;
        let message = format!(
            "its format is version {version}, and this trialrun reads up to {}",
            MIGRATIONS.len()
        );
        return Err(Error::new(message).hint("upgrade trialrun"));
    }
    connection.pragma_update(None, "synchronous", "FULL").map_err(Error::new)?;
    Ok(connection)
}

fn unopened(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => Error::new(error)
            .hint("even to read a store you must be able to write in its folder; work on a copy"),
        _ => Error::new(error),
    }
}

fn version(connection: &Connection) -> rusqlite::Result<usize> {
    connection
        .pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
        .map(|it| it as usize)
}

fn migrate(connection: &mut Connection) -> rusqlite::Result<usize> {
    // In this mode a power cut can lose a commit but not tear one, and the first record's commit
    // makes these durable too.
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let found = version(&transaction)?;
    MIGRATIONS.iter().skip(found).try_for_each(|step| transaction.execute_batch(step))?;
    let now = found.max(MIGRATIONS.len());
    transaction.pragma_update(None, "user_version", now as u32)?;
    transaction.commit().map(|()| now)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{LEDGER, Store};

    #[test]
    fn a_newer_ledger_is_refused_unharmed() {
        let folder = tempfile::tempdir().unwrap();
        let ledger = folder.path().join(LEDGER);
        Store::create(folder.path()).unwrap().log("note", &"kept").unwrap();
        let newer = MIGRATIONS.len() as u32 + 1;
        Connection::open(&ledger).unwrap().pragma_update(None, "user_version", newer).unwrap();
        let before = fs::read(&ledger).unwrap();
        let error = Store::create(folder.path()).err().unwrap();
        assert!(error.message.contains(&format!("its format is version {newer}")), "{error}");
        assert_eq!(error.hint.as_deref(), Some("upgrade trialrun"));
        assert!(fs::read(&ledger).unwrap() == before);
    }

    #[test]
    fn the_runs_of_an_older_ledger_are_listed_without_reading_their_tasks() {
        let folder = tempfile::tempdir().unwrap();
        let old = Connection::open(folder.path().join(LEDGER)).unwrap();
        MIGRATIONS[..3].iter().for_each(|step| old.execute_batch(step).unwrap());
        old.pragma_update(None, "user_version", 3).unwrap();
        let digest = trialrun_core::Digest::of(b"");
        for (name, held_out) in [("open", false), ("closed", true)] {
            let task = serde_json::json!({
                "name": "t", "held_out": held_out, "record": digest, "digest": digest, "judge": digest,
            });
            let plan = serde_json::json!({
                "id": name, "created": "2026-01-01T00:00:00Z", "version": "0.1.0", "tasks": [task],
                "agents": [], "waves": [{"tasks": 1, "attempts": 2}], "seed": u64::MAX,
                "settings": trialrun_core::Settings::default(),
            });
            let insert = "INSERT INTO runs (name, plan) VALUES (?, ?)";
            old.execute(insert, (name, plan.to_string())).unwrap();
        }
        drop(old);
        let store = Store::open(folder.path()).unwrap();
        let runs = store.runs().unwrap();
        let found = Vec::from_iter(runs.iter().map(|it| (&*it.plan.id, it.may_hold_out)));
        assert_eq!(found, [("open", false), ("closed", true)]);
        let mut whole = store.run(Some("open")).unwrap();
        assert_eq!(std::mem::take(&mut whole.tasks).len(), 1);
        assert_eq!(runs[0].plan, whole);
        let explain = format!("EXPLAIN QUERY PLAN {}", crate::outline::QUERY);
        let way: String =
            crate::lock(&store.reader).query_row(&explain, [], |it| it.get(3)).unwrap();
        assert!(way.contains("COVERING INDEX runs_in_outline"), "{way}");
    }

    #[test]
    fn many_may_make_one_store_at_once() {
        let folder = tempfile::tempdir().unwrap();
        std::thread::scope(|scope| {
            for number in 0..8 {
                let path = folder.path();
                scope.spawn(move || Store::create(path).unwrap().log("number", &number).unwrap());
            }
        });
        let mut numbers: Vec<u8> = Store::open(folder.path()).unwrap().entries("number").unwrap();
        numbers.sort_unstable();
        assert_eq!(numbers, [0, 1, 2, 3, 4, 5, 6, 7]);
    }
}
