//! The one kind of archive: a tar file in zstd, holding a JSON document and then `blobs/DIGEST`.
//! No name in it is ever used as a path.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tar::EntryType;
use trialrun_core::{Blobs, Context, Digest, Error, Hasher, Result};
use trialrun_plumbing::tar_header;
use trialrun_store::Store;

const FORMAT: u32 = 1;
const COMPRESSION: i32 = 3;
const BLOCK_BYTES: u64 = 512;
const BUFFER_BYTES: usize = 128 << 10;
const FRAME_BYTES: usize = 4 << 20;
/// Of what is parsed at once: a document, or a run's plan or one of its trials.
pub const MAX_PIECE_BYTES: u64 = 1 << 30;

/// An archive may unpack to this much, and to [`MAX_RATIO`] times its own size on top.
const ROOM_BYTES: u64 = 8 << 30;
const MAX_RATIO: u64 = 100;

const WRITE: &str = "cannot write the archive";
pub const READ: &str = "the archive is damaged, or is not one of trialrun's";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Run,
    Dataset,
    Task,
}

impl Kind {
    /// Of its document.
    fn max_bytes(self) -> u64 {
        if self == Self::Run { ROOM_BYTES } else { MAX_PIECE_BYTES }
    }

    fn document(self) -> &'static str {
        match self {
            Self::Run => "run.json",
            Self::Dataset => "dataset.json",
            Self::Task => "task.json",
        }
    }
}

#[derive(Serialize)]
struct Document<'a, T> {
    format: u32,
    #[serde(flatten)]
    contents: &'a T,
}

pub struct Packer<'a> {
    out: &'a mut dyn Write,
    /// What is to be the next frame.
    held: Vec<u8>,
}

impl<'a> Packer<'a> {
    pub fn new(kind: Kind, contents: &impl Serialize, out: &'a mut dyn Write) -> Result<Self> {
        // Its size comes before it, so it waits, compressed, in a file.
        let mut spool = tempfile::tempfile().context(WRITE)?;
        let mut document =
            Counted { packer: Packer { out: &mut spool, held: Vec::new() }, size: 0, kind };
        let mut buffered = BufWriter::with_capacity(BUFFER_BYTES, &mut document);
        serde_json::to_writer(&mut buffered, &Document { format: FORMAT, contents })
            .context(WRITE)?;
        buffered.into_inner().map_err(io::IntoInnerError::into_error).context(WRITE)?;
        let (size, ended) = (document.size, document.packer.end_frame());
        ended.and_then(|()| spool.rewind()).context(WRITE)?;
        let mut packer = Self { out, held: Vec::new() };
        packer.entry(kind.document(), size, |packer| packer.add_frames(spool))?;
        Ok(packer)
    }

    /// Fails on a damaged blob.
    pub fn add(&mut self, blobs: &BTreeSet<Digest>, store: &Store) -> Result<()> {
        blobs.iter().try_for_each(|&digest| {
            let (name, size) = (format!("blobs/{digest}"), store.check_blob(digest)?);
            let Some(frames) = store.compressed_blob(digest) else {
                return self.append(&name, &store.get(digest)?);
            };
            self.entry(&name, size, |packer| packer.add_frames(frames))
        })
    }

    /// Frames may follow one another, so what is already compressed goes in as it is.
    fn add_frames(&mut self, frames: impl Read) -> io::Result<()> {
        self.end_frame()?;
        io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, frames), self.out).map(drop)
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.append(&format!("blobs/{}", Digest::of(bytes)), bytes)
    }

    fn append(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.entry(name, bytes.len() as u64, |packer| packer.write(bytes))
    }

    fn entry(
        &mut self,
        name: &str,
        size: u64,
        fill: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> Result<()> {
        let mut header = tar_header::of_root(EntryType::Regular, 0o644, size);
        header.set_path(name).context(WRITE)?;
        header.set_cksum();
        self.write(header.as_bytes()).and_then(|()| fill(self)).context(WRITE)?;
        self.write(&vec![0; (size.next_multiple_of(BLOCK_BYTES) - size) as usize]).context(WRITE)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        for part in bytes.chunks(BUFFER_BYTES) {
            if self.held.len() >= FRAME_BYTES {
                self.end_frame()?;
            }
            self.held.extend_from_slice(part);
        }
        Ok(())
    }

    fn end_frame(&mut self) -> io::Result<()> {
        let mut compressor = zstd::bulk::Compressor::new(COMPRESSION)?;
        compressor.include_checksum(true)?;
        self.out.write_all(&compressor.compress(&self.held)?)?;
        self.held.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.held.extend([0; 2 * BLOCK_BYTES as usize]);
        self.end_frame().context(WRITE)
    }
}

