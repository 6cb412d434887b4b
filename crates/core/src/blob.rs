use std::io::{Read, Write};

use crate::{Context, Digest, Result};

/// Bytes kept by digest. A folder is kept as one tar archive.
pub trait Blobs: Sync {
    /// Keeps what `fill` writes, unless it fails.
    fn write(&self, fill: &mut dyn FnMut(&mut dyn Write) -> Result<()>) -> Result<Digest>;

    fn open(&self, digest: Digest) -> Result<Box<dyn Read + Send>>;

    fn put(&self, bytes: &[u8]) -> Result<Digest> {
        self.write(&mut |out| out.write_all(bytes).context("cannot store a blob"))
    }

    fn get(&self, digest: Digest) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(digest)?.read_to_end(&mut bytes).context("cannot read a blob")?;
        Ok(bytes)
    }
}
