//! A Dockerfile's variables. Crates that parse Dockerfiles leave a word unresolved.

use std::cell::Cell;
use std::iter::Peekable;
use std::str::Chars;

use crate::{Error, Result};

type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// How deep `${A:-${B:-...}}` may go.
const MAX_NESTING: usize = 32;
const MAX_FILLED_BYTES: usize = 8 << 20;
const MAX_COMPARISONS: usize = 20_000_000;

/// Resolves the quotes, backslashes and variables of one Dockerfile word, as Docker does.
pub fn resolve_word(word: &str, lookup: Lookup) -> Result<String> {
    Words::default().resolve(word, lookup)
}

/// The words of one build, which share their limits: each `ENV A=$A$A` doubles a value.
#[derive(Default)]
pub struct Words {
    filled: Cell<usize>,
    comparisons: Cell<usize>,
}

impl Words {
    pub fn resolve(&self, word: &str, lookup: Lookup) -> Result<String> {
        Word { chars: word.chars().peekable(), lookup, nesting: 0, words: self }
            .until(None)
            .map_err(|error| error.during(format_args!("cannot read `{word:.200}`")))
    }

    fn fill(&self, text: &str) -> Result<()> {
        self.filled.update(|it| it + text.len());
        match self.filled.get() {
            ..=MAX_FILLED_BYTES => Ok(()),
            _ => {
                Err(Error::new("variables fill in over 8 MiB of text")
                    .hint("keep long texts in files"))
            }
        }
    }

    fn compare(&self, count: usize) -> Result<()> {
        self.comparisons.update(|it| it + count);
        match self.comparisons.get() {
            ..=MAX_COMPARISONS => Ok(()),
            _ => Err(Error::new("matching patterns takes over 20 million comparisons")
                .hint("edit so long a value in a RUN step")),
        }
    }
}

/// Resolves a word that gives an id or, with a radix of 8, a mode.
pub fn resolve_number(word: &str, radix: u32, lookup: Lookup) -> Result<u32> {
    let text = resolve_word(word, lookup)?;
    let (max, expected) = match radix {
        8 => (0o7777, "an octal mode such as 644"),
        _ => (65535, "an id from 0 to 65535"),
    };
    let number = u32::from_str_radix(&text, radix).ok().filter(|it| *it <= max);
    number.ok_or_else(|| Error::new(format!("`{text}` is not {expected}")).hint("correct it"))
}

struct Word<'a> {
    chars: Peekable<Chars<'a>>,
    lookup: Lookup<'a>,
    nesting: usize,
    words: &'a Words,
}

impl Word<'_> {
    fn until(&mut self, close: Option<char>) -> Result<String> {
        let mut text = String::new();
        loop {
            let Some(next) = self.chars.next() else {
                return match close {
                    Some(close) => Err(Error::new(format!("a closing {close} is missing"))),
                    None => Ok(text),
                };
            };
            match (next, close) {
                _ if Some(next) == close => return Ok(text),
                (_, Some('\'')) => text.push(next),
                ('$', _) => text += &self.variable()?,
                ('\\', Some('"')) => {
                    text.push(
                        self.chars.next_if(|c| matches!(c, '"' | '$' | '\\')).unwrap_or(next),
                    );
                }
                (_, Some('"')) => text.push(next),
                ('\\', _) => text.extend(self.chars.next()),
                ('\'' | '"', _) => text += &self.until(Some(next))?,
                _ => text.push(next),
            }
        }
    }

    fn variable(&mut self) -> Result<String> {
        let braced = self.chars.next_if_eq(&'{').is_some();
        let is_number = self.chars.peek().is_some_and(char::is_ascii_digit);
        let goes_on =
            |c: &char| c.is_ascii_digit() || !is_number && (c.is_alphabetic() || *c == '_');
        // The shell's own parameters, such as `$@`, are names that are never set.
        let name: String = match self.chars.next_if(|c| "@*#?-$!".contains(*c)) {
            Some(special) => special.into(),
            None => std::iter::from_fn(|| self.chars.next_if(goes_on)).collect(),
        };
        let value = (self.lookup)(&name);
        self.words.fill(value.as_deref().unwrap_or_default())?;
        if !braced && name.is_empty() {
            return Ok("$".into());
        }
        if !braced || self.chars.next_if_eq(&'}').is_some() {
            return Ok(value.unwrap_or_default());
        }
        let empty_is_unset = self.chars.next_if_eq(&':').is_some();
        let value = value.filter(|value| !(empty_is_unset && value.is_empty()));
        let operator = self.chars.next();
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(Error::new(format!("variables nest more than {MAX_NESTING} deep")));
        }
        let doubled = self.chars.next_if(|c| Some(*c) == operator && "#%/".contains(*c)).is_some();
        let replaced = if operator == Some('/') { self.until(Some('/'))? } else { String::new() };
        let operand = self.until(Some('}'))?;
        self.nesting -= 1;
        match operator {
            Some('-') => Ok(value.unwrap_or(operand)),
            Some('+') => Ok(value.map(|_| operand).unwrap_or_default()),
            Some('?') => value.ok_or_else(|| Error::new(format!("{name} is not set: {operand}"))),
            Some(side @ ('#' | '%')) if !empty_is_unset => {
                trimmed(&value.unwrap_or_default(), &operand, side == '#', doubled, self.words)
            }
            Some('/') if !empty_is_unset => {
                substituted(&value.unwrap_or_default(), &replaced, &operand, doubled, self.words)
            }
            _ => Err(Error::new("Docker has no such substitution")
                .hint("after the name may come :-, :+, :?, #, ##, %, %% or /OLD/NEW")),
        }
    }
}

