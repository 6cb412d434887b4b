//! The cache of images: layers, and the small records that name them.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use trialrun_core::{Context, Digest, Error, Result};

use super::inside::layer_folder;
use super::wire::{Job, Packing};
use super::{Native, host};
use crate::alias::canonical;
use crate::{HOST_IMAGE, Image, Site};

/// The record of a folder that lies among the layers but is none.
const CACHE_MOUNT: &str = "cache mount";

/// Hears of slow work as it begins, and says whether to go on.
pub type Watcher<'a> = &'a dyn Fn(Option<&str>) -> bool;

impl Native {
    pub(super) fn christen(&self, name: &str, image: Image) -> Result<Image> {
        let image = self.register(image)?;
        self.remember("names", Digest::of(name.as_bytes()), &(name, &image)).map(|()| image)
    }

    /// Lets it be found by its digest.
    pub(super) fn register(&self, image: Image) -> Result<Image> {
        self.remember("images", image.digest(), &image).map(|()| image)
    }

    /// The images that were imported or pulled, by name.
    pub fn names(&self) -> Result<Vec<(String, Image)>> {
        let mut names: Vec<(String, Image)> =
            self.all("names")?.into_iter().map(|it| it.1).collect();
        names.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(names)
    }

    /// Forgets the name. Its layers go, with all that was built on them, unless other names need them.
    pub fn remove(&self, name: &str) -> Result<()> {
        let removed = self.named(name)?.layers;
        let _ = fs::remove_file(self.record("names", Digest::of(canonical(name).as_bytes())));
        let named = self.names()?;
        let (mut doomed, mut kept) = (HashSet::new(), HashSet::new());
        for kind in ["images", "steps"] {
            for (key, Image { layers, .. }) in self.all(kind)? {
                let stays = !layers.starts_with(&removed)
                    || named.iter().any(|(_, it)| layers.starts_with(&it.layers));
                if !stays {
                    fs::remove_file(self.record(kind, key)).context("cannot remove an image")?;
                }
                if stays { &mut kept } else { &mut doomed }.extend(layers);
            }
        }
        let layers = doomed.difference(&kept).copied().filter(|layer| self.has_layer(*layer));
        self.zygote.fork(&Job::Remove(layers.map(layer_folder).collect()), &[])?.hear()
    }

    pub(super) fn note_cache_mount(&self, key: Digest) -> Result<()> {
        self.remember("steps", key, &CACHE_MOUNT)
    }

    /// Empties the folders that `RUN --mount=type=cache` keeps. Gives how many there were.
    pub fn prune(&self) -> Result<usize> {
        let mut mounts = self.all::<String>("steps")?;
        mounts.retain(|(key, kind)| kind == CACHE_MOUNT && self.has_layer(*key));
        let folders = mounts.iter().map(|it| layer_folder(it.0)).collect();
        self.zygote.fork(&Job::Remove(folders), &[])?.hear().map(|()| mounts.len())
    }

    /// The image of that name, pulled if it is not here and that is allowed.
    pub(super) fn base(&self, name: &str, site: &dyn Site) -> Result<Image> {
        if let Some(engine) = self.containers.as_ref().filter(|_| name != HOST_IMAGE) {
            return self.register(engine.base(name, self.pulls, site)?);
        }
        self.named(name).or_else(|missing| {
            if !self.pulls || name == HOST_IMAGE {
                return Err(missing);
            }
            let watcher = |layer: Option<&str>| {
                layer.inspect(|layer| site.announce(&format!("pulling {name}: {layer}")));
                site.go_on()
            };
            self.pull(name, &watcher).map_err(|error| {
                let hints: Vec<_> =
                    error.hint.iter().chain(&missing.hint).map(String::as_str).collect();
                Error { hint: Some(hints.join("; or ")), ..error }
            })
        })
    }

    pub(super) fn named(&self, name: &str) -> Result<Image> {
        if name == HOST_IMAGE {
            let fingerprint = host::fingerprint();
            return self.cached(fingerprint, &|_| true, || {
                let skeleton = host::skeleton(fingerprint).context("cannot make the host image")?;
                Ok(bare(vec![self.add_layer(&mut &skeleton[..], Packing::Root)?], true))
            });
        }
        let found: Option<(String, Image)> =
            self.recall("names", Digest::of(canonical(name).as_bytes()))?;
        found.map(|(_, image)| image).ok_or_else(|| {
            Error::new(format!("there is no image `{name}` on this machine")).hint(format!(
                "import it with `trialrun image import FILE.tar {name}`, or use another in \
                 its place with `--image-alias {name}=host`"
            ))
        })
    }

