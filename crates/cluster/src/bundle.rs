//! A record with the blobs that it names. Small ones are inline, so most cost one request.
//!
//! A bundle is a line of JSON and then those blobs. Every blob and bundle is compressed with zstd.

use std::collections::BTreeSet;
use std::io::{self, Cursor, Read, Seek, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::{SpooledTempFile, spooled_tempfile_in};
use trialrun_core::{Blobs, Context, Digest, Hasher, Result};
use trialrun_store::Store;

use crate::bucket::Bucket;

const MAX_INLINE_BYTES: usize = 64 << 10;
const MAX_ALL_INLINE_BYTES: usize = 4 << 20;
const MAX_BUNDLE_BYTES: u64 = 1 << 30;
const SPOOL_BYTES: usize = 4 << 20;
const COMPRESSION: i32 = 1;
const PACK: &str = "cannot pack a blob";

pub struct Bundle(Vec<u8>);

#[derive(Serialize, Deserialize)]
struct Header<T> {
    record: T,
    /// With their sizes.
    inline: Vec<(Digest, usize)>,
    apart: Vec<Digest>,
}

pub fn key(blob: Digest) -> String {
    format!("blobs/{blob}")
}

impl Bundle {
    /// Sends the large blobs ahead.
    pub fn pack(
        record: &impl Serialize,
        blobs: &BTreeSet<Digest>,
        store: &Store,
        bucket: &Bucket,
    ) -> Result<Self> {
        let (mut header, mut body) = (Header { record, inline: vec![], apart: vec![] }, Vec::new());
        for &blob in blobs {
            let (mut head, most) = (Vec::new(), MAX_INLINE_BYTES as u64 + 1);
            Blobs::open(store, blob)?.take(most).read_to_end(&mut head).context(PACK)?;
            if head.len() <= MAX_INLINE_BYTES && body.len() <= MAX_ALL_INLINE_BYTES {
                header.inline.push((blob, head.len()));
                body.extend(head);
                continue;
            }
            header.apart.push(blob);
            if !bucket.has(&key(blob))? {
                let copy = |out: &mut dyn Write| {
                    io::copy(&mut Blobs::open(store, blob)?, out).map(drop).context(PACK)
                };
                send_blob(bucket, store.folder(), copy)?;
            }
        }
        Ok(Self([serde_json::to_vec(&header).context(PACK)?, vec![b'\n'], body].concat()))
    }

    pub fn send_to(&self, key: &str, bucket: &Bucket) -> Result<()> {
        let mut packed = encoder(Vec::new())?;
        packed.write_all(&self.0).context(PACK)?;
        bucket.put(key, &mut Cursor::new(packed.finish().context(PACK)?))
    }

    /// Under its own digest.
    pub fn send(&self, bucket: &Bucket) -> Result<Digest> {
        let digest = Digest::of(&self.0);
        self.send_to(&key(digest), bucket).map(|()| digest)
    }

    pub fn fetch_from(key: &str, bucket: &Bucket) -> Result<Option<Self>> {
        let (Some(packed), mut bytes) = (bucket.get(key)?, Vec::new()) else { return Ok(None) };
        let read = zstd::Decoder::new(&packed[..])
            .and_then(|it| it.take(MAX_BUNDLE_BYTES).read_to_end(&mut bytes));
        read.map(|_| Some(Self(bytes))).map_err(|_| bucket.damaged(key))
    }

    pub fn fetch(digest: Digest, bucket: &Bucket) -> Result<Self> {
        let bundle = Self::fetch_from(&key(digest), bucket)?;
        bundle.filter(|it| Digest::of(&it.0) == digest).ok_or_else(|| bucket.damaged(&key(digest)))
    }

    /// Its record, fetching and unpacking it unless `store` has done so before.
    pub fn take<T: DeserializeOwned>(digest: Digest, store: &Store, bucket: &Bucket) -> Result<T> {
        if store.has_blob(digest)? {
            return Self(store.get(digest)?).record();
        }
        let bundle = Self::fetch(digest, bucket)?;
        bundle.unpack(store, bucket)?;
        store.put(&bundle.0).and_then(|_| bundle.record())
    }

    pub fn record<T: DeserializeOwned>(&self) -> Result<T> {
        self.open().map(|it| it.0.record)
    }

    /// Brings all its blobs into the store, and checks each against its digest.
    pub fn unpack(&self, store: &Store, bucket: &Bucket) -> Result<()> {
        let (header, mut body) = self.open::<serde::de::IgnoredAny>()?;
        for (blob, size) in header.inline {
            let content = body.split_off(..size).filter(|it| Digest::of(it) == blob);
            store.put(content.ok_or_else(|| bucket.damaged(&format!("blob {}", blob.short())))?)?;
        }
        for blob in header.apart {
            if !store.has_blob(blob)? {
                let mut content = fetch_blob(blob, bucket, store.folder())?;
                store.write(&mut |out| io::copy(&mut content, out).map(drop).context(PACK))?;
            }
        }
        Ok(())
    }

    fn open<T: DeserializeOwned>(&self) -> Result<(Header<T>, &[u8])> {
        let mut parts = self.0.splitn(2, |it| *it == b'\n');
        let header = serde_json::from_slice(parts.next().unwrap_or_default());
        Ok((
            header.context("cannot read a record from the bucket")?,
            parts.next().unwrap_or_default(),
        ))
    }
}

/// `folder` has room for it meanwhile.
pub fn send_blob(
    bucket: &Bucket,
    folder: &Path,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<Digest> {
    let mut both = Hashing(encoder(spooled_tempfile_in(SPOOL_BYTES, folder))?, Hasher::new());
    fill(&mut both)?;
    let digest = Digest::from(&both.1);
    bucket.put(&key(digest), &mut both.0.finish().context(PACK)?).map(|()| digest)
}

/// None of it is given before all of it is checked.
pub fn fetch_blob(blob: Digest, bucket: &Bucket, folder: &Path) -> Result<impl Read + use<>> {
    let mut spool: SpooledTempFile = spooled_tempfile_in(SPOOL_BYTES, folder);
    let (is_there, mut hasher) = (bucket.read(&key(blob), &mut spool)?, Hasher::new());
    let read = spool.rewind().and_then(|()| zstd::stream::copy_decode(&mut spool, &mut hasher));
    if !is_there || read.is_err() || Digest::from(&hasher) != blob {
        return Err(bucket.damaged(&key(blob)));
    }
    spool.rewind().and_then(|()| zstd::Decoder::new(spool)).context("cannot read a fetched blob")
}

fn encoder<W: Write>(out: W) -> Result<zstd::Encoder<'static, W>> {
    let mut encoder = zstd::Encoder::new(out, COMPRESSION).context(PACK)?;
    encoder.include_checksum(true).context(PACK).map(|()| encoder)
}

struct Hashing<W>(W, Hasher);

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.update(bytes);
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blobs_arrive_whole_or_not_at_all() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let (bucket, folder) = (Bucket::in_memory(&runtime), tempfile::tempdir().unwrap());
        let [from, to, other] =
            ["a", "b", "c"].map(|it| Store::create(&folder.path().join(it)).unwrap());
        let contents = [0, 9, MAX_INLINE_BYTES, MAX_INLINE_BYTES + 1].map(|size| vec![b'\n'; size]);
        let blobs = contents.each_ref().map(|it| from.put(it).unwrap());
        let bundle = Bundle::pack(&"a\nrecord", &blobs.into(), &from, &bucket).unwrap();
        let digest = bundle.send(&bucket).unwrap();
        assert_eq!(bucket.list("blobs").unwrap().len(), 2);
        assert_eq!(Bundle::take::<String>(digest, &to, &bucket).unwrap(), "a\nrecord");
        assert_eq!(blobs.map(|it| to.get(it).unwrap()), contents);

        for swapped in [blobs[3], digest] {
            Bundle(b"{}".into()).send_to(&key(swapped), &bucket).unwrap();
            let error = Bundle::take::<String>(digest, &other, &bucket).unwrap_err();
            assert_eq!(error, bucket.damaged(&key(swapped)));
        }
        assert!(!other.has_blob(blobs[3]).unwrap());
    }
}
