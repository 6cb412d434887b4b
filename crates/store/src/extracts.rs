//! What was worked out from a blob, kept so that the blob is read once. It goes when the blob does.

use rusqlite::OptionalExtension;
use serde::Serialize;
use serde::de::DeserializeOwned;
use trialrun_core::{Context, Digest, Result};

use crate::{READ, Store, WRITE, lock};

/// A blob, and the rules that it is read by.
#[derive(Clone, Copy)]
pub struct Extract {
    pub blob: Digest,
    pub rules: Digest,
}

impl Store {
    pub fn extract<T: DeserializeOwned>(&self, of: Extract) -> Result<Option<T>> {
        let text: Option<String> = lock(&self.reader)
            .prepare_cached("SELECT value FROM extracts WHERE blob = ? AND rules = ?")
            .and_then(|mut it| it.query_row((of.blob.0, of.rules.0), |row| row.get(0)).optional())
            .context(READ)?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
    }

    /// Each takes the place of what other rules made of its blob.
    pub fn keep_extracts(&self, all: &[(Extract, impl Serialize)]) -> Result<()> {
        self.commit(|ledger| {
            let insert = "INSERT OR REPLACE INTO extracts VALUES (?, ?, ?)";
            let mut insert = ledger.prepare_cached(insert).context(WRITE)?;
            all.iter().try_for_each(|(of, value)| {
                let row = (of.blob.0, of.rules.0, serde_json::to_string(value).context(WRITE)?);
                insert.execute(row).map(drop).context(WRITE)
            })
        })
    }
}
