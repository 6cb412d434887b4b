//! Layers on their way between machines. One travels as a tar archive, and is known by that
//! archive's digest where it arrives, so that what arrives can be checked.

use std::io::{Read, Write};

use trialrun_core::{Digest, Error, Result};

use super::Native;
use super::images::Watcher;
use super::wire::{Job, Packing};

impl Native {
    pub fn pack_layer(&self, layer: Digest, out: &mut dyn Write) -> Result<()> {
        self.zygote.fork(&Job::PackLayer(layer), &[])?.download(out)
    }

    /// `open` is called only if the layer is not here.
    pub fn receive_layer(
        &self,
        archive: Digest,
        watcher: Watcher,
        open: &dyn Fn() -> Result<Box<dyn Read>>,
    ) -> Result<()> {
        let unpack = || match self.add_layer(&mut open()?, Packing::Oci)? {
            layer if layer == archive => Ok(layer),
            _ => Err(Error::new(format!("layer {} is damaged", archive.short()))),
        };
        self.cached_layer(&format!("travelled:{archive}"), watcher, unpack).map(drop)
    }
}
