//! Bytes by digest. Small blobs ride along with the ledger's next commit, so a trial costs no
//! file and no sync of its own.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::{OptionalExtension, Transaction, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use trialrun_core::{Blobs, Context, Digest, Error, Hasher, Result};
use zstd::bulk::Decompressor;

use crate::frames::{BATCH_BYTES, Blob, write_frames};
use crate::{READ, Store, WRITE, lock};

const MAX_INLINE_BYTES: usize = 256 << 10;
const MAX_UNSAVED_BYTES: usize = 8 << 20;
pub(crate) const COMPRESSION: i32 = 1;

/// Ends the name of the file that lists a blob.
pub(crate) const LISTING: &str = ".list";

thread_local! {
    /// Making one costs more than reading a small blob does.
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

#[derive(Default)]
pub struct Unsaved {
    blobs: HashMap<Digest, Arc<[u8]>>,
    bytes: usize,
}

impl Store {
    /// Runs `write` in one durable transaction, with every blob written before it.
    pub(crate) fn commit<T>(&self, write: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let mut writer = lock(&self.writer);
        let transaction =
            writer.transaction_with_behavior(TransactionBehavior::Immediate).context(WRITE)?;
        let blobs = lock(&self.unsaved).blobs.clone();
        let mut compressor = zstd::bulk::Compressor::new(COMPRESSION).context(WRITE)?;
        for (digest, bytes) in &blobs {
            let row = (digest.0, compressor.compress(bytes).context(WRITE)?);
            let insert = transaction.prepare_cached(
                "INSERT INTO blobs VALUES (?1, ?2) ON CONFLICT DO UPDATE SET zstd = ?2 WHERE zstd != ?2",
            );
            insert.and_then(|mut it| it.execute(row)).context(WRITE)?;
        }
        let written = write(&transaction)?;
        transaction.commit().context(WRITE)?;
        let mut unsaved = lock(&self.unsaved);
        for digest in blobs.keys() {
            unsaved.bytes -= unsaved.blobs.remove(digest).map_or(0, |it| it.len());
        }
        Ok(written)
    }

    /// Makes every blob so far outlive a kill, without waiting for the next record.
    pub fn save_blobs(&self) -> Result<()> {
        self.commit(|_| Ok(()))
    }

    /// A result worth keeping so as not to pay for it twice. `key` covers all that it depends on.
    pub fn memo<T: DeserializeOwned>(&self, key: Digest) -> Result<Option<T>> {
        let query = "SELECT value FROM memos WHERE key = ?";
        let text = lock(&self.reader).query_row(query, [key.0], |row| row.get::<_, String>(0));
        Ok(text.optional().context(READ)?.and_then(|text| serde_json::from_str(&text).ok()))
    }

    pub fn keep_memo(&self, key: Digest, value: &impl Serialize) -> Result<()> {
        let row = (key.0, serde_json::to_string(value).context(WRITE)?);
        self.commit(|it| {
            it.execute("INSERT OR REPLACE INTO memos VALUES (?, ?)", row).map(drop).context(WRITE)
        })
    }

    pub fn has_blob(&self, digest: Digest) -> Result<bool> {
        if lock(&self.unsaved).blobs.contains_key(&digest) {
            return Ok(true);
        }
        let is_inline = lock(&self.reader)
            .prepare_cached("SELECT 1 FROM blobs WHERE digest = ?")
            .and_then(|mut it| it.exists([digest.0]));
        Ok(is_inline.context(READ)? || self.blob_file(digest).try_exists().context(READ)?)
    }

    /// Reads a blob to its end and gives its size, unless it is missing or damaged.
    pub fn check_blob(&self, digest: Digest) -> Result<u64> {
        let (mut hasher, damaged) = (Hasher::new(), format!("blob {} is damaged", digest.short()));
        let mut blob = self.blob(digest)?;
        while let bytes @ [_, ..] = blob.fill_buf().context(&damaged)? {
            let count = bytes.len();
            hasher.update(bytes);
            blob.consume(count);
        }
        if Digest::from(&hasher) == digest { Ok(hasher.count()) } else { Err(Error::new(damaged)) }
    }

    pub fn blob(&self, digest: Digest) -> Result<Blob> {
        if let Some(bytes) = lock(&self.unsaved).blobs.get(&digest) {
            return Ok(Blob::in_memory(bytes.clone()));
        }
        let inline: Option<Vec<u8>> = lock(&self.reader)
            .prepare_cached("SELECT zstd FROM blobs WHERE digest = ?")
            .and_then(|mut it| it.query_row([digest.0], |row| row.get(0)).optional())
            .context(READ)?;
        let opened = match inline {
            Some(bytes) => DECOMPRESSOR
                .with_borrow_mut(|it| it.decompress(&bytes, MAX_INLINE_BYTES))
                .map(Blob::in_memory),
            None => File::open(self.blob_file(digest)).and_then(Blob::in_file),
        };
        opened.map_err(|error| {
            Error::new(error).during(format_args!(
                "cannot read blob {} in {}",
                digest.short(),
                self.folder.display()
            ))
        })
    }

    /// A large blob as it is stored: whole zstd frames.
    pub fn compressed_blob(&self, digest: Digest) -> Option<File> {
        File::open(self.blob_file(digest)).ok()
    }

    /// What `list` finds in a blob. For a large one that is kept, for as long as the blob is.
    pub fn listing<T: Serialize + DeserializeOwned>(
        &self,
        digest: Digest,
        list: impl FnOnce(Blob) -> Result<T>,
    ) -> Result<T> {
        if !self.blob_file(digest).exists() {
            return list(self.blob(digest)?);
        }
        let folder = self.folder.join("blobs");
        let path = folder.join(format!("{digest}{LISTING}"));
        let kept = File::open(&path).and_then(zstd::decode_all).ok();
        if let Some(listing) = kept.and_then(|it| serde_json::from_slice(&it).ok()) {
            return Ok(listing);
        }
        let listing = list(self.blob(digest)?)?;
        let keep = || -> io::Result<()> {
            let mut file = zstd::Encoder::new(NamedTempFile::new_in(&folder)?, COMPRESSION)?;
            file.include_checksum(true)?;
            file.write_all(&serde_json::to_vec(&listing)?)?;
            Ok(file.finish()?.persist(&path).map(drop)?)
        };
        // A store that is full, or only ours to read, is listed anew each time.
        let _ = keep();
        Ok(listing)
    }

    fn blob_file(&self, digest: Digest) -> PathBuf {
        self.folder.join("blobs").join(digest.to_string())
    }
}

impl Blobs for Store {
    fn write(&self, fill: &mut dyn FnMut(&mut dyn Write) -> Result<()>) -> Result<Digest> {
        self.keep_sweeps_away()?;
        let folder = self.folder.join("blobs");
        let mut sink =
            Sink { folder: &folder, hasher: Hasher::new(), held: Vec::new(), large: None };
        fill(&mut sink)?;
        let digest = Digest::from(&*sink.hasher.clone().update(&sink.held));
        if sink.large.is_some() || sink.held.len() > MAX_INLINE_BYTES {
            let mut keep = || {
                let file = sink.write_held(true)?;
                file.as_file().sync_data()?;
                file.persist(self.blob_file(digest))?;
                File::open(&folder)?.sync_all()
            };
            // Writing a damaged blob again mends it.
            if !self.blob_file(digest).exists() || self.check_blob(digest).is_err() {
                keep().context("cannot store a blob")?;
            }
            return Ok(digest);
        }
        let mut unsaved = lock(&self.unsaved);
        if !unsaved.blobs.contains_key(&digest) {
            unsaved.bytes += sink.held.len();
            unsaved.blobs.insert(digest, sink.held.into());
        }
        if unsaved.bytes > MAX_UNSAVED_BYTES {
            drop(unsaved);
            self.save_blobs()?;
        }
        Ok(digest)
    }

    fn open(&self, digest: Digest) -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(self.blob(digest)?))
    }
}

