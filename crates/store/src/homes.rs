//! The project folders that a run has lived in, since a project is copied with its store.

use std::path::PathBuf;

use rusqlite::Connection;
use trialrun_core::{Context, Result};

use crate::{Entry, READ, Store, lock};

pub const FOLDER: &str = ".trialrun";
const KIND: &str = "home of a run";
/// Keys are `RUN:HOME`, and `;` follows `:`.
pub(crate) const OF_RUN: &str = "kind = 'home of a run' AND key > ?1 || ':' AND key < ?1 || ';'";

impl Store {
    /// Nothing, for a store that was put elsewhere than in its project.
    pub fn home(&self) -> Option<PathBuf> {
        let folder = std::path::absolute(&self.folder).ok().filter(|it| it.ends_with(FOLDER))?;
        folder.parent()?.canonicalize().ok()
    }

    pub(crate) fn note_home(&self, ledger: &Connection, run: &str) -> Result<()> {
        let Some(home) = self.home().map(|it| it.display().to_string()) else { return Ok(()) };
        Entry::new(KIND, format_args!("{run}:{home}"), &home).insert(ledger).map(drop)
    }

    /// All but the present one.
    pub fn former_homes(&self, run: &str) -> Result<Vec<PathBuf>> {
        let texts: Vec<String> = lock(&self.reader)
            .prepare_cached(&format!("SELECT record FROM register WHERE {OF_RUN}"))
            .and_then(|mut it| it.query_map([run], |row| row.get(0))?.collect())
            .context(READ)?;
        let homes = texts.iter().map(|it| serde_json::from_str::<PathBuf>(it).context(READ));
        let now = self.home();
        homes.filter(|it| !it.as_ref().is_ok_and(|it| Some(it) == now.as_ref())).collect()
    }
}
