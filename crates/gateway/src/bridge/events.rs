//! The data of server-sent events, from a stream that arrives in pieces.

use std::collections::VecDeque;
use std::mem::{replace, take};

#[derive(Default)]
pub(crate) struct Decoder {
    line: Vec<u8>,
    data: String,
    is_after_cr: bool,
    /// Of each whole event that has any.
    pub ready: VecDeque<String>,
}

impl Decoder {
    /// A line ends with CR, LF or both.
    pub fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match (byte, replace(&mut self.is_after_cr, byte == b'\r')) {
                (b'\n', true) => {}
                (b'\r' | b'\n', _) => self.end_line(),
                _ => self.line.push(byte),
            }
        }
    }

    pub fn unfinished_bytes(&self) -> usize {
        self.line.len() + self.data.len()
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(&self.line);
        let line = line.trim_start_matches('\u{feff}');
        match line.strip_prefix("data:").map(str::trim_start) {
            Some("") => {}
            Some(more) => self.data.extend([more, "\n"]),
            None if line.trim_ascii().is_empty() && !self.data.is_empty() => {
                self.ready.push_back(take(&mut self.data));
            }
            None => {}
        }
        self.line.clear();
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn line_ends_a_bom_and_the_size_of_pieces_change_nothing() {
        let stream = "data: é\ndata:b\n\n: ping\n\ndata:\n\nevent: x\ndata: c\n\ndata: cut";
        for (bom, end) in [("", "\n"), ("", "\r\n"), ("", "\r"), ("\u{feff}", "\n")] {
            for size in [1, 100] {
                let (mut decoder, sent) = (super::Decoder::default(), stream.replace('\n', end));
                format!("{bom}{sent}").as_bytes().chunks(size).for_each(|it| decoder.feed(it));
                assert_eq!(decoder.ready, ["é\nb\n", "c\n"], "{bom:?} {end:?} {size}");
            }
        }
    }
}
