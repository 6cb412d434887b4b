//! The ledger of runs, tries and verdicts, and the blobs that they name. Nothing is overwritten,
//! except by [`Store::amend`].
//!
//! ```text
//! STORE/ledger.sqlite   records, and small blobs
//! STORE/blobs/DIGEST    large blobs, compressed with zstd
//! STORE/blobs/DIGEST.list   what a large archive holds, once it has been looked at
//! STORE/journals/       the engine's own: the action log of each unfinished trial in a world
//! STORE/locks/          for each run that is being written, its lease and its trials under way
//! ```

mod blobs;
mod extracts;
mod frames;
mod homes;
mod lease;
mod ledger;
mod outline;
mod register;
mod reviews;
mod schema;
mod stamp;
mod sweep;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rusqlite::Connection;
use trialrun_core::{Context, Error, Result};
use trialrun_plumbing::lock;

pub use extracts::Extract;
pub use frames::Blob;
pub use homes::FOLDER;
pub use lease::{Holder, Lease, Running};
pub use outline::Outline;
pub use register::Entry;
pub use reviews::Glance;
pub use stamp::Stamp;
pub use sweep::{Sweep, Swept};

const LEDGER: &str = "ledger.sqlite";

pub struct Store {
    folder: PathBuf,
    /// Apart from the writer, so that no trial waits for a commit.
    reader: Mutex<Connection>,
    writer: Mutex<Connection>,
    unsaved: Mutex<blobs::Unsaved>,
    /// Locked from the first blob or lease on.
    writing: Mutex<Option<File>>,
}

impl Store {
    /// Opens the store, making it if need be.
    pub fn create(folder: &Path) -> Result<Self> {
        if !folder.join(LEDGER).exists() {
            let make = || {
                ["blobs", "locks"].iter().try_for_each(|it| fs::create_dir_all(folder.join(it)))?;
                // The store holds every task's tests, and may grow large.
                let ignore = folder.join(".gitignore");
                let is_ours = fs::read_dir(folder)?.count() == 2;
                if is_ours { fs::write(ignore, "*\n") } else { Ok(()) }
            };
            make().context(format_args!("cannot make the store {}", folder.display()))?;
        }
        let connect = || {
            schema::connect(&folder.join(LEDGER)).map_err(|error| {
                error.during(format_args!("cannot open the store {}", folder.display()))
            })
        };
        let (writer, reader) = (connect()?.into(), connect()?.into());
        let (unsaved, writing) = Default::default();
        Ok(Self { folder: folder.to_owned(), reader, writer, unsaved, writing })
    }

    /// Opens a store that must already exist.
    pub fn open(folder: &Path) -> Result<Self> {
        if Self::exists(folder) {
            return Self::create(folder);
        }
        Err(Error::new(format!("there is no store at {}", folder.display()))
            .hint("`trialrun run` makes one; --store names another"))
    }

    pub fn exists(folder: &Path) -> bool {
        folder.join(LEDGER).exists()
    }

    /// Makes many small reads cheap. They do not see what is committed meanwhile.
    pub fn at_one_moment<T>(&self, read: impl FnOnce() -> T) -> Result<T> {
        lock(&self.reader).execute_batch("BEGIN").context(READ)?;
        let found = read();
        lock(&self.reader).execute_batch("COMMIT").context(READ).map(|()| found)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }
}

const READ: &str = "cannot read the ledger";
const WRITE: &str = "cannot write to the ledger";
