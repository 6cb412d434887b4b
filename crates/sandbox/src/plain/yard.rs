//! The folder that holds one harness's trials. It is kept apart from the home and the project,
//! where programs that look in parent folders would find settings.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use trialrun_core::{Context, Error, Result};

use super::paths::is_bare;
use super::processes::Processes;
use crate::tree;

const PREFIX: &str = "trialrun-";

/// Made once the folder is locked. A folder that has it and is not locked has lost its harness.
const CLAIMED: &str = "claimed-for-trials";

/// Leaves room for the judge's socket, whose whole path may have 103 bytes on macOS.
const MAX_PLACE_BYTES: usize = 64;

/// A folder that goes when this does, whatever is in it.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn within(parent: &Path, prefix: &str) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        Ok(Self(
            tempfile::Builder::new().prefix(prefix).permissions(private).tempdir_in(parent)?.keep(),
        ))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove(&self.0);
    }
}

pub fn remove(path: &Path) -> io::Result<()> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    tree::remove(File::open(parent)?.as_fd(), name)
}

pub struct Yard {
    pub folder: Scratch,
    _lock: File,
}

impl Yard {
    /// Also clears what killed harnesses left.
    pub fn claim(place: &Path) -> Result<Self> {
        let action = format!("cannot make a folder in {}", place.display());
        let place = place.canonicalize().context(&action)?;
        if !is_bare(&place) || place.as_os_str().len() > MAX_PLACE_BYTES {
            return Err(Error::new(format!("trials cannot run in {}", place.display())).hint(
                format!(
                    "set TMPDIR to a path of at most {MAX_PLACE_BYTES} letters, digits and `/._-+`"
                ),
            ));
        }
        fs::read_dir(&place).into_iter().flatten().flatten().for_each(|it| sweep(&it));
        let claim = || -> io::Result<_> {
            let folder = Scratch::within(&place, PREFIX)?;
            let lock = File::open(&folder.0)?;
            lock.lock()?;
            File::create(folder.0.join(CLAIMED))?;
            Ok(Self { folder, _lock: lock })
        };
        claim().context(&action)
    }
}

fn sweep(entry: &fs::DirEntry) {
    let is_ours = |it: fs::Metadata| it.is_dir() && it.uid() == rustix::process::geteuid().as_raw();
    let path = entry.path();
    if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
        && entry.metadata().is_ok_and(is_ours)
        && path.join(CLAIMED).exists()
        && let Ok(lock) = File::open(&path)
        && lock.try_lock().is_ok()
    {
        Processes::new(&path, "").kill_marked();
        drop(Scratch(path));
    }
}
