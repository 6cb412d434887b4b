//! Writes each text of a series as new pieces and copies from the earlier ones.
//!
//! A request mostly repeats a recent one's start, which one comparison finds. The rest is cut at
//! places chosen by its content, so that a repeated stretch gives the same chunks wherever it is.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use trialrun_core::Digest;

/// Enough for a few conversations that take turns.
const RECENT_TEXTS: usize = 8;
const RECENT_BYTES: usize = 16 << 20;
const MIN_CHUNK: usize = 128;
const MAX_CHUNK: usize = 4096;

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Piece {
    New(String),
    /// The number of a text, and a range of its bytes.
    Copy(usize, usize, usize),
}

#[derive(Default)]
pub(crate) struct Encoder {
    texts: usize,
    recent: Vec<(usize, String)>,
    /// The text and offset where each chunk was last seen.
    chunks: HashMap<Digest, (usize, usize)>,
}

impl Encoder {
    /// For a text that later ones are likely to start with.
    pub fn encode_growing(&mut self, text: String) -> Vec<Piece> {
        let shared = self.recent.iter().map(|(_, earlier)| common_start(earlier, &text));
        let best = shared.enumerate().max_by_key(|&(_, length)| length);
        let pieces = match best.filter(|&(_, length)| length >= MIN_CHUNK) {
            Some((index, length)) => {
                let start = Piece::Copy(self.recent[index].0, 0, length);
                if length * 2 > self.recent[index].1.len() {
                    self.recent.remove(index);
                }
                self.encode_from(&text, length, vec![start])
            }
            None => self.encode(&text),
        };
        while self.recent.len() >= RECENT_TEXTS
            || self.recent.iter().map(|(_, text)| text.len()).sum::<usize>() > RECENT_BYTES
        {
            self.recent.remove(0);
        }
        self.recent.push((self.texts - 1, text));
        pieces
    }

    pub fn encode(&mut self, text: &str) -> Vec<Piece> {
        self.encode_from(text, 0, Vec::new())
    }

    fn encode_from(&mut self, text: &str, mut at: usize, mut pieces: Vec<Piece>) -> Vec<Piece> {
        while at < text.len() {
            let chunk = first_chunk(&text[at..]);
            let seen = self.chunks.insert(Digest::of(chunk.as_bytes()), (self.texts, at));
            match (seen, pieces.last_mut()) {
                // A copy from this very text is not extended, or it could run into itself.
                (Some(seen), Some(Piece::Copy(source, _, end)))
                    if seen == (*source, *end) && *source != self.texts =>
                {
                    *end += chunk.len();
                }
                (Some((source, start)), _) => {
                    pieces.push(Piece::Copy(source, start, start + chunk.len()))
                }
                (None, Some(Piece::New(new))) => new.push_str(chunk),
                (None, _) => pieces.push(Piece::New(chunk.to_owned())),
            }
            at += chunk.len();
        }
        self.texts += 1;
        pieces
    }
}

/// Takes the pieces of a whole series, and then gives its texts one by one.
pub(crate) struct Decoder {
    series: Vec<Vec<Piece>>,
    /// For each text, the last that copies from it. It is kept until then.
    last_uses: Vec<usize>,
    texts: Vec<String>,
    /// What is left of the limit, for the texts and for their pieces.
    room: [usize; 2],
}

impl Decoder {
    pub fn new(limit: usize) -> Self {
        Self { series: Vec::new(), last_uses: Vec::new(), texts: Vec::new(), room: [limit; 2] }
    }

    /// `None` if the pieces are damaged, or pass the limit.
    pub fn add(&mut self, pieces: Vec<Piece>) -> Option<()> {
        let number = self.series.len();
        self.last_uses.push(number);
        for piece in &pieces {
            let length = match *piece {
                Piece::New(ref new) => new.len(),
                Piece::Copy(source, start, end) => {
                    *self.last_uses.get_mut(source)? = number;
                    end.checked_sub(start)?
                }
            };
            let [texts, own] = self.room;
            self.room = [texts.checked_sub(length)?, own.checked_sub(size_of::<Piece>())?];
        }
        self.series.push(pieces);
        Some(())
    }

