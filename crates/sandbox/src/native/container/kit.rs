//! This program with its own loader and libraries, so that it runs in any image.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use trialrun_core::Digest;

use super::KIT;

/// The loader would run the libraries that an image lists here, and no option stops it.
const PRELOADS: &[u8] = b"/etc/ld.so.preload";
const NO_PRELOADS: &[u8] = b"/dev/null/.preload";

pub struct Kit {
    /// Each with its name under [`KIT`].
    pub files: Vec<(PathBuf, String)>,
    pub argv: Vec<String>,
}

impl Kit {
    pub fn gather(cache: &Path) -> io::Result<Self> {
        let program = std::env::current_exe()?;
        let traced = Command::new(&program)
            .arg("-V")
            .env_clear()
            .env("LD_TRACE_LOADED_OBJECTS", "1")
            .output()?;
        let mut kit = Self { files: vec![(program, "trialrun".into())], argv: Vec::new() };
        // `NAME => PATH (ADDRESS)`, or for the loader `PATH (ADDRESS)`. A static build lists nothing.
        for line in String::from_utf8_lossy(&traced.stdout).lines() {
            let line = line.trim().rsplit_once(" (").map_or("", |it| it.0);
            let (name, path) = line.split_once(" => ").unwrap_or((line, line));
            if name.starts_with('/') {
                kit.files.push((loader(path.as_ref(), cache)?, "loader".into()));
                let argv = format!("{KIT}/loader --inhibit-cache --library-path {KIT}/lib");
                kit.argv.extend(argv.split(' ').map(String::from));
            } else if path.starts_with('/') {
                kit.files.push((path.into(), format!("lib/{name}")));
            }
        }
        kit.argv.push(format!("{KIT}/trialrun"));
        Ok(kit)
    }
}

/// A copy that loads nothing of the image's.
fn loader(original: &Path, cache: &Path) -> io::Result<PathBuf> {
    let mut bytes = fs::read(original)?;
    while let Some(at) = bytes.windows(PRELOADS.len()).position(|it| it == PRELOADS) {
        bytes[at..][..PRELOADS.len()].copy_from_slice(NO_PRELOADS);
    }
    let copy = cache.join(format!("loader-{}", Digest::of(&bytes).short()));
    if !copy.exists() {
        let mut file = tempfile::NamedTempFile::new_in(cache)?;
        file.write_all(&bytes)?;
        file.as_file().set_permissions(fs::Permissions::from_mode(0o755))?;
        file.as_file().sync_all()?;
        file.persist(&copy)?;
    }
    Ok(copy)
}
