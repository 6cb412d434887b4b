//! Folders of the user's that trials see, read-only.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path};

use trialrun_core::{Context, Digest, Error, Hasher, Mount, Result};

/// A sandbox needs these for itself.
const RESERVED: [&str; 12] = [
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/proc",
    "/sys",
    "/dev",
    "/tests",
    "/logs",
    "/solution",
    "/agent",
    trialrun_agents::INSTALL_FOLDER,
];

/// Locks a folder as it is now.
pub fn mount(source: &str, at: &str) -> Result<Mount> {
    let action = format!("cannot mount {source}");
    let folder = std::fs::canonicalize(source).context(&action)?;
    let source = folder.to_str().filter(|_| folder.is_dir());
    let source = source.ok_or("it is not a folder with a UTF-8 name").context(&action)?.into();
    let place: std::path::PathBuf = Path::new(at).components().collect();
    let is_plain = place.has_root() && place.components().all(|it| it != Component::ParentDir);
    if !is_plain
        || RESERVED.iter().any(|it| place.starts_with(it) || Path::new(it).starts_with(&place))
    {
        return Err(Error::new(format!("{action} at {at}"))
            .hint(format!("give an absolute path outside {}", RESERVED.join(", "))));
    }
    let mut hasher = Hasher::new();
    for entry in walkdir::WalkDir::new(&folder).min_depth(1).sort_by_file_name() {
        // What cannot be read here cannot be read in a sandbox either.
        let Ok((found, entry)) = entry.and_then(|it| Ok((it.metadata()?, it))) else { continue };
        let name = entry.path().strip_prefix(&folder).unwrap_or(entry.path());
        let stamp = (!found.is_dir()).then(|| (found.size(), found.mtime()));
        hasher.update(format!("{name:?} {:o} {stamp:?}\n", found.mode()).as_bytes());
    }
    Ok(Mount { source, at: place.to_string_lossy().into(), fingerprint: Digest::from(&hasher) })
}

pub fn check_unchanged(locked: &Mount) -> Result<()> {
    if mount(&locked.source, &locked.at)? == *locked {
        return Ok(());
    }
    Err(Error::new(format!("the mounted folder {} has changed since it was locked", locked.source))
        .hint("put it back as it was, or start a new run"))
}