/// A document as it is written.
struct Counted<'a> {
    packer: Packer<'a>,
    size: u64,
    kind: Kind,
}

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.size += bytes.len() as u64;
        if self.size > self.kind.max_bytes() {
            let most = self.kind.max_bytes() >> 30;
            let why = format!("the records come to over {most} GiB, the most that it holds");
            return Err(io::Error::other(why));
        }
        self.packer.write(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An archive's blobs, each of which matches its digest.
pub struct Archive {
    /// It has no name, so it is gone however the process ends.
    spool: File,
    /// Each one's start and size in the spool.
    places: BTreeMap<Digest, (u64, u64)>,
    document: (u64, u64),
    /// Of its document, which names every blob.
    pub digest: Digest,
}

impl Archive {
    pub fn read<T: DeserializeOwned>(path: &Path, kind: Kind) -> Result<(Self, T)> {
        let archive = Self::unparsed(path, kind)?;
        let mut document = Vec::new();
        let read = archive.document().read_to_end(&mut document).context(READ);
        let contents = read.and_then(|_| parse(&document));
        Ok((archive, contents.map_err(|error| error.at(path.display(), None))?))
    }

    /// For a document that is read a piece at a time.
    pub fn unparsed(path: &Path, kind: Kind) -> Result<Self> {
        let archive =
            File::open(path).context("cannot open it").and_then(|it| Self::unpack(it, kind));
        archive.map_err(|error| error.at(path.display(), None))
    }

    pub fn document(&self) -> impl Read {
        Onwards { file: &self.spool, at: self.document.0 }.take(self.document.1)
    }

    fn unpack(file: File, kind: Kind) -> Result<Self> {
        let room = file.metadata().context(READ)?.len().saturating_mul(MAX_RATIO) + ROOM_BYTES;
        let mut tar = tar::Archive::new(zstd::Decoder::new(file).context(READ)?.take(room));
        let no_room = "cannot unpack it in the temporary folder";
        let mut spool = BufWriter::new(tempfile::tempfile().context(no_room)?);
        let (mut document, mut places, mut end) = (None, BTreeMap::new(), 0u64);
        let mut buffer = vec![0; BUFFER_BYTES];
        for entry in tar.entries().context(READ)?.raw(true) {
            let mut entry = entry.context(READ)?;
            let (name, size) =
                (String::from_utf8_lossy(&entry.path_bytes()).into_owned(), entry.size());
            let is_file = entry.header().entry_type() == EntryType::Regular;
            let is_document = is_file && name == kind.document() && document.is_none();
            if size > if is_document { kind.max_bytes() } else { room - end } {
                return Err(Error::new(format!(
                    "`{name}` would unpack to {size} bytes, over the limit"
                )));
            }
            let named = name.strip_prefix("blobs/").and_then(|it| it.parse::<Digest>().ok());
            let named = named.filter(|_| is_file);
            if named.is_none() && !is_document {
                return Err(unexpected(&name, kind));
            }
            let mut hasher = Hasher::new();
            while let count @ 1.. = entry.read(&mut buffer).context(READ)? {
                hasher.update(&buffer[..count]);
                spool.write_all(&buffer[..count]).context(no_room)?;
            }
            let digest = Digest::from(&hasher);
            match named {
                None => document = Some((digest, (end, hasher.count()))),
                Some(named) if named != digest || hasher.count() != size => {
                    return Err(Error::new(format!(
                        "blob {} does not match its digest",
                        named.short()
                    )));
                }
                Some(_) => drop(places.insert(digest, (end, size))),
            }
            end += size;
        }
        // The checksum comes last. An archive that is cut between two frames lacks its empty blocks.
        let rest = io::copy(&mut tar.into_inner(), &mut io::sink()).context(READ)?;
        (rest > 0).then_some(()).ok_or("it is cut short").context(READ)?;
        let (digest, document) =
            document.ok_or(format!("it has no {}", kind.document())).context(READ)?;
        Ok(Self { spool: spool.into_inner().context(no_room)?, places, document, digest })
    }

    pub fn open(&self, digest: Digest) -> Result<impl Read> {
        let Some(&(at, size)) = self.places.get(&digest) else {
            return Err(Error::new(format!("blob {} is missing from the archive", digest.short())));
        };
        let bytes = Onwards { file: &self.spool, at }.take(size);
        Ok(BufReader::with_capacity(size.min(BUFFER_BYTES as u64) as usize, bytes))
    }

    pub fn copy_to(&self, store: &Store, is_wanted: impl Fn(Digest) -> bool) -> Result<()> {
        for digest in self.places.keys().copied().filter(|it| is_wanted(*it)) {
            let mut blob = self.open(digest)?;
            store.write(&mut |out| {
                io::copy(&mut blob, out).map(drop).context("cannot store a blob")
            })?;
        }
        Ok(())
    }
}

fn parse<T: DeserializeOwned>(document: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let Version { format } = serde_json::from_slice(document).context(READ)?;
    check_format(format)?;
    serde_json::from_slice(document).context(READ)
}

pub fn check_format(format: u32) -> Result<()> {
    if format != FORMAT {
        let message = format!("its format is version {format}, and this trialrun reads {FORMAT}");
        return Err(Error::new(message).hint("upgrade trialrun"));
    }
    Ok(())
}

fn unexpected(name: &str, kind: Kind) -> Error {
    match kind {
        Kind::Run if name == Kind::Dataset.document() => {
            Error::new("this archive holds a dataset").hint("use `trialrun dataset import`")
        }
        Kind::Dataset if name == Kind::Run.document() => {
            Error::new("this archive holds a run").hint("use `trialrun import`")
        }
        _ => Error::new(format!(
            "`{name}` has no place here: an archive holds only the plain files {} and blobs/DIGEST",
            kind.document()
        )),
    }
}

/// Reads a file from an offset, without moving its cursor.
struct Onwards<'a> {
    file: &'a File,
    at: u64,
}

