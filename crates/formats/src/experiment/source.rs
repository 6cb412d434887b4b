//! One text in any of three formats, whose problems are told by line.

use std::fmt;
use std::path::Path;

use serde::Deserializer;
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::Value;
use trialrun_core::{Error, Result};

use crate::document::suggestion;
use crate::text::{Lines, limit_hint, read_text};

#[derive(Clone, Copy)]
pub enum Format {
    Toml,
    Yaml,
    Json,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_str()?.to_ascii_lowercase() {
            "toml" => Some(Self::Toml),
            "yaml" | "yml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            _ => None,
        }
    }
}

pub struct Source<'a> {
    path: &'a Path,
    format: Format,
    text: String,
}

impl<'a> Source<'a> {
    pub fn read(path: &'a Path) -> Result<Self> {
        let refuse = |message, hint| Error::new(message).at(path.display(), None).hint(hint);
        let format = Format::of(path).ok_or_else(|| {
            refuse("the name does not tell its format", "end it in .toml, .yaml, .yml or .json")
        })?;
        Ok(Self { path, format, text: read_text(path)? })
    }

    pub fn tree(&self) -> Result<Value> {
        let name = ["TOML", "YAML", "JSON"][self.format as usize];
        let tree: Value = self.run(std::marker::PhantomData).map_err(|(message, line)| {
            let written = line.and_then(|it| self.text.lines().nth(it - 1)).unwrap_or_default();
            let error = self.error(format!("this is not valid {name}: {message}"), line);
            error.hint(limit_hint(&message).unwrap_or(self.syntax_hint(written)))
        })?;
        tree.is_object().then_some(tree).ok_or_else(|| {
            let error = self.error("this is not a table of keys and values".into(), Some(1));
            error.hint("an experiment has at least `tasks` and `agents`")
        })
    }

    fn syntax_hint(&self, line: &str) -> &'static str {
        match self.format {
            _ if line.contains(['“', '”', '‘', '’']) => {
                "replace the curly quotes with straight ones"
            }
            // YAML's reader may stumble only on a later line.
            _ if self.text.contains(|it: char| it.is_whitespace() && !it.is_ascii()) => {
                "replace the file's non-breaking spaces with plain ones"
            }
            _ if self.text.starts_with("```") => "remove the Markdown fence around the text",
            Format::Toml => {
                "write each key once, as key = \"text\", key = 2 or key = [\"a\", \"b\"]"
            }
            Format::Yaml => {
                "write each key once, indent with spaces, and quote text that starts with * or @"
            }
            Format::Json => {
                "JSON takes double quotes, no comments and no comma after the last item"
            }
        }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        self.run(std::marker::PhantomData).map_err(|(message, line)| {
            // Each of the three readers quotes the key, and then lists the known ones.
            let words =
                message.split(['`', ',']).map(|it| it.trim().rsplit(' ').next().unwrap_or(it));
            let unknown = message.strip_prefix("unknown field `").and_then(|it| it.split_once('`'));
            match unknown {
                Some((key, _)) => {
                    let is_key =
                        |it: &&str| !["", "of", "or", "field", "expected", key].contains(it);
                    let known: Vec<_> = words.filter(is_key).collect();
                    let error = self.error(format!("`{key}` is not a known key here"), line);
                    error.hint(suggestion(key, known.into_iter()))
                }
                None => self
                    .error(in_words(&message), line)
                    .hint("`trialrun schema` gives each key's type"),
            }
        })
    }

    /// A problem of the key that `path` ends in. A list's items are keys by their number.
    pub fn problem(&self, path: &[String], message: String) -> Error {
        self.error(message, self.run(Seek(path)).err().and_then(|(_, line)| line))
    }

    fn error(&self, message: String, line: Option<usize>) -> Error {
        Error::new(message).at(self.path.display(), line)
    }

    fn run<'s, S: DeserializeSeed<'s>>(
        &'s self,
        seed: S,
    ) -> Result<S::Value, (String, Option<usize>)> {
        let text = &self.text;
        match self.format {
            Format::Toml => {
                let read = toml::Deserializer::parse(text).and_then(|it| seed.deserialize(it));
                read.map_err(|error| {
                    let line = error.span().map(|it| Lines::of(text.as_bytes()).at(it.start));
                    (error.message().trim_end().into(), line)
                })
            }
            Format::Json => {
                let mut reader = serde_json::Deserializer::from_str(text);
                let read = seed.deserialize(&mut reader).and_then(|it| reader.end().map(|()| it));
                read.map_err(|error| (without_place(&error), Some(error.line().max(1))))
            }
            Format::Yaml => {
                let read =
                    serde_saphyr::with_deserializer_from_str(text, |it| seed.deserialize(it));
                read.map_err(|error| {
                    let line = error.location().map(|it| it.line().max(1) as usize);
                    let message = without_place(error.without_snippet());
                    match message.contains("budget breached") {
                        true => ("it is too large or too complex".into(), line),
                        false => (message, line),
                    }
                })
            }
        }
    }
}

/// Rust's names for the kinds of number mean nothing to a user.
pub fn in_words(message: &str) -> String {
    let kinds = regex::regex!(r"(a nonzero )?\b(u32|u64|usize|f64)$");
    let words = |kind: &regex::Captures| match (kind.get(1), &kind[2]) {
        (_, "f64") => "a number",
        (Some(_), _) => "a whole number from 1 up",
        (None, _) => "a whole number from 0 up",
    };
    kinds.replace(message, words).into()
}

pub fn json_error(error: &serde_json::Error, path: &Path) -> Error {
    Error::new(without_place(error)).at(path.display(), Some(error.line().max(1)))
}

fn without_place(error: &impl ToString) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(&*text, |it| it.0).to_owned()
}

/// Fails at the key that it seeks, so that the format's own reader tells the line.
#[derive(Clone, Copy)]
struct Seek<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut keys: A) -> Result<(), A::Error> {
        let Some((first, rest)) = self.0.split_first() else {
            return Err(de::Error::custom("found"));
        };
        while let Some(key) = keys.next_key::<String>()? {
            match key == *first {
                true => keys.next_value_seed(Seek(rest))?,
                false => keys.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Some((first, rest)) = self.0.split_first() else {
            return Err(de::Error::custom("found"));
        };
        for _ in 0..first.parse().unwrap_or(0) {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(Seek(rest)).map(drop)
    }
}