/// Takes a blob some frames at a time, since small pieces are slow to hash.
struct Sink<'a> {
    folder: &'a Path,
    /// Of all but what is held.
    hasher: Hasher,
    held: Vec<u8>,
    large: Option<NamedTempFile>,
}

impl Sink<'_> {
    fn write_held(&mut self, is_last: bool) -> io::Result<NamedTempFile> {
        let mut file = match self.large.take() {
            Some(file) => file,
            None if self.hasher.count() == 0 => NamedTempFile::new_in(self.folder)?,
            None => return Err(io::Error::other("an earlier part of it was not written")),
        };
        write_frames(&self.held, is_last, &mut file).map(|()| file)
    }
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.held.len() == *BATCH_BYTES {
            self.large = Some(self.write_held(false)?);
            self.hasher.update(&self.held);
            self.held.clear();
        }
        let count = bytes.len().min(*BATCH_BYTES - self.held.len());
        self.held.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Seek, SeekFrom};

    use super::*;
    use crate::frames::FRAME_BYTES;

    #[test]
    fn blobs_of_any_size_outlive_the_process_once_committed() {
        let folder = tempfile::tempdir().unwrap();
        let sizes = [0, 10, MAX_INLINE_BYTES, MAX_INLINE_BYTES + 1, FRAME_BYTES, *BATCH_BYTES];
        let contents = sizes.map(|size| vec![7; size]);
        let store = Store::create(folder.path()).unwrap();
        let digests = contents.each_ref().map(|bytes| store.put(bytes).unwrap());
        store.keep_memo(digests[0], &"kept").unwrap();
        drop(store);
        let store = Store::open(folder.path()).unwrap();
        for (digest, bytes) in digests.iter().zip(&contents) {
            assert_eq!((*digest, &store.get(*digest).unwrap()), (Digest::of(bytes), bytes));
        }
        assert_eq!(store.memo(digests[0]).unwrap(), Some("kept".to_owned()));
        assert!(store.get(Digest::of(b"other")).is_err());
    }

    fn large_blob() -> (tempfile::TempDir, Store, Vec<u8>, Digest) {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::create(folder.path()).unwrap();
        let bytes: Vec<u8> = (0..251).collect::<Vec<_>>().repeat(10_000);
        let digest = store.put(&bytes).unwrap();
        (folder, store, bytes, digest)
    }

    #[test]
    fn a_large_blob_is_read_from_any_place_whichever_version_wrote_it() {
        let (_folder, store, bytes, digest) = large_blob();
        let framed = std::fs::read(store.blob_file(digest)).unwrap();
        assert!(zstd::decode_all(&framed[..]).unwrap() == bytes);
        for file in [framed, zstd::encode_all(&bytes[..], COMPRESSION).unwrap()] {
            std::fs::write(store.blob_file(digest), file).unwrap();
            assert_eq!(store.check_blob(digest).unwrap(), bytes.len() as u64);
            let (mut blob, mut part) = (store.blob(digest).unwrap(), [0; 8]);
            for at in [3, 2 * FRAME_BYTES - 4, bytes.len() - 8] {
                blob.seek(SeekFrom::Start(at as u64)).unwrap();
                blob.read_exact(&mut part).unwrap();
                assert_eq!(part, bytes[at..at + 8]);
            }
            assert!(blob.seek(SeekFrom::Start(0)).is_err());
        }
    }

    #[test]
    fn a_blob_that_is_cut_between_two_frames_is_damaged() {
        let (_folder, store, _, digest) = large_blob();
        let file = std::fs::read(store.blob_file(digest)).unwrap();
        let first = 12 + u32::from_le_bytes(file[8..12].try_into().unwrap()) as usize;
        std::fs::write(store.blob_file(digest), &file[..first]).unwrap();
        assert!(store.get(digest).is_err());
    }

    #[test]
    fn a_listing_is_made_once_and_goes_with_its_blob() {
        let (folder, mut store, _, digest) = large_blob();
        let path = folder.path().join(format!("blobs/{digest}{LISTING}"));
        assert_eq!([1, 2].map(|it| store.listing(digest, |_| Ok(it)).unwrap()), [1, 1]);
        std::fs::write(&path, "damaged").unwrap();
        assert_eq!(store.listing(digest, |_| Ok(3)).unwrap(), 3);
        let sweep = store.sweep().unwrap().unwrap();
        sweep.free(&[digest].into(), false).unwrap();
        assert!(path.exists());
        assert_eq!(sweep.free(&[].into(), false).unwrap().blobs, 1);
        assert!(!path.exists());
    }
}