    /// What `make` gave for this key before, on this machine. One caller makes it; others wait.
    pub(super) fn cached(
        &self,
        key: Digest,
        watcher: Watcher,
        make: impl FnOnce() -> Result<Image>,
    ) -> Result<Image> {
        let recall = || -> Result<_> {
            let image = self.recall::<Image>("steps", key)?;
            Ok(image.filter(|image| image.layers.iter().all(|layer| self.has_layer(*layer))))
        };
        self.once(key, watcher, recall, || self.register(make()?))
    }

    /// The same for a layer that other tools know by `id`.
    pub(super) fn cached_layer(
        &self,
        id: &str,
        watcher: Watcher,
        make: impl FnOnce() -> Result<Digest>,
    ) -> Result<Digest> {
        let key = Digest::of(id.as_bytes());
        self.once(
            key,
            watcher,
            || Ok(self.recall("steps", key)?.filter(|layer| self.has_layer(*layer))),
            make,
        )
    }

    fn once<T: Serialize>(
        &self,
        key: Digest,
        watcher: Watcher,
        recall: impl Fn() -> Result<Option<T>>,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if let Some(known) = recall()? {
            return Ok(known);
        }
        let _lock = self.lock(key, watcher)?;
        let made = recall()?.map_or_else(make, Ok);
        let made = made.and_then(|made| self.remember("steps", key, &made).map(|()| made));
        let _ = fs::remove_file(self.record("steps", key).with_extension("lock"));
        made
    }

    /// Keeps other builds on this machine from `key` until the file is dropped.
    pub(super) fn lock(&self, key: Digest, watcher: Watcher) -> Result<File> {
        let lock_path = self.record("steps", key).with_extension("lock");
        let lock = File::create(&lock_path).context("cannot lock the image cache")?;
        for tries in 0u64.. {
            match lock.try_lock() {
                Err(TryLockError::WouldBlock)
                    if watcher((tries == 200).then_some("waiting for another build of it")) =>
                {
                    std::thread::sleep(Duration::from_millis(10));
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::new(
                        "it was stopped, or ran out of time, while another build held the same step",
                    ));
                }
                locked => {
                    locked.context("cannot lock the image cache")?;
                    break;
                }
            }
        }
        Ok(lock)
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
                self.add_layer(&mut open()?, Packing::Plain)?;
            }
            known.insert(layer);
        }
        Ok(())
    }

    pub(super) fn has_layer(&self, layer: Digest) -> bool {
        self.zygote.has(&layer_folder(layer))
    }

    pub(super) fn add_layer(&self, tar: &mut dyn Read, packing: Packing) -> Result<Digest> {
        // With the stream cut short, the other side gives up instead of keeping half a layer.
        let helper = self.zygote.fork(&Job::AddLayer(packing), &[])?;
        helper.channel.send_whole(tar).map_err(Error::new)?;
        helper.hear()
    }

    pub(super) fn record(&self, kind: &str, key: Digest) -> std::path::PathBuf {
        self.folder.join(kind).join(key.to_string())
    }

    pub(super) fn recall<T: DeserializeOwned>(&self, kind: &str, key: Digest) -> Result<Option<T>> {
        match fs::read(self.record(kind, key)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            // A record that a power cut left empty is as good as none.
            read => Ok(serde_json::from_slice(&read.context("cannot read the image cache")?).ok()),
        }
    }

    pub(super) fn all<T: DeserializeOwned>(&self, kind: &str) -> Result<Vec<(Digest, T)>> {
        let entries =
            fs::read_dir(self.folder.join(kind)).context("cannot read the image cache")?;
        let keys = entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        keys.filter_map(|key| self.recall(kind, key).map(|it| Some((key, it?))).transpose())
            .collect()
    }

    pub(super) fn remember(&self, kind: &str, key: Digest, value: &impl Serialize) -> Result<()> {
        let write = || -> io::Result<_> {
            let mut file = tempfile::NamedTempFile::new_in(self.folder.join(kind))?;
            io::Write::write_all(&mut file, &serde_json::to_vec(value)?)?;
            Ok(file.persist(self.record(kind, key))?)
        };
        write().map(drop).context("cannot write to the image cache")
    }
}

pub fn bare(layers: Vec<Digest>, on_host: bool) -> Image {
    Image { on_host, ..Image::bare(layers) }
}
