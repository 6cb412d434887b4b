//! The tar library holds a long name or a PAX header in memory, whatever size it claims.

use std::io::{self, Read};

use tar::{EntryType, Header};

const BLOCK: usize = 512;
const MAX_HEADER_BYTES: u64 = 16 << 20;

/// Passes a tar file on, and fails at a header of that kind that is over the limit.
pub struct Bounded<R> {
    stream: R,
    block: [u8; BLOCK],
    filled: usize,
}

impl<R> Bounded<R> {
    pub fn new(stream: R) -> Self {
        Self { stream, block: [0; BLOCK], filled: 0 }
    }
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        let mut rest = &buffer[..count];
        while !rest.is_empty() {
            self.filled += rest.read(&mut self.block[self.filled..])?;
            self.filled %= BLOCK;
            if self.filled == 0 && is_oversized(Header::from_byte_slice(&self.block)) {
                let message = "a file's name or attributes are over 16 MiB";
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
            }
        }
        Ok(count)
    }
}

/// Any block is looked at, and the checksum tells a header from a file's contents.
fn is_oversized(header: &Header) -> bool {
    use EntryType::{GNULongLink, GNULongName, XHeader};
    let is_sound = || {
        let mut summed = header.clone();
        summed.set_cksum();
        header.cksum().ok() == summed.cksum().ok()
    };
    matches!(header.entry_type(), GNULongLink | GNULongName | XHeader)
        && header.entry_size().is_ok_and(|it| it > MAX_HEADER_BYTES)
        && is_sound()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(kind: EntryType, size: u64) -> io::Result<u64> {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        let (start, end) = header.as_bytes().split_at(100);
        let stream = [0; BLOCK].chain(start).chain(end);
        io::copy(&mut super::super::decompressed(stream)?, &mut io::sink())
    }

    #[test]
    fn only_a_huge_name_or_extension_is_refused() {
        for kind in [EntryType::XHeader, EntryType::GNULongName, EntryType::GNULongLink] {
            assert_eq!(read(kind, MAX_HEADER_BYTES).unwrap(), 1024);
            assert!(read(kind, MAX_HEADER_BYTES + 1).unwrap_err().to_string().contains("16 MiB"));
        }
        assert_eq!(read(EntryType::Regular, 1 << 32).unwrap(), 1024);
    }
}
