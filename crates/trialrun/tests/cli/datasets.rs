//! Datasets, held-out tasks, exports, and looking after the store.

mod archives;
mod exports;
mod holdout;
mod sets;
mod upkeep;

use std::fs;
use std::io::Read;

use serde_json::Value;
use trialrun_core::Digest;

use crate::support::{DEBIAN, Project, TaskFolder};

/// Lets a task that could be shared run without an image.
const ON_HOST: &str = "--image-alias *=host";

/// One that does not ask for the `host` image.
fn portable_task<'a>(project: &'a Project, name: &str) -> TaskFolder<'a> {
    let instruction = format!("Write the answer to /app/out.txt, for {name}.\n");
    let image = format!("environment.docker_image = '{DEBIAN}'");
    project.task(name).set(&image).file("instruction.md", instruction)
}

/// Bytes that do not compress, so that a blob of them is a file of its own.
fn noise(seed: u8) -> Vec<u8> {
    let mut bytes = vec![0; 300 << 10];
    trialrun_core::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
    bytes
}

fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a Value> {
    rows.as_array().unwrap().iter().map(|row| &row[key]).collect()
}

fn blob_files(project: &Project) -> Vec<std::path::PathBuf> {
    fs::read_dir(project.path(".trialrun/blobs")).unwrap().map(|it| it.unwrap().path()).collect()
}

/// An archive taken apart, to be read or spoiled.
#[derive(Clone)]
struct Unpacked {
    document: (String, Value),
    entries: Vec<(String, Vec<u8>)>,
}

impl Unpacked {
    fn read(project: &Project, file: &str) -> Self {
        let tar = zstd::decode_all(fs::File::open(project.path(file)).unwrap()).unwrap();
        let mut entries = Vec::new();
        for entry in tar::Archive::new(&tar[..]).entries().unwrap() {
            let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
            entry.read_to_end(&mut bytes).unwrap();
            entries.push((entry.path().unwrap().display().to_string(), bytes));
        }
        let (name, json) = entries.remove(0);
        Self { document: (name, serde_json::from_slice(&json).unwrap()), entries }
    }

    fn holds(&self, text: &str) -> bool {
        self.document.1.to_string().contains(text)
            || self.entries.iter().any(|it| String::from_utf8_lossy(&it.1).contains(text))
    }

    fn add(&mut self, blob: Vec<u8>) -> Value {
        let digest = Digest::of(&blob);
        self.entries.push((format!("blobs/{digest}"), blob));
        digest.to_string().into()
    }

    fn bytes(&self) -> Vec<u8> {
        let document = (self.document.0.clone(), self.document.1.to_string().into_bytes());
        let entries = [&document].into_iter().chain(&self.entries);
        let entries: Vec<_> =
            entries.map(|it| (tar::EntryType::Regular, &*it.0, &it.1[..])).collect();
        zstd::encode_all(&tar_of(&entries)[..], 1).unwrap()
    }
}

/// With the names just as given. A link's content is its target.
fn tar_of(entries: &[(tar::EntryType, &str, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for &(kind, name, content) in entries {
        let mut header = tar::Header::new_gnu();
        let (target, content) =
            if kind.is_file() { (&[][..], content) } else { (content, &[][..]) };
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target);
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_cksum();
        tar.append(&header, content).unwrap();
    }
    tar.into_inner().unwrap()
}
