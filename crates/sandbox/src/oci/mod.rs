//! Images as other tools keep them: in registries, OCI archives and `docker save` archives.

pub mod archive;
mod credentials;
pub mod defaults;
pub mod headers;
pub mod package;
pub mod reference;
pub mod registry;

use std::io::{self, BufRead, BufReader, Read, Write};

use data_encoding::HEXLOWER;
use ring::digest::{Context as Sha, SHA256};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use trialrun_core::{Context, Error, Result};

pub use self::defaults::Defaults;

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
pub const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
const MAX_DOCUMENT_BYTES: u64 = 8 << 20;
const MAX_INDEX_DEPTH: usize = 4;

/// Where an image's parts can be read.
pub trait Source {
    fn manifest(&self, digest: &str) -> Result<Box<dyn Read + '_>>;
    fn blob(&self, digest: &str) -> Result<Box<dyn Read + '_>>;
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
    #[serde(skip_serializing)]
    pub platform: Option<Platform>,
    #[serde(skip_serializing)]
    pub annotations: std::collections::BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Platform {
    os: String,
    architecture: String,
}

impl Platform {
    pub fn here() -> Self {
        Self { os: "linux".into(), architecture: ARCHITECTURE.into() }
    }

    fn name(&self) -> String {
        format!("{}/{}", self.os, self.architecture)
    }
}

/// An index, which has `manifests`, or one image's manifest.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub manifests: Vec<Descriptor>,
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Config {
    #[serde(flatten)]
    pub platform: Platform,
    pub config: Option<Defaults>,
    pub rootfs: RootFs,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RootFs {
    #[serde(rename = "type")]
    pub kind: String,
    /// The digests of the layers before compression.
    pub diff_ids: Vec<String>,
}

impl Manifest {
    /// Follows indexes to the image for this machine, and gives its settings and layers.
    pub fn resolve(mut self, source: &dyn Source) -> Result<(Config, Vec<Descriptor>)> {
        let here = Platform::here().name();
        for _ in 0..MAX_INDEX_DEPTH {
            if self.manifests.is_empty() {
                break;
            }
            let fits = |it: &&Descriptor| it.platform.as_ref().is_none_or(|it| it.name() == here);
            let chosen = match self.manifests.iter().filter(fits).collect::<Vec<_>>()[..] {
                [] => {
                    let offered: Vec<_> = self
                        .manifests
                        .iter()
                        .flat_map(|it| &it.platform)
                        .map(Platform::name)
                        .collect();
                    return Err(Error::new(format!(
                        "it is for {}, and this machine is {here}",
                        offered.join(", ")
                    )));
                }
                [first, ref others @ ..]
                    if first.platform.is_none()
                        && others.iter().any(|it| it.digest != first.digest) =>
                {
                    return Err(several_images());
                }
                [first, ..] => first,
            };
            self = document(Verified::new(source.manifest(&chosen.digest)?, &chosen.digest))?;
        }
        let digest = &self.config.digest;
        if digest.is_empty() {
            return Err(Error::new("its manifest is in a format older than Docker's schema 2"));
        }
        let config: Config = document(Verified::new(source.blob(digest)?, digest))?;
        if config.platform.name() != here {
            return Err(Error::new(format!(
                "it is for {}, and this machine is {here}",
                config.platform.name()
            )));
        }
        if config.rootfs.diff_ids.len() != self.layers.len() || self.layers.is_empty() {
            return Err(Error::new("it has no layers, or not those that its settings list"));
        }
        Ok((config, self.layers))
    }
}

fn several_images() -> Error {
    Error::new("it holds several images").hint("save one image to each archive")
}

pub fn document<T: DeserializeOwned>(stream: impl Read) -> Result<T> {
    let mut bytes = Vec::new();
    stream.take(MAX_DOCUMENT_BYTES + 1).read_to_end(&mut bytes).map_err(Error::new)?;
    if bytes.len() as u64 > MAX_DOCUMENT_BYTES {
        return Err(Error::new("its description is over the limit of 8 MiB"));
    }
    serde_json::from_slice(&bytes).context("its description cannot be read")
}

/// The same bytes, if they are not compressed with gzip or zstd.
pub fn decompressed<'a>(stream: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut stream = BufReader::with_capacity(1 << 17, stream);
    let plain: Box<dyn Read> = match stream.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(stream)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(stream)?),
        _ => Box::new(stream),
    };
    Ok(Box::new(headers::Bounded::new(plain)))
}

/// Fails at its end unless the bytes have the digest.
pub struct Verified<R> {
    stream: R,
    sum: Summed<io::Sink>,
    expected: String,
}

impl<R> Verified<R> {
    pub fn new(stream: R, expected: &str) -> Self {
        Self { stream, sum: Summed::new(io::sink()), expected: expected.to_owned() }
    }
}

impl<R: Read> Read for Verified<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.sum.write_all(&buffer[..count])?;
        if count == 0 && !buffer.is_empty() && self.sum.digest() != self.expected {
            return Err(io::Error::other(format!("what arrived is not {:.19}", self.expected)));
        }
        Ok(count)
    }
}

/// Passes bytes on, counting and hashing them.
pub struct Summed<W> {
    pub out: W,
    sha: Sha,
    size: u64,
}

impl<W> Summed<W> {
    pub fn new(out: W) -> Self {
        Self { out, sha: Sha::new(&SHA256), size: 0 }
    }

    pub fn digest(&self) -> String {
        let sum = self.sha.clone().finish();
        format!("sha256:{}", HEXLOWER.encode(sum.as_ref()))
    }

    pub fn describe(&self, media_type: &str) -> Descriptor {
        Descriptor {
            media_type: media_type.into(),
            digest: self.digest(),
            size: self.size,
            ..Descriptor::default()
        }
    }
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.out.write(bytes)?;
        self.sha.update(&bytes[..count]);
        self.size += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// An image ready to be sent: its layers and settings, and last its manifest.
pub type Parts = Vec<(Descriptor, std::fs::File)>;
