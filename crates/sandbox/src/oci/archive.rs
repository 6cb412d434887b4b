//! An image in one tar file, as `docker save` and OCI tools write it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::json;
use trialrun_core::{Error, Result};

use super::{Descriptor, Manifest, Parts, Source, Summed, document, several_images};
use crate::tree;

const INDEX: &str = "index.json";
const DOCKERS_INDEX: &str = "manifest.json";

pub struct Archive {
    file: File,
    /// Where each file starts, and its size.
    files: HashMap<PathBuf, (u64, u64)>,
    links: HashMap<PathBuf, PathBuf>,
    /// Docker's older form names files by path. This has the paths by the digests given them.
    paths: HashMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    layers: Vec<String>,
}

/// Whether a tar archive is of an image, not of a root filesystem, by the first name in it.
pub fn is_image(tar: impl Read) -> io::Result<bool> {
    for entry in tar::Archive::new(tar).entries()? {
        let path = Path::new("/").join(entry?.path()?);
        let Some(name) = path.iter().nth(1).map(|it| it.to_string_lossy()) else { continue };
        let is_digest = name.bytes().take_while(u8::is_ascii_hexdigit).count() == 64;
        return Ok(is_digest
            || ["blobs", "oci-layout", "repositories", INDEX, DOCKERS_INDEX].contains(&&*name));
    }
    Ok(false)
}

impl Archive {
    /// `file` is not compressed.
    pub fn open(mut file: File) -> io::Result<Self> {
        let (mut files, mut links) = (HashMap::new(), HashMap::new());
        file.rewind()?;
        for entry in tar::Archive::new(&file).entries_with_seek()? {
            let entry = entry?;
            let path = Path::new("/").join(entry.path()?);
            links.extend(entry.link_name()?.map(|target| (path.clone(), target.into_owned())));
            files.insert(path, (entry.raw_file_position(), entry.size()));
        }
        Ok(Self { file, files, links, paths: HashMap::new() })
    }

    pub fn top(&mut self) -> Result<Manifest> {
        // Docker's own list names only the platform whose layers were saved.
        let Ok(listed) = self.read(DOCKERS_INDEX) else { return document(self.read(INDEX)?) };
        let [saved] = <[Saved; 1]>::try_from(document::<Vec<Saved>>(listed)?)
            .map_err(|_| several_images())?;
        let mut sum = Summed::new(io::sink());
        io::copy(&mut self.read(&saved.config)?, &mut sum).map_err(Error::new)?;
        self.paths.insert(sum.digest(), saved.config);
        self.paths.extend(saved.layers.iter().map(|path| (path.clone(), path.clone())));
        let layers =
            saved.layers.into_iter().map(|digest| Descriptor { digest, ..Descriptor::default() });
        Ok(Manifest { config: sum.describe(""), layers: layers.collect(), manifests: Vec::new() })
    }

    fn read(&self, name: &str) -> Result<Box<dyn Read + '_>> {
        let path = tree::resolve(name.as_ref(), &mut |step| self.links.get(step).cloned());
        let (start, size) =
            self.files.get(&path).ok_or_else(|| Error::new(format!("it lacks {name:.100}")))?;
        (&self.file).seek(SeekFrom::Start(*start)).map_err(Error::new)?;
        Ok(Box::new((&self.file).take(*size)))
    }
}

impl Source for Archive {
    fn manifest(&self, digest: &str) -> Result<Box<dyn Read + '_>> {
        self.blob(digest)
    }

    fn blob(&self, digest: &str) -> Result<Box<dyn Read + '_>> {
        self.read(self.paths.get(digest).unwrap_or(&blob_path(digest)))
    }
}

fn blob_path(digest: &str) -> String {
    format!("blobs/{}", digest.replace(':', "/"))
}

/// Writes an OCI archive that `docker load` reads too. The same parts give the same bytes.
pub fn write(name: &str, parts: &Parts, out: impl Write) -> io::Result<()> {
    let [layers @ .., (config, _), (manifest, _)] = &parts[..] else { return Ok(()) };
    let mut builder = tar::Builder::new(out);
    let mut add = |path: &str, size: u64, content: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(size);
        builder.append_data(&mut header, path, content)
    };
    let layers: Vec<_> = layers.iter().map(|(layer, _)| blob_path(&layer.digest)).collect();
    for (path, document) in [
        ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
        (INDEX, json!({"schemaVersion": 2, "manifests": [manifest]})),
        (
            DOCKERS_INDEX,
            json!([{"Config": blob_path(&config.digest), "RepoTags": Vec::from_iter(Some(name).filter(|it| !it.contains('@'))), "Layers": layers}]),
        ),
    ] {
        let text = document.to_string();
        add(path, text.len() as u64, &mut text.as_bytes())?;
    }
    for (part, file) in parts {
        let mut file = file;
        file.rewind()?;
        add(&blob_path(&part.digest), part.size, &mut file)?;
    }
    builder.finish()
}
