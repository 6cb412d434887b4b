//! What several crates need, and no library does in just this way. It knows none of the five nouns.

pub mod mcp;
pub mod tar_header;
mod threads;
pub mod whole;

use std::fmt::Display;
use std::path::{Component, Path};

use serde_json::Value;
pub use threads::{cores, in_parallel, lock, map_in_parallel};

/// As one word of a shell script. Digests cover such scripts, so this is not left to `shlex`.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// As one word of a command that a person is shown.
pub fn quoted_if_needed(word: impl Display) -> String {
    let text = word.to_string();
    let is_plain = text.chars().all(|it| it.is_alphanumeric() || "-=./:@_".contains(it));
    if is_plain { text } else { quoted(&text) }
}

/// Whether it could command a terminal, or reorder the text around it.
pub fn is_unprintable(it: char) -> bool {
    (it.is_control() && !matches!(it, '\n' | '\t'))
        || matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether it is made of names alone: no root, no `..` and no leading `.`.
pub fn only_descends(path: impl AsRef<Path>) -> bool {
    path.as_ref().components().all(|it| matches!(it, Component::Normal(_)))
}

/// The elements of a JSON array; none for anything else.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The elements of a JSON array; anything else stands for itself.
pub fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
