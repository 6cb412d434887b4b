//! A large blob's file: zstd frames of a fixed size, so that a reader can leap to any part.
//!
//! Each frame follows a skippable one that gives its length, and the last is the one that is not
//! full. Any zstd decoder reads the whole. A file of one plain frame, as in format 3, is read in order.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use std::thread;

use zstd::bulk::{Compressor, Decompressor};

use crate::blobs::COMPRESSION;

pub const FRAME_BYTES: usize = 1 << 20;
const BUFFER_BYTES: usize = 128 << 10;

/// How a skippable frame of four bytes begins.
const MARK: [u8; 8] = [0x50, 0x2a, 0x4d, 0x18, 4, 0, 0, 0];
const HEADER_BYTES: u64 = 12;

/// More would outrun the disk.
const MAX_THREADS: usize = 4;

/// How much [`write_frames`] takes to keep its threads at work.
pub static BATCH_BYTES: LazyLock<usize> =
    LazyLock::new(|| trialrun_plumbing::cores().min(MAX_THREADS) * FRAME_BYTES);

/// Compresses the frames side by side. Only with the last bytes may a frame be short.
pub fn write_frames(bytes: &[u8], is_last: bool, out: &mut impl Write) -> io::Result<()> {
    let ending = (is_last && bytes.len().is_multiple_of(FRAME_BYTES)).then_some(&[][..]);
    let mut frames = bytes.chunks(FRAME_BYTES).chain(ending);
    let first = frames.next().unwrap_or_default();
    thread::scope(|scope| {
        let start = |frame| {
            thread::Builder::new().spawn_scoped(scope, move || compressed(frame)).map_err(|_| frame)
        };
        // An agent may have left no room for a thread, which must not make a fault.
        let others = Vec::from_iter(frames.map(start)).into_iter().map(|started| {
            started.map_or_else(compressed, |it| it.join().expect("compressing does not panic"))
        });
        [compressed(first)].into_iter().chain(others).try_for_each(|frame| {
            let frame = frame?;
            out.write_all(&[&MARK[..], &(frame.len() as u32).to_le_bytes()].concat())?;
            out.write_all(&frame)
        })
    })
}

fn compressed(frame: &[u8]) -> io::Result<Vec<u8>> {
    let mut compressor = Compressor::new(COMPRESSION)?;
    compressor.include_checksum(true)?;
    compressor.compress(frame)
}

fn max_packed_bytes() -> usize {
    zstd::zstd_safe::compress_bound(FRAME_BYTES)
}

/// A blob's bytes. It seeks only forwards.
pub struct Blob {
    source: Source,
    at: u64,
}

enum Source {
    InOrder(Box<dyn BufRead + Send>),
    Frames(Frames),
}

impl Blob {
    pub(crate) fn in_memory(bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self { source: Source::InOrder(Box::new(Cursor::new(bytes))), at: 0 }
    }

    pub(crate) fn in_file(file: File) -> io::Result<Self> {
        let mut start = [0; MARK.len()];
        file.read_exact_at(&mut start, 0)?;
        let source = if start == MARK {
            let (decompressor, packed, frame, next) = Default::default();
            Source::Frames(Frames { file, decompressor, packed, frame, held: None, next })
        } else {
            let whole = BufReader::with_capacity(BUFFER_BYTES, zstd::Decoder::new(file)?);
            Source::InOrder(Box::new(whole))
        };
        Ok(Self { source, at: 0 })
    }
}

impl BufRead for Blob {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        match &mut self.source {
            Source::InOrder(bytes) => bytes.fill_buf(),
            Source::Frames(frames) => frames.bytes_from(self.at),
        }
    }

    fn consume(&mut self, count: usize) {
        self.at += count as u64;
        if let Source::InOrder(bytes) = &mut self.source {
            bytes.consume(count);
        }
    }
}

impl Read for Blob {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|count| self.consume(*count))
    }
}

impl Seek for Blob {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let to = match to {
            SeekFrom::Start(to) => Some(to),
            SeekFrom::Current(count) => self.at.checked_add_signed(count),
            SeekFrom::End(_) => None,
        };
        let to = to.filter(|to| *to >= self.at).ok_or(ErrorKind::NotSeekable)?;
        if let Source::InOrder(bytes) = &mut self.source
            && io::copy(&mut bytes.take(to - self.at), &mut io::sink())? < to - self.at
        {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.at = to;
        Ok(to)
    }
}

struct Frames {
    file: File,
    decompressor: Decompressor<'static>,
    packed: Vec<u8>,
    frame: Vec<u8>,
    /// The number of the one in `frame`.
    held: Option<u64>,
    /// The number of the first that has not been passed, and where its header is.
    next: (u64, u64),
}

impl Frames {
    /// Up to the end of the frame that holds `at`.
    fn bytes_from(&mut self, at: u64) -> io::Result<&[u8]> {
        let (wanted, within) = (at / FRAME_BYTES as u64, at % FRAME_BYTES as u64);
        if self.held != Some(wanted) {
            self.held = None;
            self.load(wanted)?;
            self.held = Some(wanted);
        }
        self.frame.get(within as usize..).ok_or(ErrorKind::UnexpectedEof.into())
    }

    fn load(&mut self, wanted: u64) -> io::Result<()> {
        let damaged = || io::Error::new(ErrorKind::InvalidData, "its frames are out of step");
        loop {
            let ((number, place), mut header) = (self.next, [0; HEADER_BYTES as usize]);
            self.file.read_exact_at(&mut header, place)?;
            let [mark @ .., a, b, c, d] = header;
            let length = u32::from_le_bytes([a, b, c, d]) as usize;
            if mark != MARK || length > max_packed_bytes() {
                return Err(damaged());
            }
            let after = (number + 1, place + HEADER_BYTES + length as u64);
            if number == wanted {
                self.packed.resize(length, 0);
                self.file.read_exact_at(&mut self.packed, place + HEADER_BYTES)?;
                self.frame.clear();
                self.frame.reserve_exact(FRAME_BYTES);
                self.decompressor.decompress_to_buffer(&self.packed, &mut self.frame)?;
                let is_last = after.1 == self.file.metadata()?.len();
                if is_last != (self.frame.len() < FRAME_BYTES) {
                    return Err(damaged());
                }
                self.next = after;
                return Ok(());
            }
            self.next = after;
        }
    }
}