    /// The next text. `None` if its pieces are damaged.
    pub fn decode(&mut self) -> Option<String> {
        let number = self.texts.len();
        let pieces = std::mem::take(self.series.get_mut(number)?);
        let text = decode(&pieces, &self.texts)?;
        self.texts.push(if self.last_uses[number] > number { text.clone() } else { String::new() });
        for piece in pieces {
            if let Piece::Copy(source, ..) = piece
                && self.last_uses[source] == number
            {
                self.texts[source] = String::new();
            }
        }
        Some(text)
    }
}

/// The next text of the series. `None` if the pieces are damaged.
fn decode(pieces: &[Piece], earlier: &[String]) -> Option<String> {
    let mut text = String::new();
    for piece in pieces {
        match *piece {
            Piece::New(ref new) => text.push_str(new),
            Piece::Copy(source, start, end) if source == earlier.len() => {
                text.get(start..end)?;
                text.extend_from_within(start..end);
            }
            Piece::Copy(source, start, end) => text.push_str(earlier.get(source)?.get(start..end)?),
        }
    }
    Some(text)
}

pub(crate) fn common_start(a: &str, b: &str) -> usize {
    const BLOCK: usize = 256;
    let (left, right) = (a.as_bytes(), b.as_bytes());
    let blocks = left.chunks_exact(BLOCK).zip(right.chunks_exact(BLOCK));
    let whole = blocks.take_while(|(x, y)| x == y).count() * BLOCK;
    let rest = left[whole..].iter().zip(&right[whole..]).take_while(|(x, y)| x == y).count();
    a.floor_char_boundary(whole + rest)
}

/// Ends where a hash of the last 64 bytes has its top 8 bits clear.
fn first_chunk(text: &str) -> &str {
    let mut hash = 0u64;
    let cut = text.bytes().take(MAX_CHUNK).enumerate().position(|(index, byte)| {
        hash = (hash << 1).wrapping_add(u64::from(byte).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        index >= MIN_CHUNK && hash >> 56 == 0
    });
    &text[..text.ceil_char_boundary(cut.unwrap_or(MAX_CHUNK))]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edited_texts_come_back_whole() {
        let mut seed = 7u64;
        let mut below = |bound: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) as usize % bound
        };
        let (mut encoder, mut texts, mut text) = (Encoder::default(), Vec::new(), String::new());
        let mut decoder = Decoder::new(usize::MAX);
        for round in 0..200 {
            let start = text.floor_char_boundary(below(text.len() + 1));
            let end = text.floor_char_boundary(start + below(300));
            let new: String =
                (0..below(300)).map(|_| ['a', 'é', 'è', '語', '"'][below(5)]).collect();
            text.replace_range(start..end, &new.repeat(1 + below(3)));
            let pieces = match round % 3 {
                0 => encoder.encode(&text),
                _ => encoder.encode_growing(text.clone()),
            };
            decoder.add(pieces).unwrap();
            texts.push(text.clone());
        }
        for text in texts {
            assert_eq!(decoder.decode(), Some(text));
        }
        assert!(decoder.texts.iter().all(String::is_empty));
    }

    #[test]
    fn damaged_pieces_are_refused() {
        let after = |piece, limit| {
            let mut decoder = Decoder::new(limit);
            decoder.add(vec![Piece::New("é".repeat(50))]).unwrap();
            decoder.add(vec![piece])?;
            decoder.decode().and_then(|_| decoder.decode())
        };
        let damaged = [(2, 0, 0), (0, 0, 1), (1, 0, 1), (0, 2, 0)];
        for (source, start, end) in damaged {
            assert_eq!(after(Piece::Copy(source, start, end), 1000), None);
        }
        assert_eq!(after(Piece::Copy(0, 0, 2), 101), None);
        assert_eq!(after(Piece::Copy(0, 0, 2), 102).as_deref(), Some("é"));
    }
}
