//! Where a run's sources are, once its project has been moved or copied.

use std::path::{Path, PathBuf};

use trialrun_core::Result;
use trialrun_store::Store;

pub struct Moves {
    from: Vec<PathBuf>,
    to: Option<PathBuf>,
}

impl Moves {
    pub fn of(store: &Store, run: &str) -> Result<Self> {
        Ok(Self { from: store.former_homes(run)?, to: store.home() })
    }

    /// This project's own copy, if it has one.
    pub fn find(&self, source: &str) -> String {
        let inner = self.from.iter().filter_map(|it| Path::new(source).strip_prefix(it).ok());
        let mut copies =
            inner.filter_map(|it| Some(self.to.as_ref()?.join(it).display().to_string()));
        copies.find(|it| trialrun_formats::source_exists(it)).unwrap_or_else(|| source.into())
    }
}
