use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use trialrun_core::{Error, Result};

pub const BOM: &[u8] = "\u{feff}".as_bytes();
const MAX_TEXT_MIB: u64 = 16;
/// Of tables and lists. JSON, in which we store them, can be read back only to a depth of 128.
pub const MAX_DEPTH: usize = 64;
pub const DEPTH_HINT: &str = "nest tables and lists at most 64 deep";

/// Reads a UTF-8 file, without its byte order mark and with LF line ends.
pub fn read_text(path: &Path) -> Result<String> {
    read_text_up_to(path, MAX_TEXT_MIB)
}

/// It may also be a pipe that the shell hands over, as with `<(...)` and `/dev/stdin`.
pub fn read_text_up_to(path: &Path, max_mib: u64) -> Result<String> {
    let cannot = |error| unreadable(path, error);
    let metadata = path.metadata().map_err(cannot)?;
    let is_handed_over = path.starts_with("/dev") || path.starts_with("/proc");
    if !(is_handed_over && metadata.file_type().is_fifo()) {
        refuse_special(path)?;
    }
    let (max, mut bytes) = (max_mib << 20, Vec::new());
    if metadata.len() <= max {
        File::open(path).and_then(|it| it.take(max + 1).read_to_end(&mut bytes)).map_err(cannot)?;
    }
    if metadata.len().max(bytes.len() as u64) > max {
        return Err(Error::new(format!("this file is over the limit of {max_mib} MiB"))
            .at(path.display(), None)
            .hint("check that it is the file you meant"));
    }
    decode(&bytes, path)
}

/// Such a file may never begin or never end, and cannot be read twice.
pub fn refuse_special(path: &Path) -> Result<()> {
    match path.metadata() {
        Ok(it) if !it.is_file() && !it.is_dir() => {
            Err(Error::new("this is a pipe, socket or device, not a file")
                .at(path.display(), None)
                .hint("save its contents in a file"))
        }
        _ => Ok(()),
    }
}

pub fn decode(bytes: &[u8], path: &Path) -> Result<String> {
    let bytes = bytes.strip_prefix(BOM).unwrap_or(bytes);
    let bad_byte = match str::from_utf8(bytes) {
        Ok(text) if text.contains('\r') && !text.contains('\n') => {
            return Err(Error::new("the lines of this file end in a bare carriage return")
                .at(path.display(), Some(1))
                .hint("save it again with LF or CRLF line ends"));
        }
        // UTF-16 without a byte order mark is often valid UTF-8, but it is full of NULs.
        Ok(text) => match text.find('\0') {
            None => return Ok(text.replace("\r\n", "\n")),
            Some(offset) => offset,
        },
        Err(error) => error.valid_up_to(),
    };
    Err(Error::new("this file is not UTF-8 text")
        .at(path.display(), Some(Lines::of(bytes).at(bad_byte)))
        .hint("save it again with the encoding UTF-8"))
}

pub fn unreadable(path: &Path, error: io::Error) -> Error {
    Error::new(format!("cannot read it: {error}"))
        .at(path.display(), None)
        .hint("check the path and its permissions")
}

/// For a line that does not parse because it was copied from a page or a chat.
pub fn pasting_hint(line: &str) -> Option<&'static str> {
    if line.contains(['“', '”', '‘', '’']) {
        Some("replace the curly quotes with straight ones")
    } else if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        Some("replace the non-breaking space on this line with a plain one")
    } else {
        line.starts_with("```").then_some("remove the Markdown fence around the text")
    }
}

/// For a text that is well formed, but past a limit of the library that reads it.
pub fn limit_hint(message: &str) -> Option<&'static str> {
    if message.contains("recursion") {
        Some(DEPTH_HINT)
    } else {
        (message.contains("too large or too complex"))
            .then_some("use fewer aliases: each counts as a copy of what it stands for")
    }
}

/// Turns byte offsets into line numbers.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &[u8]) -> Self {
        Self((0..text.len()).filter(|offset| text[*offset] == b'\n').collect())
    }

    pub fn at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|end| *end < offset)
    }
}

/// The candidate that `word` most likely misspells or abbreviates, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let close = |candidate: &'a str| {
        let lower = candidate.to_lowercase();
        let allowed = (word.len().max(lower.len()) / 3).max(1);
        if word.len() > lower.len() + allowed {
            return None;
        }
        let distance = strsim::osa_distance(&word, &lower);
        let abbreviates = word.len() >= 4 && lower.starts_with(&word);
        (distance <= allowed || abbreviates).then_some((distance, candidate))
    };
    candidates.into_iter().filter_map(close).min().map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_text_reads_as_plain_text() {
        assert_eq!(decode(b"\xef\xbb\xbfa\r\nb\r\n", Path::new("f")).unwrap(), "a\nb\n");
    }

    #[test]
    fn other_encodings_are_named_with_the_line() {
        for (bytes, place) in
            [(&b"a\ncaf\xe9"[..], "f:2"), (b"\xff\xfea\0", "f:1"), (b"a\0b\0", "f:1")]
        {
            let error = decode(bytes, Path::new("f")).unwrap_err();
            assert_eq!(error.to_string(), format!("{place}: this file is not UTF-8 text"));
        }
    }

    #[test]
    fn only_close_words_are_suggested() {
        let keys = ["timeout_sec", "user", "env", "os"];
        for word in ["timeout_secs", "timeout", "Timeout-Sec", "timeout_seconds"] {
            assert_eq!(nearest(word, keys), Some("timeout_sec"), "{word}");
        }
        assert_eq!(nearest("uesr", keys), Some("user"));
        for word in ["extensions", "tools", "id", ""] {
            assert_eq!(nearest(word, keys), None, "{word}");
        }
    }
}
