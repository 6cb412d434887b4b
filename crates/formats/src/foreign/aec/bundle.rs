//! A dataset's archive: a gzipped tar of `manifest.json` and then the tasks' files.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;
use flate2::read::GzDecoder;
use ring::digest;
use serde::Deserialize;
use tar::{Archive, EntryType};
use tempfile::TempDir;
use trialrun_core::{Blobs, Context, Error, Result};

use crate::Loaded;
use crate::folder::Folder;
use crate::task::{self, is_task_name};

const MANIFEST: &str = "manifest.json";
const MAX_MANIFEST_BYTES: u64 = 64 << 20;
/// Unpacked, with the headers, so it bounds the number of files too.
const MAX_BYTES: u64 = 1 << 30;
const DAMAGED: &str = "the archive is damaged";

#[derive(Deserialize)]
struct Manifest {
    schema_version: u32,
    dataset_id: String,
    description: Option<String>,
    tasks: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
    task_id: String,
    path: String,
    task_kind: Option<String>,
}

/// An archive that has passed the guards, unpacked in a temporary folder.
pub struct Bundle {
    /// `NAME@VERSION`.
    pub id: String,
    pub description: Option<String>,
    pub sha256: String,
    members: Vec<Member>,
    folder: TempDir,
}

impl Bundle {
    /// Nothing if the file is of another kind.
    pub fn unpack(path: &Path) -> Option<Result<Self>> {
        let open = || File::open(path).map(|it| Archive::new(GzDecoder::new(it).take(MAX_BYTES)));
        let mut first = open().ok()?;
        (*first.entries().ok()?.next()?.ok()?.path_bytes() == *MANIFEST.as_bytes()).then_some(())?;
        let read = open().context(DAMAGED).and_then(|archive| Self::read(archive, path));
        Some(read.map_err(|error| error.at(path.display(), None)))
    }

    fn read(mut archive: Archive<io::Take<impl Read>>, path: &Path) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let unpacked = unpack(&mut archive, folder.path());
        let mut rest = archive.into_inner();
        // Only the end of the stream has its checksum.
        let ended = unpacked
            .and_then(|it| io::copy(&mut rest, &mut io::sink()).context(DAMAGED).map(|_| it));
        if rest.limit() == 0 {
            return Err(too_large());
        }
        let (manifest, sha256) = (ended?, sha256(path).context("cannot read it")?);
        Ok(Self {
            id: format!("{}@{}", manifest.dataset_id, super::version(&sha256)),
            description: manifest.description.filter(|it| !it.trim().is_empty()),
            sha256,
            members: manifest.tasks,
            folder,
        })
    }

    /// Each is named by its id. Places are those within the archive.
    pub fn tasks(&self, blobs: &dyn Blobs) -> Result<Loaded, Vec<Error>> {
        let root = format!("{}/", self.folder.path().display());
        let within = |it: Error| Error { place: it.place.map(|at| at.replace(&root, "")), ..it };
        let mut all = Loaded::default();
        for member in &self.members {
            let folder = Folder::on_disk(&self.folder.path().join(&member.path));
            let (mut task, warnings) = (folder.map_err(|error| vec![error]))
                .and_then(|folder| task::load(&folder, blobs))
                .map_err(|errors| Vec::from_iter(errors.into_iter().map(within)))?;
            task.name = super::dotted(&member.task_id);
            all.tasks.push(task);
            all.warnings.extend(warnings.into_iter().map(within));
        }
        Ok(all)
    }
}

fn too_large() -> Error {
    Error::new("unpacked, it is over the limit of 1 GiB")
        .hint("unpack it, and use `dataset create`")
}

fn refusal(name: impl std::fmt::Display, why: &str) -> Error {
    Error::new(format!("`{name:.200}` {why}")).hint("export the dataset again")
}

fn unpack(archive: &mut Archive<impl Read>, root: &Path) -> Result<Manifest> {
    let mut entries = archive.entries().context(DAMAGED)?;
    let first = entries.next().ok_or_else(|| Error::new(DAMAGED))?.context(DAMAGED)?;
    if first.size() > MAX_MANIFEST_BYTES {
        return Err(refusal(MANIFEST, "is over the limit of 64 MiB"));
    }
    let manifest = manifest(io::BufReader::new(first))?;
    // For each task's folder, whether it has a file.
    let mut owners =
        BTreeMap::from_iter(manifest.tasks.iter().map(|it| (Path::new(&it.path), false)));
    for entry in entries {
        let mut entry = entry.context(DAMAGED)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if entry.header().entry_type() != EntryType::Regular {
            return Err(refusal(name, "is a link, or otherwise no plain file"));
        }
        if entry.size() > MAX_BYTES {
            return Err(too_large());
        }
        let path = inside(&name)?;
        let Some(owner) = path.ancestors().skip(1).find(|it| owners.contains_key(it)) else {
            let is_second = name == MANIFEST;
            return Err(refusal(
                name,
                if is_second { "is there twice" } else { "belongs to no task" },
            ));
        };
        owners.get_mut(owner).into_iter().for_each(|it| *it = true);
        let mode = if entry.header().mode().context(DAMAGED)? & 0o100 == 0 { 0o644 } else { 0o755 };
        let target = root.join(&path);
        let made = fs::create_dir_all(target.parent().unwrap_or(root)).and_then(|()| {
            OpenOptions::new().write(true).create_new(true).mode(mode).open(&target)
        });
        match made {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(refusal(name, "is there twice"));
            }
            made => io::copy(&mut entry, &mut made.context(format_args!("cannot unpack {name}"))?),
        }
        .context(DAMAGED)?;
    }
    if let Some((empty, _)) = owners.iter().find(|it| !it.1) {
        return Err(refusal(empty.display(), "is a task with no files"));
    }
    Ok(manifest)
}

fn manifest(text: impl Read) -> Result<Manifest> {
    let manifest: Manifest = serde_json::from_reader(text).context("its manifest.json is wrong")?;
    if manifest.schema_version != 2 || manifest.tasks.is_empty() {
        return Err(refusal(MANIFEST, "must have `schema_version` 2, and some tasks"));
    }
    let mut seen = std::collections::HashSet::new();
    for Member { task_id, path, task_kind } in &manifest.tasks {
        let name = super::dotted(task_id);
        if let Some(kind) = task_kind.as_ref().filter(|it| *it != "artifact") {
            return Err(Error::new(format!(
                "`{task_id}` is a {kind}, whose code is not in the archive"
            ))
            .hint("export a dataset of artifact tasks alone"));
        }
        if !is_task_name(&name) {
            return Err(refusal(task_id, "cannot name a task"));
        }
        if !seen.insert((true, name.into())) || !seen.insert((false, inside(path)?)) {
            return Err(refusal(task_id, "is there twice"));
        }
    }
    Ok(manifest)
}

fn inside(name: &str) -> Result<PathBuf> {
    match name.split('/').any(|it| ["", ".", ".."].contains(&it)) {
        true => Err(refusal(name, "is not a plain path within the archive")),
        false => Ok(name.into()),
    }
}

fn sha256(path: &Path) -> io::Result<String> {
    let digest = digest::digest(&digest::SHA256, &fs::read(path)?);
    Ok(HEXLOWER.encode(digest.as_ref()))
}
