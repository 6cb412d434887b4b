use std::iter::Peekable;
use std::str::Chars;

use crate::{Error, Result};

type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// How deep `${A:-${B:-...}}` may go.
const MAX_NESTING: usize = 32;

/// Resolves the quotes, backslashes and variables of one Dockerfile word, as Docker does.
pub fn resolve_word(word: &str, lookup: Lookup) -> Result<String> {
    Word { chars: word.chars().peekable(), lookup, nesting: 0 }
        .until(None)
        .map_err(|error| error.during(format_args!("cannot read `{word}`")))
}

struct Word<'a> {
    chars: Peekable<Chars<'a>>,
    lookup: Lookup<'a>,
    nesting: usize,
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
        let name: String =
            std::iter::from_fn(|| self.chars.next_if(|c| c.is_alphanumeric() || *c == '_'))
                .collect();
        let value = (self.lookup)(&name);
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
        let operand = self.until(Some('}'))?;
        self.nesting -= 1;
        match operator {
            Some('-') => Ok(value.unwrap_or(operand)),
            Some('+') => Ok(value.map(|_| operand).unwrap_or_default()),
            Some('?') => value.ok_or_else(|| Error::new(format!("{name} is not set: {operand}"))),
            _ => Err(Error::new("this kind of substitution is not supported")
                .hint("use ${NAME}, ${NAME:-default}, ${NAME:+other} or ${NAME:?message}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(word: &str) -> Result<String> {
        resolve_word(word, &|name| match name {
            "A" => Some("x y".into()),
            "EMPTY" => Some(String::new()),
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
        ] {
            assert_eq!(resolve(word).unwrap(), expected, "{word}");
        }
    }

    #[test]
    fn broken_words_are_errors() {
        for word in ["\"open", "${A", "${A%y}", "${NONE:?needed}", &"${N:-".repeat(100_000)] {
            assert!(resolve(word).is_err());
        }
    }
}