/// The lengths of the beginnings of `text` that a pattern with `*` and `?` matches, shortest first.
fn matching_lengths(
    text: &[char],
    mut pattern: impl Iterator<Item = char>,
    words: &Words,
) -> Result<Vec<usize>> {
    pattern.try_fold(vec![0], |lengths, wanted| {
        let lengths: Vec<_> = match (wanted, lengths.first()) {
            ('*', Some(least)) => (*least..=text.len()).collect(),
            _ => {
                let fits =
                    |at: &usize| text.get(*at).is_some_and(|c| wanted == '?' || wanted == *c);
                lengths.into_iter().filter(fits).map(|at| at + 1).collect()
            }
        };
        words.compare(1 + lengths.len()).map(|()| lengths)
    })
}

fn trimmed(
    value: &str,
    pattern: &str,
    at_start: bool,
    longest: bool,
    words: &Words,
) -> Result<String> {
    let turned = |text: &str| -> Vec<char> {
        if at_start { text.chars().collect() } else { text.chars().rev().collect() }
    };
    let text = turned(value);
    let lengths = matching_lengths(&text, turned(pattern).into_iter(), words)?;
    let length = if longest { lengths.last() } else { lengths.first() };
    Ok(String::from_iter(turned(&String::from_iter(&text[length.copied().unwrap_or(0)..]))))
}

fn substituted(
    value: &str,
    pattern: &str,
    replacement: &str,
    everywhere: bool,
    words: &Words,
) -> Result<String> {
    let text: Vec<_> = value.chars().collect();
    let (mut result, mut at, mut is_open) = (String::new(), 0, true);
    while at < text.len() {
        let lengths = is_open.then(|| matching_lengths(&text[at..], pattern.chars(), words));
        match lengths.transpose()?.and_then(|mut it| it.pop()) {
            Some(length @ 1..) => {
                words.fill(replacement)?;
                result += replacement;
                (at, is_open) = (at + length, everywhere);
            }
            _ => {
                result.push(text[at]);
                at += 1;
            }
        }
    }
    Ok(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(word: &str) -> Result<String> {
        resolve_word(word, &|name| match name {
            "A" => Some("x y".into()),
            "EMPTY" => Some(String::new()),
            "V" => Some("3.13.1".into()),
            _ => None,
        })
    }

    #[test]
    fn words_resolve() {
        for (word, expected) in [
            ("$A/${A}z$NONE", "x y/x yz"),
            (r#""$A"'$A'\$A"#, "x y$A$A"),
            (r#""a\"b\n'""#, r#"a"b\n'"#),
            (r"a\ b$", "a b$"),
            ("${EMPTY:-d}${EMPTY-e}${NONE-${A}}", "dx y"),
            ("${A:+set}${NONE:+set}", "set"),
            ("${V%.*} ${V%%.*} ${V#*.} ${V##*.} ${V#x}", "3.13 3 13.1 1 3.13.1"),
            ("${V/./_} ${V//./} ${V/1?/x}", "3_13.1 3131 3.x.1"),
            ("$1st$@", "st"),
        ] {
            assert_eq!(resolve(word).unwrap(), expected, "{word}");
        }
    }

    #[test]
    fn broken_words_are_errors() {
        for word in ["\"open", "${A", "${A^y}", "${NONE:?needed}", &"${N:-".repeat(100_000)] {
            assert!(resolve(word).is_err());
        }
    }

    #[test]
    fn growth_is_refused_within_a_word_and_over_many() {
        let lookup = |_: &str| Some("a".repeat(100_000));
        let why = |word: &str| resolve_word(word, &lookup).unwrap_err().message;
        assert!(why(&"$A".repeat(100)).contains("over 8 MiB"));
        assert!(why("${A//a/$A}").contains("over 8 MiB"));
        let words = Words::default();
        assert_eq!((0..100).filter(|_| words.resolve("$A", &lookup).is_ok()).count(), 83);
        words.filled.take();
        words.comparisons.set(MAX_COMPARISONS - 1_000_000);
        assert!(words.resolve("${A//*b/c}", &lookup).unwrap_err().message.contains("comparisons"));
    }
}
