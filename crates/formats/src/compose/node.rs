//! YAML values that know their line. A getter that meets a bad value reports it and gives `None`.

use std::fmt::{self, Display};
use std::path::PathBuf;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde_saphyr::Spanned;
use trialrun_core::{Error, Result};

use super::variables::Variables;
use crate::report::Report;
use crate::text::pasting_hint;

/// These count what aliases stand for too.
const MAX_NODES: usize = 10_000;
const MAX_SCALAR_BYTES: usize = 2 << 20;

const SYNTAX_HINT: &str = "write one document of `key: value` lines, indented with spaces, each \
    key once; with its aliases expanded it may hold 10,000 values and 2 MiB";

pub struct File<'a> {
    path: PathBuf,
    root: Spanned<Yaml>,
    pub variables: Variables,
    pub report: &'a Report,
}

enum Yaml {
    Null,
    Scalar(String),
    List(Vec<Spanned<Yaml>>),
    Map(Vec<(Spanned<String>, Spanned<Yaml>)>),
}

impl<'a> File<'a> {
    pub fn parse(
        path: PathBuf,
        text: &str,
        variables: Variables,
        report: &'a Report,
    ) -> Result<Self> {
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_nodes: MAX_NODES,
                max_total_scalar_bytes: MAX_SCALAR_BYTES,
            },
            strict_booleans: true,
            legacy_octal_numbers: true,
            reject_unsupported_tags: true,
            with_snippet: false,
        };
        let root = serde_saphyr::from_str_with_options(text, options).map_err(|error| {
            let line = error.location().map(|it| it.line().max(1) as usize);
            let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let cause = cause.split_once(" at line ").map_or(&*cause, |it| it.0);
            // The parser may notice only on the next line.
            let near = text.lines().zip(1..).take(line.unwrap_or(0));
            let mut near = near.filter(|(_, number)| Some(number + 1) >= line);
            let (line, hint) = (near
                .find_map(|(it, number)| Some((Some(number), pasting_hint(it)?))))
            .unwrap_or((line, SYNTAX_HINT));
            Error::new(format!("cannot read this as YAML: {cause}"))
                .at(path.display(), line)
                .hint(hint)
        })?;
        Ok(Self { path, root, variables, report })
    }

    pub fn root(&self) -> Node<'_> {
        Node { file: self, name: String::new(), line: 1, value: Some(&self.root.value) }
    }
}

/// The value of a key, which may be absent.
#[derive(Clone)]
pub struct Node<'a> {
    pub file: &'a File<'a>,
    /// The dotted path to it.
    pub name: String,
    line: usize,
    value: Option<&'a Yaml>,
}

impl<'a> Node<'a> {
    /// Present, and not null.
    pub fn exists(&self) -> bool {
        !matches!(self.value, None | Some(Yaml::Null))
    }

    /// Present, and neither empty nor false.
    pub fn asks_for_something(&self) -> bool {
        match self.value {
            None | Some(Yaml::Null) => false,
            Some(Yaml::Scalar(text)) => !matches!(text.as_str(), "" | "false"),
            Some(Yaml::List(items)) => !items.is_empty(),
            Some(Yaml::Map(entries)) => !entries.is_empty(),
        }
    }

