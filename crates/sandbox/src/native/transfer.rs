//! Images in and out of the cache.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use trialrun_core::{Context, Digest, Error, Result};

use super::Native;
use super::images::{Watcher, bare};
use super::wire::{Job, Packing};
use crate::alias::canonical;
use crate::oci::archive::{self, Archive};
use crate::oci::registry::Registry;
use crate::oci::{
    self, Config, Defaults, Descriptor, Manifest, Parts, Platform, RootFs, Source, Summed, Verified,
};
use crate::{HOST_IMAGE, Image};

/// How often a layer whose download broke off is fetched in all.
const LAYER_TRIES: usize = 3;

impl Native {
    /// Imports a root filesystem, a `docker save` archive or an OCI archive. The tar file may be
    /// compressed with gzip or zstd.
    pub fn import(&self, tar: &Path, name: &str) -> Result<Image> {
        let name = usable(name)?;
        let image = self.read_archive(tar).map_err(|error| {
            let hint = error.hint.clone().unwrap_or(
                "`docker save`, `docker export` and `mmdebstrap` make such tar files".into(),
            );
            error.during(format_args!("cannot import {}", tar.display())).hint(hint)
        })?;
        self.christen(&name, image)
    }

    /// Gives a built image a name, under which it can be used, exported and pushed.
    pub fn name(&self, image: Image, name: &str) -> Result<Image> {
        if image.engine_image.is_some() {
            return Err(Error::new("an image that lies on a container engine's cannot be named")
                .hint("build it with --sandbox native"));
        }
        self.christen(&usable(name)?, image)
    }

    fn read_archive(&self, path: &Path) -> Result<Image> {
        let open = || File::open(path).and_then(oci::decompressed).map_err(Error::new);
        let not_tar = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::FileTooLarge => Error::new(error),
            _ => Error::new("it is not a tar file, plain or compressed with gzip or zstd"),
        };
        if !archive::is_image(open()?).map_err(not_tar)? {
            return Ok(bare(vec![self.add_layer(&mut open()?, Packing::Root)?], false));
        }
        // Its parts come in any order, so a compressed one is unpacked first.
        let seekable = File::open(path).and_then(Archive::open);
        let mut archive = seekable.or_else(|_| {
            let mut plain = self.spool()?;
            io::copy(&mut open()?, &mut plain)
                .and_then(|_| Archive::open(plain))
                .map_err(Error::new)
        })?;
        let top = archive.top()?;
        self.fetch(top, &archive, 1, &|_| true)
    }

    pub fn pull(&self, name: &str, watcher: Watcher) -> Result<Image> {
        let name = usable(name)?;
        let pull = || {
            let registry = Registry::new(&name, self.docker_config.as_deref())?;
            self.fetch(registry.top()?, &registry, LAYER_TRIES, watcher)
        };
        self.christen(
            &name,
            pull().map_err(|error| error.during(format_args!("cannot pull {name}")))?,
        )
    }

    fn fetch(
        &self,
        top: Manifest,
        source: &dyn Source,
        tries: usize,
        watcher: Watcher,
    ) -> Result<Image> {
        let (config, parts) = top.resolve(source)?;
        let mut layers = Vec::new();
        for (number, (part, id)) in (1..).zip(parts.iter().zip(&config.rootfs.diff_ids)) {
            let layer = self.cached_layer(id, watcher, || {
                watcher(Some(&format!(
                    "layer {number} of {}, {:.1} MB",
                    parts.len(),
                    part.size as f64 / 1e6
                )));
                let unpack = |stream| {
                    let plain = oci::decompressed(Watched(stream, watcher)).map_err(Error::new)?;
                    self.add_layer(&mut Verified::new(plain, id), Packing::Oci)
                };
                let mut unpacked = unpack(source.blob(&part.digest)?);
                for _ in 1..tries {
                    if unpacked.is_err() && watcher(None) {
                        unpacked = unpack(source.blob(&part.digest)?);
                    }
                }
                unpacked.map_err(|error| error.during(format_args!("layer {number}")))
            })?;
            layers.retain(|it| *it != layer);
            layers.push(layer);
        }
        Ok(config.config.unwrap_or_default().image(layers))
    }

    /// Writes an OCI archive, which [`Native::import`] and `docker load` read.
    pub fn export_image(&self, name: &str, out: &mut dyn Write) -> Result<()> {
        archive::write(&canonical(name), &self.parts(name)?, out).context("cannot write the image")
    }

    pub fn push(&self, name: &str, destination: &str) -> Result<()> {
        let push =
            || Registry::new(destination, self.docker_config.as_deref())?.push(&self.parts(name)?);
        push().map_err(|error| error.during(format_args!("cannot push to {destination}")))
    }

    fn parts(&self, name: &str) -> Result<Parts> {
        let image = self.named(name)?;
        if image.on_host {
            return Err(Error::new(
                "the `host` image is this machine's own, and cannot be exported",
            ));
        }
        let (mut parts, mut diff_ids) = (Parts::new(), Vec::new());
        for layer in &image.layers {
            let (id, part) = self.compress(*layer)?;
            diff_ids.push(id);
            parts.push(part);
        }
        let layers: Vec<_> = parts.iter().map(|it| it.0.clone()).collect();
        let defaults = Defaults::of(image);
        let rootfs = RootFs { kind: "layers".into(), diff_ids };
        let config = self.spool_document(
            oci::CONFIG,
            &Config { platform: Platform::here(), config: Some(defaults), rootfs },
        )?;
        let manifest = json!({"schemaVersion": 2, "mediaType": oci::MANIFEST, "config": config.0, "layers": layers});
        parts.extend([config, self.spool_document(oci::MANIFEST, &manifest)?]);
        Ok(parts)
    }

    /// Also gives the digest of the layer before compression.
    fn compress(&self, layer: Digest) -> Result<(String, (Descriptor, File))> {
        let mut plain =
            Summed::new(GzEncoder::new(Summed::new(self.spool()?), Compression::fast()));
        self.zygote.fork(&Job::PackLayer(layer), &[])?.download::<()>(&mut plain)?;
        let id = plain.digest();
        let packed = plain.out.finish().context("cannot write a temporary file")?;
        Ok((id, (packed.describe(oci::LAYER), packed.out)))
    }

    fn spool_document(
        &self,
        media_type: &str,
        document: &impl serde::Serialize,
    ) -> Result<(Descriptor, File)> {
        let mut file = Summed::new(self.spool()?);
        serde_json::to_writer(&mut file, document).context("cannot write a temporary file")?;
        file.out.rewind().context("cannot write a temporary file")?;
        Ok((file.describe(media_type), file.out))
    }

    /// In the cache, because `/tmp` may be too small for a layer.
    pub(super) fn spool(&self) -> Result<File> {
        tempfile::tempfile_in(&self.folder).context("cannot make a temporary file")
    }
}

fn usable(name: &str) -> Result<String> {
    let name = canonical(name);
    if name == HOST_IMAGE || name == "*" || name.starts_with(':') || name.contains([' ', '=']) {
        return Err(Error::new(format!("an image cannot be named `{name}`"))
            .hint("give it a name such as debian:bookworm"));
    }
    Ok(name)
}

pub(super) struct Watched<'a, R>(pub R, pub Watcher<'a>);

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1(None) {
            self.0.read(buffer)
        } else {
            Err(io::Error::other("it was stopped, or ran out of time"))
        }
    }
}
