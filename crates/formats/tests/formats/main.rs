mod agents;
mod compose;
mod dockerfiles;
mod files;
mod judges;
mod phases;
mod search;
mod tasks;

use std::collections::HashMap;
use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tempfile::TempDir;
use trialrun_core::{Blobs, Digest, Error, Result, Task};
use trialrun_formats::{Loaded, load_tasks};

#[derive(Default)]
struct MemoryBlobs(Mutex<HashMap<Digest, Vec<u8>>>);

impl Blobs for MemoryBlobs {
    fn write(&self, fill: &mut dyn FnMut(&mut dyn Write) -> Result<()>) -> Result<Digest> {
        let mut bytes = Vec::new();
        fill(&mut bytes)?;
        let digest = Digest::of(&bytes);
        self.0.lock().unwrap().insert(digest, bytes);
        Ok(digest)
    }

    fn open(&self, digest: Digest) -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(Cursor::new(self.0.lock().unwrap()[&digest].clone())))
    }
}

const PLAIN: [(&str, &[u8]); 5] = [
    ("task.toml", b""),
    ("instruction.md", b"Write 42 to /app/out.txt.\n"),
    ("environment/Dockerfile", b"FROM debian\n"),
    ("tests/test.sh", b"#!/bin/sh\necho 1\n"),
    ("solution/solve.sh", b"echo 42\n"),
];

/// A folder named `demo` in a temporary one.
struct Fixture {
    _parent: TempDir,
    root: PathBuf,
    blobs: MemoryBlobs,
}

impl Fixture {
    fn empty() -> Self {
        let parent = TempDir::new().unwrap();
        let root = parent.path().canonicalize().unwrap().join("demo");
        fs::create_dir(&root).unwrap();
        Self { _parent: parent, root, blobs: MemoryBlobs::default() }
    }

    fn task(toml: &str) -> Self {
        Self::empty().with_task("").with("task.toml", toml)
    }

    fn with_task(self, folder: &str) -> Self {
        PLAIN.iter().fold(self, |it, (name, bytes)| it.with(Path::new(folder).join(name), bytes))
    }

    fn with(self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Self {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    fn with_link(self, name: &str, target: &str) -> Self {
        std::os::unix::fs::symlink(target, self.root.join(name)).unwrap();
        self
    }

    fn without(self, name: &str) -> Self {
        fs::remove_file(self.root.join(name)).unwrap();
        self
    }

    fn load(&self) -> Loaded {
        load_tasks(&self.root, &self.blobs).unwrap()
    }

    fn one(&self) -> Task {
        let [task] = self.load().tasks.try_into().unwrap();
        task
    }

    fn warnings(&self) -> Vec<String> {
        self.load().warnings.iter().map(|warning| self.show(warning)).collect()
    }

    fn errors(&self) -> Vec<String> {
        let errors = load_tasks(&self.root, &self.blobs).unwrap_err();
        errors.iter().map(|error| self.show(error)).collect()
    }

    /// `file:line: message | hint`, which every problem must have.
    fn show(&self, error: &Error) -> String {
        assert!(error.place.is_some(), "{error:?}");
        let text = format!("{error} | {}", error.hint.as_ref().unwrap());
        text.replace(&format!("{}/", self.root.display()), "")
    }

    #[track_caller]
    fn fails(&self, place: &str, words: &str) {
        assert_one(&self.errors(), place, words);
    }

    /// `name mode content` for each entry.
    fn unpack(&self, digest: Option<Digest>) -> Vec<String> {
        let mut archive = tar::Archive::new(self.blobs.open(digest.unwrap()).unwrap());
        let describe = |mut entry: tar::Entry<_>| {
            let mut content = String::new();
            entry.read_to_string(&mut content).unwrap();
            if let Some(target) = entry.link_name().unwrap() {
                content = format!("-> {}", target.display());
            }
            let (name, mode) = (entry.path().unwrap(), entry.header().mode().unwrap());
            format!("{} {mode:o} {content}", name.display())
        };
        archive.entries().unwrap().map(|entry| describe(entry.unwrap())).collect()
    }

    fn names(&self, digest: Option<Digest>) -> Vec<String> {
        self.unpack(digest).iter().map(|it| it.split(' ').next().unwrap().into()).collect()
    }
}

#[track_caller]
fn assert_one(problems: &[String], place: &str, words: &str) {
    let matches = |it: &String| it.starts_with(&format!("{place}: ")) && it.contains(words);
    assert!(matches!(problems, [only] if matches(only)), "no lone {place} {words}: {problems:#?}");
}
