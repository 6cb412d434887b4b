//! What a sandbox is made of.

use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use trialrun_core::{Digest, Limits};

use crate::Image;

/// Where the service in this place among an environment's is reached.
pub fn service_address(place: usize) -> Ipv4Addr {
    Ipv4Addr::new(172, 31, 255, place as u8 + 1)
}

#[derive(Debug)]
pub struct Spec {
    pub image: Image,
    /// Made if the image lacks it, and then given to `owner`, or else to the image's user.
    pub workdir: String,
    pub owner: Option<String>,
    pub limits: Limits,
    pub folders: Vec<Folder>,
    /// A captured diff to start from.
    pub restore: Option<Digest>,
    /// Paths whose changes are left out of `restore`.
    pub undo: Vec<PathBuf>,
    pub address: Ipv4Addr,
    /// The agent is to run servers, so it may reach any port of a loopback that is not its alone.
    pub services: bool,
    /// The services that it knows by name.
    pub hosts: Vec<(String, Ipv4Addr)>,
    /// The judge will send a password or a key, so the agent's side may not capture packets.
    pub judge_has_secrets: bool,
}

impl Spec {
    pub fn on(image: Image) -> Self {
        let (workdir, limits) = (image.workdir.clone(), Limits::default());
        let address = service_address(0);
        let (owner, folders, restore, undo, services, hosts, judge_has_secrets) =
            Default::default();
        Self {
            image,
            workdir,
            owner,
            limits,
            folders,
            restore,
            undo,
            address,
            services,
            hosts,
            judge_has_secrets,
        }
    }
}

/// Files that are not part of the image, and are left out of the diff.
#[derive(Debug)]
pub struct Folder {
    pub at: String,
    pub content: Content,
}

#[derive(Debug)]
pub enum Content {
    /// A tar blob, unpacked for this sandbox alone and writable.
    Private(Digest),
    /// A tar blob, unpacked once and read-only.
    Shared(Digest),
    /// The folder of the same path in another image's top layer, read-only.
    Installed(Box<Image>),
    /// One file, by name.
    File(String, Vec<u8>),
    /// One of the machine's folders that the provider was opened with, read-only.
    Lent(PathBuf),
    /// What another sandbox has shared, or else this one's folder `home`. With `fills`, an empty
    /// one gets the files and the owner of the folder that it covers.
    Volume { shared: Option<OwnedFd>, home: String, read_only: bool, fills: bool },
}
