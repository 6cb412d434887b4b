//! Frees what no record needs. What a record needs is the caller's to say.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::PathBuf;

use rusqlite::types::ValueRef;
use serde::Serialize;
use trialrun_core::{Context, Digest, Result};

use crate::homes::OF_RUN;
use crate::ledger::IMPORTED;
use crate::{READ, Store, WRITE, lock};

/// How `tempfile` begins a name.
const TEMPORARY: &str = ".tmp";

/// 64 MiB.
const SMALL_LEDGER_PAGES: i64 = 1 << 14;

/// The store, while no other process can write a blob or take a lease.
pub struct Sweep<'a> {
    pub store: &'a Store,
    _alone: File,
}

#[derive(Debug, Default, Serialize)]
pub struct Swept {
    pub blobs: usize,
    pub temporary_files: usize,
    pub lease_files: usize,
    /// As stored, compressed.
    pub bytes: u64,
}

impl Store {
    /// Nothing, if another process is writing. The caller holds no lease.
    pub fn sweep(&mut self) -> Result<Option<Sweep<'_>>> {
        Ok(self.keep_writers_away()?.map(|alone| Sweep { store: self, _alone: alone }))
    }

    /// Deletes all of them or none. Their blobs stay until a sweep. The caller holds their leases.
    pub fn delete_runs(&self, names: &[String]) -> Result<()> {
        self.commit(|ledger| {
            erase_what_is_deleted(ledger)?;
            let delete = |name: &String| {
                for table in ["tries", "verdicts", "reviews", "readings"] {
                    let of_run = "run = (SELECT id FROM runs WHERE name = ?)";
                    ledger.execute(&format!("DELETE FROM {table} WHERE {of_run}"), [name])?;
                }
                ledger
                    .execute("DELETE FROM register WHERE kind = ? AND key = ?", (IMPORTED, name))?;
                ledger.execute(&format!("DELETE FROM register WHERE {OF_RUN}"), [name])?;
                ledger.execute("DELETE FROM runs WHERE name = ?", [name]).map(drop)
            };
            names.iter().try_for_each(delete).context(WRITE)
        })
    }
}

fn erase_what_is_deleted(ledger: &rusqlite::Connection) -> Result<()> {
    ledger.pragma_update(None, "secure_delete", true).context(WRITE)
}

