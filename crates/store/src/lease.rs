//! One writer to a run. The kernel releases a lease when its holder dies, however it dies.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::PathBuf;

use trialrun_core::{Context, Digest, Error, Result};

use crate::Store;

pub struct Lease {
    _file: File,
}

impl Store {
    pub fn lease(&self, run: &str) -> Result<Lease> {
        let action = "cannot lock the run";
        fs::create_dir_all(self.folder.join("locks")).context(action)?;
        let mut file =
            File::options().create(true).append(true).open(self.lease_file(run)).context(action)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(error).context(action),
            Err(TryLockError::WouldBlock) => {
                let holder = fs::read_to_string(self.lease_file(run)).unwrap_or_default();
                return Err(Error::new(format!(
                    "run `{run}` is being written by process {holder}"
                ))
                .hint("wait for it to end, or stop it"));
            }
        }
        file.set_len(0).and_then(|()| write!(file, "{}", std::process::id())).context(action)?;
        Ok(Lease { _file: file })
    }

    fn lease_file(&self, run: &str) -> PathBuf {
        self.folder.join("locks").join(Digest::of(run.as_bytes()).short())
    }
}
