use std::borrow::Cow;

use trialrun_core::{Error, Result};

/// Lossy UTF-8 without a byte order mark.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
}

pub fn within_limit(what: &str, size: usize, limit: usize) -> Result<()> {
    if size > limit {
        return Err(Error::new(format!("{what} is {size} bytes, over the limit of {limit}")));
    }
    Ok(())
}

/// At most about `limit` bytes, saying how many were left out.
pub fn shorten(text: &str, limit: usize) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(limit));
    match rest.len() {
        0 => kept.to_owned(),
        more => format!("{kept}… [{more} more bytes]"),
    }
}

/// A short excerpt for a message, on one line and free of control characters.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('`');
    for c in shorten(text, 60).chars() {
        if c.is_control() {
            quoted.extend(c.escape_default());
        } else {
            quoted.push(c);
        }
    }
    quoted + "`"
}

/// The lines of a data file that are neither blank nor comments.
pub fn data_lines(file: &str) -> impl Iterator<Item = &str> {
    file.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}
