use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::{Blobs, Digest, Result};

/// Raw bytes that a program printed: all of them up to a cap, else the head and the tail.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    half: usize,
    size: u64,
}

impl Output {
    /// The most that is kept of one log.
    pub const CAP: usize = 2 << 20;

    pub fn new(cap: usize) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), half: cap / 2, size: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.size += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend_from_slice(head);
        let rest = &rest[rest.len().saturating_sub(self.half)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(self.half));
        self.tail.extend(rest);
    }

    /// As if all that `other` was given had been pushed here. Its cap must be no smaller.
    pub fn append(&mut self, other: &Self) {
        let kept = other.kept();
        self.push(&kept);
        self.size += other.size - kept.len() as u64;
    }

    /// How much was printed, kept or not.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The head followed by the tail.
    pub fn kept(&self) -> Vec<u8> {
        self.head.iter().chain(&self.tail).copied().collect()
    }

    /// For a reader: lossy text that says where bytes are missing.
    pub fn text(&self) -> String {
        readable(&self.kept(), self.size)
    }

    /// The end of it, short enough for an error's message.
    pub fn last_lines(&self) -> String {
        Self::last_lines_of(&self.text())
    }

    /// The same for all that a program printed.
    pub fn last_lines_in(bytes: &[u8]) -> String {
        let mut output = Self::default();
        output.push(bytes);
        output.last_lines()
    }

    /// The same for a text that has been edited. Each line has a line break before it.
    pub fn last_lines_of(text: &str) -> String {
        let lines: Vec<_> = text.lines().rev().take(15).map(|it| format!("\n{it:.300}")).collect();
        lines.into_iter().rev().collect()
    }

    pub fn store(&self, blobs: &dyn Blobs) -> Result<Log> {
        let kept = self.kept();
        let truncated = self.size > kept.len() as u64;
        Ok(Log { blob: blobs.put(&kept)?, size: self.size, truncated })
    }
}

impl Default for Output {
    fn default() -> Self {
        Self::new(Self::CAP)
    }
}

/// A stored [`Output`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Log {
    pub blob: Digest,
    /// The true size.
    pub size: u64,
    /// The blob is the head and the tail, half each.
    pub truncated: bool,
}

impl Log {
    pub fn text(&self, blobs: &dyn Blobs) -> Result<String> {
        Ok(readable(&blobs.get(self.blob)?, self.size))
    }
}

fn readable(kept: &[u8], size: u64) -> String {
    let missing = size.saturating_sub(kept.len() as u64);
    if missing == 0 {
        return String::from_utf8_lossy(kept).into_owned();
    }
    let (head, tail) = kept.split_at(kept.len() / 2);
    let (head, tail) = (String::from_utf8_lossy(head), String::from_utf8_lossy(tail));
    format!("{head}\n[{missing} of {size} bytes left out]\n{tail}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_head_and_tail_however_the_bytes_are_split() {
        let bytes: Vec<u8> = (0..=255).collect();
        for length in [0, 3, 8, 16, 17, 256] {
            for chunk in [1, 5, 8, 300] {
                let mut output = Output::new(16);
                bytes[..length].chunks(chunk).for_each(|part| output.push(part));
                let expected = match length {
                    ..=16 => bytes[..length].to_vec(),
                    _ => [&bytes[..8], &bytes[length - 8..length]].concat(),
                };
                assert_eq!((output.kept(), output.size()), (expected, length as u64));
            }
        }
    }

    #[test]
    fn text_says_what_is_missing() {
        let mut output = Output::new(4);
        output.push(b"abcdefgh");
        assert_eq!(output.text(), "ab\n[4 of 8 bytes left out]\ngh");
    }
}
