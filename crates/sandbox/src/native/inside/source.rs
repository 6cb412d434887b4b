//! The files that `COPY`, `ADD` and a bind mount read: those of an image, or of a build context.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::CWD;
use trialrun_core::{Digest, Hasher};

use super::super::step::Question;
use super::super::wire::{Channel, Layout};
use super::root::{mount_image, staged};
use super::zygote::answer;
use crate::sources::{find, pack};
use crate::tree::{self, Packer, Unpacking};

/// Answers questions until the harness hangs up. With no image, a stream brings the files.
pub fn serve(channel: &Channel, image: Option<Layout>, scratch: &str) -> io::Result<()> {
    let opened = open(channel, image, scratch);
    answer(channel, opened.as_ref().map(drop))?;
    let root = opened?;
    loop {
        match channel.receive()? {
            Question::Find(pattern) => answer(channel, find(&root, &pattern)),
            Question::Digest(packing) => {
                let mut hasher = Hasher::new();
                let packed = pack(&root, &packing, Packer::new(&mut hasher, u64::MAX, false));
                answer(channel, packed.map(|()| Digest::from(&hasher)))
            }
            Question::Pack(packing) => answer(
                channel,
                channel.send_stream(|out| pack(&root, &packing, Packer::new(out, u64::MAX, true))),
            ),
        }?;
    }
}

fn open(channel: &Channel, image: Option<Layout>, scratch: &str) -> io::Result<OwnedFd> {
    let upper = format!("{scratch}/upper");
    std::fs::create_dir_all(&upper)?;
    let files = tree::open_folder(CWD, upper)?;
    match image {
        Some(image) if image.layers.is_empty() => {}
        Some(image) => {
            mount_image(&image, scratch)?;
            return tree::open_folder(CWD, staged("/"));
        }
        None => {
            channel.receive_stream(|tar| tree::unpack(files.as_fd(), tar, &Unpacking::default()))?
        }
    }
    Ok(files)
}