impl Sweep<'_> {
    /// Gives every text in every table, but for the records of the runs `without`.
    pub fn each_text(&self, without: &[String], mut take: impl FnMut(&[u8])) -> Result<()> {
        let without = serde_json::to_string(without).context(READ)?;
        let mut reader = lock(&self.store.reader);
        let snapshot = reader.transaction().context(READ)?;
        let mut read = || -> rusqlite::Result<()> {
            let tables: Vec<String> = snapshot
                .prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('blobs', 'extracts')")?
                .query_map([], |row| row.get(0))?
                .collect::<Result<_, _>>()?;
            let doomed = "SELECT id FROM runs WHERE name IN (SELECT value FROM json_each(?1))";
            for table in tables {
                let kept = match &*table {
                    "runs" => format!("id NOT IN ({doomed})"),
                    "tries" | "verdicts" | "reviews" | "readings" => {
                        format!("run NOT IN ({doomed})")
                    }
                    _ => "?1 NOT NULL".into(),
                };
                let mut query = snapshot.prepare(&format!("SELECT * FROM {table} WHERE {kept}"))?;
                let columns = query.column_count();
                let mut rows = query.query([&without])?;
                while let Some(row) = rows.next()? {
                    for column in 0..columns {
                        if let ValueRef::Text(text) = row.get_ref(column)? {
                            take(text);
                        }
                    }
                }
            }
            Ok(())
        };
        read().context(READ)
    }

    /// Removes every blob but those `needed`, and the files that dead processes left.
    pub fn free(&self, needed: &HashSet<Digest>, dry_run: bool) -> Result<Swept> {
        let (mut swept, mut files) = (Swept::default(), Vec::new());
        for (name, path, size) in self.files("blobs")? {
            let listed = name.strip_suffix(crate::blobs::LISTING);
            match listed.unwrap_or(&name).parse() {
                Ok(digest) if !needed.contains(&digest) => swept.blobs += listed.map_or(1, |_| 0),
                Err(_) if name.starts_with(TEMPORARY) => swept.temporary_files += 1,
                _ => continue,
            }
            swept.bytes += size;
            files.push(path);
        }
        // The store may be a folder that holds other things too.
        let is_lease =
            |name: &str| name.len() == 12 && name.bytes().all(|it| it.is_ascii_hexdigit());
        for (name, path, _) in self.files("locks")? {
            if is_lease(name.strip_suffix(&format!(".{}", crate::lease::RUNNING)).unwrap_or(&name))
            {
                swept.lease_files += 1;
                files.push(path);
            }
        }
        let mut inline: Vec<(Digest, u32)> = lock(&self.store.reader)
            .prepare("SELECT digest, length(zstd) FROM blobs")
            .and_then(|mut it| {
                it.query_map([], |row| Ok((Digest(row.get(0)?), row.get(1)?)))?.collect()
            })
            .context(READ)?;
        inline.retain(|(digest, _)| !needed.contains(digest));
        swept.blobs += inline.len();
        swept.bytes += inline.iter().map(|it| u64::from(it.1)).sum::<u64>();
        if dry_run {
            return Ok(swept);
        }
        // Files go first, since on a full disk the ledger needs their room to change at all.
        for path in files {
            fs::remove_file(&path).context(format_args!("cannot remove {}", path.display()))?;
        }
        let mut extracted: Vec<Digest> = lock(&self.store.reader)
            .prepare("SELECT blob FROM extracts")
            .and_then(|mut it| it.query_map([], |row| row.get(0).map(Digest))?.collect())
            .context(READ)?;
        extracted.retain(|it| !needed.contains(it));
        self.store.commit(|ledger| {
            erase_what_is_deleted(ledger)?;
            let mut forget =
                ledger.prepare("DELETE FROM extracts WHERE blob = ?").context(WRITE)?;
            extracted.iter().try_for_each(|it| forget.execute([it.0]).map(drop)).context(WRITE)?;
            let mut delete = ledger.prepare("DELETE FROM blobs WHERE digest = ?").context(WRITE)?;
            inline.iter().try_for_each(|it| delete.execute([it.0.0]).map(drop)).context(WRITE)
        })?;
        self.shrink().context("the blobs are gone, but the ledger's file cannot be shrunk")?;
        Ok(swept)
    }

    fn shrink(&self) -> rusqlite::Result<()> {
        let writer = lock(&self.store.writer);
        let unused: i64 = writer.pragma_query_value(None, "freelist_count", |row| row.get(0))?;
        let all: i64 = writer.pragma_query_value(None, "page_count", |row| row.get(0))?;
        // It writes the whole ledger anew. Unused pages hold zeros, and later records fill them.
        let is_worth_it = unused > 0 && (all <= SMALL_LEDGER_PAGES || unused * 10 >= all);
        if is_worth_it { writer.execute_batch("VACUUM") } else { Ok(()) }
    }

    /// Each with its name and size.
    fn files(&self, folder: &str) -> Result<Vec<(String, PathBuf, u64)>> {
        let folder = self.store.folder.join(folder);
        let list = || -> std::io::Result<_> {
            let mut files = Vec::new();
            for entry in fs::read_dir(&folder)? {
                let entry = entry?;
                let (name, metadata) = (entry.file_name(), entry.metadata()?);
                if metadata.is_file() {
                    files.push((name.to_string_lossy().into(), entry.path(), metadata.len()));
                }
            }
            Ok(files)
        };
        list().context(format_args!("cannot list {}", folder.display()))
    }
}
