//! Stands in for the native provider where there is no Linux, so that other crates need no `cfg`.

use std::io::{Read, Write};
use std::path::Path;

use trialrun_core::{Blobs, Digest, Env, Error, Recipe, Result};

use crate::{Image, Options, Provider, Sandbox, Site, Spec};

/// There can be none.
pub enum Native {}

pub fn serve_if_asked() {}

impl Native {
    pub fn new(_: &Options) -> Result<Self> {
        Err(Error::new("images, and the `native`, `docker` and `podman` providers, need Linux")
            .hint("use `--sandbox seatbelt` with the `host` image, or run trialrun in a Linux VM"))
    }

    pub fn in_containers(_: &str, options: &Options) -> Result<Self> {
        Self::new(options)
    }

    pub fn import(&self, _: &Path, _: &str) -> Result<Image> {
        match *self {}
    }

    pub fn name(&self, _: Image, _: &str) -> Result<Image> {
        match *self {}
    }

    pub fn pull(&self, _: &str, _: &dyn Fn(Option<&str>) -> bool) -> Result<Image> {
        match *self {}
    }

    pub fn export_image(&self, _: &str, _: &mut dyn Write) -> Result<()> {
        match *self {}
    }

    pub fn push(&self, _: &str, _: &str) -> Result<()> {
        match *self {}
    }

    pub fn pack_layer(&self, _: Digest, _: &mut dyn Write) -> Result<()> {
        match *self {}
    }

    pub fn receive_layer(
        &self,
        _: Digest,
        _: &dyn Fn(Option<&str>) -> bool,
        _: &dyn Fn() -> Result<Box<dyn Read>>,
    ) -> Result<()> {
        match *self {}
    }

    pub fn names(&self) -> Result<Vec<(String, Image)>> {
        match *self {}
    }

    pub fn prune(&self) -> Result<usize> {
        match *self {}
    }

    pub fn remove(&self, _: &str) -> Result<()> {
        match *self {}
    }
}

impl Provider for Native {
    fn build(&self, _: &Recipe, _: &dyn Site) -> Result<Image> {
        match *self {}
    }

    fn image(&self, _: Digest) -> Result<Option<Image>> {
        match *self {}
    }

    fn network_env(&self) -> Env {
        match *self {}
    }

    fn start(&self, _: &Spec, _: &dyn Blobs) -> Result<Box<dyn Sandbox>> {
        match *self {}
    }
}