    pub fn is_list(&self) -> bool {
        matches!(self.value, Some(Yaml::List(_)))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Some(Yaml::Map(_)))
    }

    pub fn problem(&self, message: impl Display) -> Error {
        Error::new(message).at(self.file.path.display(), Some(self.line))
    }

    pub fn error(&self, message: impl Display, hint: impl Display) {
        self.file.report.error(self.problem(format!("`{}`: {message}", self.name)).hint(hint));
    }

    pub fn warn(&self, message: impl Display, hint: impl Display) {
        self.file.report.warn(self.problem(format!("`{}`: {message}", self.name)).hint(hint));
    }

    /// The value, or `None` once its error is noted, at this line unless it has a place.
    pub fn ok<T>(&self, result: Result<T>) -> Option<T> {
        self.file.report.ok(result.map_err(|error| match error.place {
            Some(_) => error,
            None => Error {
                hint: error.hint,
                ..self.problem(format!("`{}`: {}", self.name, error.message))
            },
        }))
    }

    /// Passes `converted` on, having reported it if a value is present but did not convert.
    pub fn expect<T>(&self, converted: Option<T>, expected: &str, example: &str) -> Option<T> {
        if converted.is_none() && self.exists() {
            let subject =
                if self.name.is_empty() { "the file" } else { &format!("`{}`", self.name) };
            let error = self.problem(format!("{subject} must be {expected}"));
            self.file.report.error(error.hint(format!("write it like {example}")));
        }
        converted
    }

    fn map(&self) -> &'a [(Spanned<String>, Spanned<Yaml>)] {
        let entries = if let Some(Yaml::Map(entries)) = self.value { Some(entries) } else { None };
        self.expect(entries, "a mapping", "`key: value`, with a space").map_or(&[], Vec::as_slice)
    }

    fn child(&self, key: &str, entry: Option<&'a (Spanned<String>, Spanned<Yaml>)>) -> Self {
        Self {
            file: self.file,
            name: if self.name.is_empty() { key.into() } else { format!("{}.{key}", self.name) },
            line: entry.map_or(self.line, |(key, _)| key.defined.line() as usize),
            value: entry.map(|(_, value)| &value.value),
        }
    }

    pub fn get(&self, key: &str) -> Self {
        self.child(key, self.map().iter().find(|(name, _)| name.value == key))
    }

    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        self.map().iter().map(|it| (&*it.0.value, self.child(&it.0.value, Some(it)))).collect()
    }

    /// Anything but a list counts as a list of one.
    pub fn items(&self) -> Vec<Self> {
        let item = |it: &'a Spanned<Yaml>| Self {
            line: it.defined.line() as usize,
            value: Some(&it.value),
            ..self.clone()
        };
        match self.value {
            Some(Yaml::List(items)) => items.iter().map(item).collect(),
            _ => self.exists().then(|| self.clone()).into_iter().collect(),
        }
    }

    /// A list of names, or a mapping from names to their settings.
    pub fn named(&self) -> Vec<(String, Self)> {
        if self.is_map() {
            return self.entries().into_iter().map(|(name, node)| (name.into(), node)).collect();
        }
        let bare = |item: Self| Some((item.text()?, Self { value: None, ..item }));
        self.items().into_iter().filter_map(bare).collect()
    }

    /// With its variables not yet filled in.
    pub fn written(&self) -> Option<&'a str> {
        let text = match self.value? {
            Yaml::Scalar(text) if !text.contains('\0') => Some(text.as_str()),
            _ => None,
        };
        self.expect(text, "text or a number", "\"this\", in quotes")
    }

    pub fn text(&self) -> Option<String> {
        self.ok(self.file.variables.fill(self.written()?))
    }

    pub fn parsed<T>(
        &self,
        parse: impl Fn(&str) -> Option<T>,
        expected: &str,
        example: &str,
    ) -> Option<T> {
        self.expect(parse(&self.text()?), expected, example)
    }

    pub fn flag(&self) -> Option<bool> {
        let parse = |text: &str| match &*text.to_lowercase() {
            "true" | "yes" | "on" | "y" => Some(true),
            "false" | "no" | "off" | "n" => Some(false),
            _ => None,
        };
        self.parsed(parse, "true or false", "true")
    }
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor)
    }
}

struct Visitor;

/// Compose too gives a program `1.5` for an unquoted `1.50`.
macro_rules! as_text {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $kind) -> Result<Yaml, E> {
            Ok(Yaml::Scalar(value.to_string()))
        }
    )*};
}

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Yaml;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, a number, a list or a mapping")
    }

    as_text!(visit_str: &str, visit_bool: bool, visit_f64: f64, visit_i64: i64, visit_u64: u64);
    as_text!(visit_i128: i128, visit_u128: u128);

    fn visit_unit<E: de::Error>(self) -> Result<Yaml, E> {
        Ok(Yaml::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Yaml, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Yaml::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Yaml, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Yaml::Map)
    }
}
