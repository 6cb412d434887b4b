//! The cache of images: layers, and the small records that name them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use trialrun_core::{Context, Digest, Error, Result};

use super::inside::layer_folder;
use super::wire::Job;
use super::{Native, host};
use crate::alias::canonical;
use crate::{HOST_IMAGE, Image};

/// What Docker gives an image that sets none.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

impl Native {
    /// Imports a root filesystem from a tar file, which may be compressed with gzip or zstd.
    pub fn import(&self, tar: &Path, name: &str) -> Result<Image> {
        let name = canonical(name);
        if name == HOST_IMAGE || name == "*" || name.starts_with(':') || name.contains([' ', '=']) {
            return Err(Error::new(format!("an image cannot be named `{name}`"))
                .hint("give it a name such as debian:bookworm"));
        }
        let layer = decompressed(tar)
            .map_err(Error::new)
            .and_then(|mut stream| self.add_layer(&mut stream, true))
            .map_err(|error| error.during(format_args!("cannot import {}", tar.display())))
            .map_err(|error| error.hint("`docker export` and `mmdebstrap` make such a tar file"))?;
        let image = bare(layer, false);
        self.remember("images", image.digest(), &image)?;
        self.remember("names", Digest::of(name.as_bytes()), &(&name, &image))?;
        Ok(image)
    }

    /// Writes an imported image's root filesystem as a tar archive.
    pub fn export_image(&self, name: &str, out: &mut dyn io::Write) -> Result<()> {
        let image = self.named(name)?;
        if image.on_host {
            return Err(Error::new(
                "the `host` image is this machine's own, and cannot be exported",
            ));
        }
        self.zygote.fork(&Job::PackLayer(image.layers[0]), &[])?.download(out)
    }

    /// The imported images, by name.
    pub fn names(&self) -> Result<Vec<(String, Image)>> {
        let mut names: Vec<(String, Image)> =
            self.all("names")?.into_iter().map(|it| it.1).collect();
        names.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(names)
    }

    /// Forgets the name. Unless another has the same files, they go, with all that was built on them.
    pub fn remove(&self, name: &str) -> Result<()> {
        let base = self.named(name)?.layers[0];
        let _ = fs::remove_file(self.record("names", Digest::of(canonical(name).as_bytes())));
        if self.names()?.iter().any(|(_, image)| image.layers[0] == base) {
            return Ok(());
        }
        let (mut doomed, mut kept) = (HashSet::from([base]), HashSet::new());
        for kind in ["images", "steps"] {
            for (key, image) in self.all::<Image>(kind)? {
                if image.layers[0] == base {
                    fs::remove_file(self.record(kind, key)).context("cannot remove an image")?;
                }
                if image.layers[0] == base { &mut doomed } else { &mut kept }.extend(image.layers);
            }
        }
        let layers = doomed.difference(&kept).copied().filter(|layer| self.has_layer(*layer));
        self.zygote.fork(&Job::Remove(layers.map(layer_folder).collect()), &[])?.hear()
    }

    pub(super) fn named(&self, name: &str) -> Result<Image> {
        if name == HOST_IMAGE {
            let fingerprint = host::fingerprint();
            return self.cached(fingerprint, || {
                let skeleton = host::skeleton(fingerprint).context("cannot make the host image")?;
                Ok(bare(self.add_layer(&mut &skeleton[..], true)?, true))
            });
        }
        let found: Option<(String, Image)> =
            self.recall("names", Digest::of(canonical(name).as_bytes()))?;
        found.map(|(_, image)| image).ok_or_else(|| {
            Error::new(format!("there is no image `{name}` on this machine")).hint(format!(
                "import one with `trialrun image import ROOTFS.tar {name}`, or use another in \
                 its place with `--image-alias {name}=host`"
            ))
        })
    }

    /// What `make` gave for this key before, on this machine. One caller makes it; others wait.
    pub(super) fn cached(
        &self,
        key: Digest,
        make: impl FnOnce() -> Result<Image>,
    ) -> Result<Image> {
        let recall = || -> Result<_> {
            let image = self.recall::<Image>("steps", key)?;
            Ok(image.filter(|image| image.layers.iter().all(|layer| self.has_layer(*layer))))
        };
        if let Some(image) = recall()? {
            return Ok(image);
        }
        let lock_path = self.record("steps", key).with_extension("lock");
        let lock = File::create(&lock_path).and_then(|lock| lock.lock().map(|()| lock));
        let _lock = lock.context("cannot lock the image cache")?;
        let made = recall()?.map_or_else(make, Ok).and_then(|image| {
            self.remember("images", image.digest(), &image)?;
            self.remember("steps", key, &image).map(|()| image)
        });
        let _ = fs::remove_file(lock_path);
        made
    }

    /// Makes sure that the tar archive with this digest is unpacked.
    pub(super) fn ensure_layer(
        &self,
        layer: Digest,
        open: impl FnOnce() -> Result<Box<dyn Read>>,
    ) -> Result<()> {
        let mut known = self.known_layers.lock().expect("nothing panics under this lock");
        if !known.contains(&layer) {
            if !self.has_layer(layer) {
                self.add_layer(&mut open()?, false)?;
            }
            known.insert(layer);
        }
        Ok(())
    }

    fn has_layer(&self, layer: Digest) -> bool {
        self.folder.join(layer_folder(layer)).is_dir()
    }

    fn add_layer(&self, tar: &mut dyn Read, is_root: bool) -> Result<Digest> {
        // With the stream cut short, the other side gives up instead of keeping half a layer.
        let helper = self.zygote.fork(&Job::AddLayer { is_root }, &[])?;
        helper.channel.send_whole(tar).map_err(Error::new)?;
        helper.hear()
    }

    fn record(&self, kind: &str, key: Digest) -> std::path::PathBuf {
        self.folder.join(kind).join(key.to_string())
    }

    pub(super) fn recall<T: DeserializeOwned>(&self, kind: &str, key: Digest) -> Result<Option<T>> {
        match fs::read(self.record(kind, key)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            // A record that a power cut left empty is as good as none.
            read => Ok(serde_json::from_slice(&read.context("cannot read the image cache")?).ok()),
        }
    }

    fn all<T: DeserializeOwned>(&self, kind: &str) -> Result<Vec<(Digest, T)>> {
        let entries =
            fs::read_dir(self.folder.join(kind)).context("cannot read the image cache")?;
        let keys = entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        keys.filter_map(|key| self.recall(kind, key).map(|it| Some((key, it?))).transpose())
            .collect()
    }

    fn remember(&self, kind: &str, key: Digest, value: &impl Serialize) -> Result<()> {
        let write = || -> io::Result<_> {
            let mut file = tempfile::NamedTempFile::new_in(self.folder.join(kind))?;
            io::Write::write_all(&mut file, &serde_json::to_vec(value)?)?;
            Ok(file.persist(self.record(kind, key))?)
        };
        write().map(drop).context("cannot write to the image cache")
    }
}

fn bare(layer: Digest, on_host: bool) -> Image {
    let env = [("PATH".to_owned(), DEFAULT_PATH.to_owned())].into();
    Image { layers: vec![layer], on_host, env, workdir: "/".into(), user: None }
}

fn decompressed(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::with_capacity(1 << 17, File::open(path)?);
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(file)?),
        start if start.get(257..262) == Some(b"ustar") => Box::new(file),
        _ => {
            return Err(io::Error::other(
                "it is not a tar file, plain or compressed with gzip or zstd",
            ));
        }
    })
}
