//! The harness's handle on the files that a build reads.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};

use trialrun_core::{Context, Digest, Result};

use super::Native;
use super::client::layout_of;
use super::helper::Helper;
use super::step::Question;
use super::wire::Job;
use crate::Image;
use crate::sources::{Item, Match, Packing};

pub struct Files(Helper);

impl Files {
    pub fn of_image(native: &Native, image: &Image) -> Result<Self> {
        let helper = native.zygote.fork(&Job::Read(Some(layout_of(native, image))), &[])?;
        helper.hear::<()>().map(|()| Self(helper))
    }

    pub fn of_archive(native: &Native, tar: &mut dyn Read) -> Result<Self> {
        let helper = native.zygote.fork(&Job::Read(None), &[])?;
        helper.check(helper.channel.send_whole(tar))?;
        helper.hear::<()>().map(|()| Self(helper))
    }

    fn ask(&self, question: &Question) -> Result<&Helper> {
        self.0.check(self.0.channel.send(question)).map(|()| &self.0)
    }

    pub fn find(&self, source: &str) -> Result<Vec<Match>> {
        self.ask(&Question::Find(source.into()))?.hear().map_err(|error| {
            error.hint(
                "a source is relative to the root of the stage that is named, or else to the \
                 build context less what .dockerignore names",
            )
        })
    }

    /// Covers the names, contents, owners and modes of what was found.
    pub fn digest(&self, found: &[Match]) -> Result<Digest> {
        let item = |it: &Match| Item {
            real: it.real.clone(),
            target: std::path::Path::new("/files")
                .join(super::stub::name(it.named.as_ref()))
                .into(),
            itself: true,
        };
        let packing = Packing { items: found.iter().map(item).collect(), ..Packing::default() };
        self.ask(&Question::Digest(packing))?.hear()
    }

    /// A temporary tar file.
    pub fn pack(&self, native: &Native, packing: Packing) -> Result<File> {
        spooled(native, |out| self.ask(&Question::Pack(packing))?.download(out))
    }
}

/// A temporary file with what `fill` writes, to be read from its start.
pub fn spooled(native: &Native, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<File> {
    let mut out = BufWriter::new(native.spool()?);
    fill(&mut out)?;
    let file = out.into_inner().map_err(io::Error::from);
    file.and_then(|mut it| it.rewind().map(|()| it)).context("cannot write a temporary file")
}
