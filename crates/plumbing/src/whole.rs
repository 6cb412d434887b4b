//! Files and folders that appear whole or not at all, however the process ends.

use std::fs::{self, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use trialrun_core::{Context, Result};

/// `mode` is before the umask, and `action` begins an error's message.
pub fn file(
    path: &Path,
    mode: u32,
    action: &str,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let path = std::path::absolute(path).context(action)?;
    let draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(path.parent().unwrap_or(&path))
        .map_err(|error| error.kind())
        .context(action)?;
    let mut out = BufWriter::new(draft.as_file());
    fill(&mut out)?;
    out.flush().and_then(|()| draft.as_file().sync_data()).context(action)?;
    drop(out);
    draft.persist(path).map(drop).context(action)
}

/// Whether anything but an empty folder is there.
pub fn is_taken(path: &Path) -> bool {
    fs::read_dir(path).map_or(path.exists(), |mut it| it.next().is_some())
}

/// `fill` makes the folder at the path that it is given. Only an empty one is replaced.
pub fn folder<T>(path: &Path, fill: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let action = format!("cannot write {}", path.display());
    let path = std::path::absolute(path).context(&action)?;
    let parent = path.parent().unwrap_or(&path);
    fs::create_dir_all(parent).context(&action)?;
    let scratch = tempfile::tempdir_in(parent).context(&action)?;
    let draft = scratch.path().join("draft");
    let made = fill(&draft)?;
    fs::rename(draft, &path).context(action).map(|()| made)
}

#[cfg(test)]
mod tests {
    use trialrun_core::Error;

    use super::*;

    #[test]
    fn a_failure_half_way_leaves_what_was_there() {
        let home = tempfile::tempdir().unwrap();
        let kept = home.path().join("kept");
        file(&kept, 0o600, "writing", |out| out.write_all(b"old").context("writing")).unwrap();
        let half = |out: &mut dyn Write| -> Result<()> {
            out.write_all(b"new").unwrap();
            Err(Error::new("cut short"))
        };
        assert!(file(&kept, 0o600, "writing", half).is_err());
        let half = |draft: &Path| -> Result<()> {
            fs::create_dir(draft).unwrap();
            Err(Error::new("cut short"))
        };
        assert!(folder(&home.path().join("new"), half).is_err());
        assert_eq!(fs::read(kept).unwrap(), b"old");
        assert_eq!(home.path().read_dir().unwrap().count(), 1);
    }
}
