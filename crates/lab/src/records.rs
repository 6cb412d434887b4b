//! The folder in which an experiment keeps what it has done, so that it can go on after a kill.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use trialrun_core::{Context, Error, Result};
use trialrun_plumbing::whole;

pub(crate) fn recall<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let action = format!("cannot read {}", path.display());
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => serde_json::from_slice(&bytes.context(&action)?).map(Some).context(action),
    }
}

pub(crate) fn record(path: &Path, value: &impl Serialize) -> Result<()> {
    keep(path, &serde_json::to_vec(value).context("cannot write a record")?)
}

/// Whole or not at all, however the process ends.
pub(crate) fn keep(path: &Path, bytes: &[u8]) -> Result<()> {
    let action = format!("cannot write {}", path.display());
    fs::create_dir_all(path.parent().unwrap_or(path)).context(&action)?;
    whole::file(path, 0o600, &action, |out| out.write_all(bytes).context(&action))
}

/// The same for a folder, which must not be there yet.
pub(crate) fn keep_folder(path: &Path, draft: &trialrun_engine::Draft) -> Result<()> {
    whole::folder(path, |folder| draft.write(folder).map(drop))
}

/// Refuses a folder that holds anything but what a kill may have left.
pub(crate) fn check_vacant(folder: &Path) -> Result<()> {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    match entries.all(|it| it.file_name().as_encoded_bytes().starts_with(b".tmp")) {
        true => Ok(()),
        false => Err(Error::new(format!("{} already holds other files", folder.display()))
            .hint("give another --out; nothing is overwritten")),
    }
}