impl Read for Onwards<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.at).inspect(|count| self.at += *count as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_blob_comes_through_and_a_cut_after_any_frame_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (store, path) = (Store::create(folder.path()).unwrap(), folder.path().join("archive"));
        let contents = [vec![1; 1 << 20], vec![2; 300_001], vec![3; 5]];
        let blobs = BTreeSet::from_iter(contents.iter().map(|it| store.put(it).unwrap()));
        let mut whole = Vec::new();
        let mut packer = Packer::new(Kind::Run, &serde_json::json!({}), &mut whole).unwrap();
        packer.add(&blobs, &store).unwrap();
        packer.finish().unwrap();
        let read = |bytes: &[u8]| {
            std::fs::write(&path, bytes).unwrap();
            Archive::read::<serde_json::Value>(&path, Kind::Run).map(|it| it.0)
        };
        let archive = read(&whole).unwrap();
        for bytes in &contents {
            let mut found = Vec::new();
            archive.open(Digest::of(bytes)).unwrap().read_to_end(&mut found).unwrap();
            assert!(found == *bytes);
        }
        let mut end = 0;
        while end < whole.len() {
            assert!(read(&whole[..end]).is_err(), "{end} bytes of {}", whole.len());
            end += zstd::zstd_safe::find_frame_compressed_size(&whole[end..]).unwrap();
        }
    }
}
