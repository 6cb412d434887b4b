//! Several files in one input, and places to put them.

use std::collections::HashMap;
use std::io::{Cursor, Read, Write};
use std::path::{Component, Path};
use std::sync::Mutex;

use tempfile::TempDir;
use trialrun_core::{Blobs, Digest, Error, Result};

/// Each file starts with a line `-- NAME`.
pub fn files(data: &[u8]) -> Vec<(&str, &[u8])> {
    let (mut files, mut end) = (Vec::<(&str, usize, usize)>::new(), 0);
    for line in data.split_inclusive(|it| *it == b'\n') {
        end += line.len();
        let name = line.strip_prefix(b"-- ").and_then(|it| str::from_utf8(it).ok());
        match (name, files.last_mut()) {
            (Some(name), _) => files.push((name.trim_end_matches('\n'), end, end)),
            (None, Some(last)) => last.2 = end,
            (None, None) => {}
        }
    }
    files.into_iter().map(|(name, start, end)| (name, &data[start..end])).collect()
}

/// Those that a folder could hold.
pub fn plain_files(data: &[u8]) -> Vec<(&str, &[u8])> {
    let mut kept = Vec::<(&str, &[u8])>::new();
    for (name, bytes) in files(data) {
        let is_plain = |part: &str| !["", ".", ".."].contains(&part) && !part.contains('\0');
        let clashes = |it: &str| Path::new(it).starts_with(name) || Path::new(name).starts_with(it);
        if name.split('/').all(is_plain) && !kept.iter().any(|it| clashes(it.0)) {
            kept.push((name, bytes));
        }
    }
    kept
}

pub fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = scratch();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        // A name may be too long for the disk.
        let _ = std::fs::create_dir_all(path.parent().unwrap());
        let _ = std::fs::write(path, bytes);
    }
    folder
}

pub fn scratch() -> TempDir {
    tempfile::Builder::new().prefix("fuzz").tempdir().unwrap()
}

/// With `folder` as the working directory.
pub fn within<T>(folder: &Path, work: impl FnOnce() -> T) -> T {
    let before = std::env::current_dir().unwrap();
    std::env::set_current_dir(folder).unwrap();
    let result = work();
    std::env::set_current_dir(before).unwrap();
    result
}

/// The first line, and the rest.
pub fn head(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

pub fn stays_inside(path: &Path) -> bool {
    path.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir))
}

#[derive(Default)]
pub struct Memory(Mutex<HashMap<Digest, Vec<u8>>>);

impl Blobs for Memory {
    fn write(&self, fill: &mut dyn FnMut(&mut dyn Write) -> Result<()>) -> Result<Digest> {
        let mut bytes = Vec::new();
        fill(&mut bytes)?;
        let digest = Digest::of(&bytes);
        self.0.lock().unwrap().insert(digest, bytes);
        Ok(digest)
    }

    fn open(&self, digest: Digest) -> Result<Box<dyn Read + Send>> {
        let bytes = self.0.lock().unwrap().get(&digest).cloned();
        Ok(Box::new(Cursor::new(bytes.ok_or_else(|| Error::new("there is no such blob"))?)))
    }
}
