//! TOML values that know their line. A getter that meets a bad value reports it and gives `None`.

use std::fmt::Display;
use std::path::PathBuf;

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use trialrun_core::{Env, Error, Result};

use crate::report::Report;
use crate::text::{DEPTH_HINT, Lines, MAX_DEPTH, limit_hint, nearest, pasting_hint};

/// Linux starts no program that is given a longer `NAME=VALUE`.
const MAX_VARIABLE_BYTES: usize = (128 << 10) - 1;

pub struct Document<'a> {
    path: PathBuf,
    text: &'a str,
    lines: Lines,
    root: Spanned<DeValue<'a>>,
    report: &'a Report,
}

impl<'a> Document<'a> {
    pub fn parse(path: PathBuf, text: &'a str, report: &'a Report) -> Result<Self> {
        let lines = Lines::of(text.as_bytes());
        let table = DeTable::parse(text).map_err(|error| {
            let line = error.span().map(|span| lines.at(span.start));
            let source = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
            Error::new(format!("this is not valid TOML: {}", error.message().trim_end()))
                .at(path.display(), line)
                .hint(limit_hint(error.message()).unwrap_or(syntax_hint(source)))
        })?;
        let root = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
        if let Some(offset) = too_deep(&root, 0) {
            let error = Error::new("this value is nested too deep").hint(DEPTH_HINT);
            return Err(error.at(path.display(), Some(lines.at(offset))));
        }
        Ok(Self { path, text, lines, root, report })
    }

    pub fn root(&self) -> Value<'_> {
        Value { document: self, name: String::new(), value: Some(&self.root) }
    }
}

/// The library limits keys and brackets each alone, and their depths multiply.
fn too_deep(value: &Spanned<DeValue>, depth: usize) -> Option<usize> {
    match value.get_ref() {
        _ if depth > MAX_DEPTH => Some(value.span().start),
        DeValue::Array(items) => items.iter().find_map(|it| too_deep(it, depth + 1)),
        DeValue::Table(table) => table.values().find_map(|it| too_deep(it, depth + 1)),
        _ => None,
    }
}

fn syntax_hint(line: &str) -> &'static str {
    if let Some(hint) = pasting_hint(line) {
        hint
    } else if line.contains('\\') {
        "put text that holds backslashes in 'single quotes'"
    } else {
        "write each key once, as key = \"text\", key = 1.5 or key = true, under its [table]"
    }
}

/// The value of a key, which may be absent.
#[derive(Clone)]
pub struct Value<'a> {
    document: &'a Document<'a>,
    /// The dotted path to it.
    pub name: String,
    value: Option<&'a Spanned<DeValue<'a>>>,
}

impl<'a> Value<'a> {
    fn raw(&self) -> Option<&'a DeValue<'a>> {
        self.value.map(Spanned::get_ref)
    }

    fn child(&self, key: &str, value: Option<&'a Spanned<DeValue<'a>>>) -> Self {
        let name = if self.name.is_empty() { key.into() } else { [&self.name, ".", key].concat() };
        Self { document: self.document, name, value }
    }

    pub fn exists(&self) -> bool {
        self.value.is_some()
    }

    /// Present, and not an empty list, table or string, zero or false.
    pub fn asks_for_something(&self) -> bool {
        match self.raw() {
            None => false,
            Some(DeValue::Array(items)) => !items.is_empty(),
            Some(DeValue::Table(table)) => !table.is_empty(),
            Some(DeValue::String(text)) => !text.is_empty(),
            Some(DeValue::Boolean(flag)) => *flag,
            Some(other) => number(other) != Some(0.0),
        }
    }

    pub fn is_string(&self) -> bool {
        self.raw().is_some_and(DeValue::is_str)
    }

    pub fn is_list(&self) -> bool {
        self.raw().is_some_and(DeValue::is_array)
    }

    pub fn is_table(&self) -> bool {
        self.raw().is_some_and(DeValue::is_table)
    }

    /// `file:line`.
    pub fn place(&self) -> String {
        self.problem("").place.unwrap_or_default()
    }

    pub fn problem(&self, message: impl Display) -> Error {
        let line = self.value.map(|value| self.document.lines.at(value.span().start));
        Error::new(message).at(self.document.path.display(), line)
    }

    pub fn error(&self, message: impl Display, hint: impl Display) {
        self.document.report.error(self.problem(message).hint(hint));
    }

    pub fn warn(&self, message: impl Display, hint: impl Display) {
        self.document.report.warn(self.problem(message).hint(hint));
    }

    /// Reports a feature of the format that we cannot honour.
    pub fn refuse(&self, feature: &str, hint: &str) {
        self.error(format!("`{}`: {feature} not supported yet", self.name), hint);
    }

    /// Passes `converted` on, having reported it if a value is present but did not convert.
    pub fn expect<T>(&self, converted: Option<T>, expected: &str, example: &str) -> Option<T> {
        if let (None, Some(value)) = (&converted, self.value) {
            let written = self.document.text.get(value.span()).unwrap_or_default();
            let found = match value.get_ref() {
                DeValue::Table(_) => "a table",
                _ if written.len() > 60 || written.contains('\n') => "what is written here",
                _ => written,
            };
            let message = format!("`{}` must be {expected}, not {found}", self.name);
            self.error(message, format!("write it like {example}"));
        }
        converted
    }

    fn table(&self) -> Option<&'a DeTable<'a>> {
        let example = format!("[{}], with its keys on the lines below", self.name);
        self.expect(self.raw()?.as_table(), "a table", &example)
    }

    pub fn get(&self, key: &str) -> Self {
        self.child(key, self.table().and_then(|table| table.get(key)))
    }

    /// As [`Self::get`], but a table that lacks the key is reported.
    pub fn required(&self, key: &str) -> Self {
        let value = self.get(key);
        if self.is_table() && !value.exists() {
            let (message, hint) = match &*self.name {
                "" => (
                    format!("this file needs `{key}`"),
                    "add it; a key goes above any [table]".into(),
                ),
                name => (format!("`{name}` needs a `{key}`"), format!("add {key} = \"...\"")),
            };
            self.error(message, hint);
        }
        value
    }

    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        let entries = self.table().into_iter().flatten();
        entries
            .map(|(key, value)| (&**key.get_ref(), self.child(key.get_ref(), Some(value))))
            .collect()
    }

    pub fn entries_as_written(&self) -> Vec<(&'a str, Self)> {
        let mut entries = self.entries();
        entries.sort_by_key(|(_, it)| it.value.map(|it| it.span().start));
        entries
    }

    pub fn list(&self, example: &str) -> Option<Vec<Self>> {
        let items = self.expect(self.raw()?.as_array(), "a list", example)?;
        Some(items.iter().map(|item| Self { value: Some(item), ..self.clone() }).collect())
    }

    pub fn items(&self, example: &str) -> Vec<Self> {
        self.list(example).unwrap_or_default()
    }

    /// A list of tables.
    pub fn tables(&self) -> Vec<Self> {
        let example = format!("[[{}]], with two brackets, above each one's keys", self.name);
        let table =
            |item: &Self| item.expect(item.is_table().then(|| item.clone()), "tables", &example);
        self.items(&example).iter().filter_map(table).collect()
    }

    /// A list of strings; one string counts as a list of one.
    pub fn strings(&self) -> Vec<(&'a str, Self)> {
        let items = if self.is_string() { vec![self.clone()] } else { self.items(r#"["a", "b"]"#) };
        items.into_iter().filter_map(|item| Some((item.string()?, item))).collect()
    }

    /// A string that is not blank.
    pub fn string(&self) -> Option<&'a str> {
        let text = self.raw()?.as_str().filter(|it| !it.trim().is_empty() && !it.contains('\0'));
        self.expect(text, "some text", "\"this\", in quotes")
    }

    /// A string, or a number or boolean as text.
    pub fn scalar(&self) -> Option<String> {
        let text = match self.raw()? {
            DeValue::String(text) => Some(text.to_string()).filter(|it| !it.contains('\0')),
            DeValue::Float(float) => Some(float.as_str().into()),
            DeValue::Boolean(flag) => Some(flag.to_string()),
            other => integer(other).map(|it| it.to_string()),
        };
        self.expect(text, "text or a number", "\"this\", in quotes")
    }

    pub fn boolean(&self) -> Option<bool> {
        self.expect(self.raw()?.as_bool(), "true or false", "true, without quotes")
    }

    /// A finite number for which `allowed` holds.
    pub fn number(&self, expected: &str, example: &str, allowed: fn(f64) -> bool) -> Option<f64> {
        let number = number(self.raw()?).filter(|it| it.is_finite() && allowed(*it));
        self.expect(number, expected, example)
    }

    pub fn finite(&self) -> Option<f64> {
        self.number("a finite number", "0.5", |_| true)
    }

    pub fn not_negative(&self) -> Option<f64> {
        self.number("a number from 0 up", "0.5", |it| it >= 0.0)
    }

    /// Bounded, so that it fits any duration or deadline made from it.
    pub fn seconds(&self) -> Option<f64> {
        self.number("a number of seconds above 0, up to 1e9", "600", |it| it > 0.0 && it <= 1e9)
    }

    pub fn count(&self) -> Option<u32> {
        let whole = |it: f64| it.fract() == 0.0 && (1.0..=1e9).contains(&it);
        self.number("a whole number from 1 to 1e9", "8", whole).map(|it| it as u32)
    }

    /// What `choices` gives for this string, in any letter case.
    pub fn choice<T: Clone>(&self, choices: &[(&str, T)]) -> Option<T> {
        let word = self.string()?;
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
        if found.is_none() {
            let names = choices.iter().map(|(name, _)| *name);
            self.error(format!("`{}` cannot be \"{word}\"", self.name), suggestion(word, names));
        }
        found.map(|(_, choice)| choice.clone())
    }

    /// A user's name or id.
    pub fn user(&self) -> Option<String> {
        let user = match self.raw()? {
            DeValue::String(_) => return self.string().map(String::from),
            other => integer(other).and_then(|id| u32::try_from(id).ok()),
        };
        self.expect(user, "a user's name or id", "\"agent\" or 1000").map(|id| id.to_string())
    }

    pub fn env(&self) -> Env {
        let variable = |(name, value): (&str, Self)| {
            if name.is_empty() || name.contains(['=', '\0']) {
                value.error(format!("`{name}` cannot name a variable"), "write NAME = \"value\"");
            }
            let text = value.scalar()?;
            if name.len() + 1 + text.len() > MAX_VARIABLE_BYTES {
                let message = format!("`{name:.100}` is over the limit of 128 KiB for a variable");
                value.error(message, "put the text in a file");
            }
            Some((name.to_owned(), text))
        };
        self.entries().into_iter().filter_map(variable).collect()
    }

    /// Reports every key of this table that is not in `known`.
    pub fn allow_only(&self, known: &[&str]) {
        for (key, value) in self.entries().iter().filter(|(key, _)| !known.contains(key)) {
            let message = format!("`{}` is not a known key here", value.name);
            value.error(message, suggestion(key, known.iter().copied()));
        }
    }

    pub fn json_table(&self) -> serde_json::Map<String, serde_json::Value> {
        self.table().map(json_table).unwrap_or_default()
    }
}

pub fn suggestion<'a>(word: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match nearest(word, known.clone()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("use one of: {}", known.collect::<Vec<_>>().join(", ")),
    }
}

fn integer(value: &DeValue) -> Option<i64> {
    value.as_integer().and_then(|it| i64::from_str_radix(it.as_str(), it.radix()).ok())
}

fn number(value: &DeValue) -> Option<f64> {
    match value {
        DeValue::Float(float) => float.as_str().parse().ok(),
        DeValue::String(text) => text.trim().parse().ok(),
        other => integer(other).map(|it| it as f64),
    }
}

fn json_table(table: &DeTable) -> serde_json::Map<String, serde_json::Value> {
    table.iter().map(|(key, value)| (key.get_ref().to_string(), json(value.get_ref()))).collect()
}

/// What JSON cannot hold, such as a date or `inf`, becomes text.
fn json(value: &DeValue) -> serde_json::Value {
    match value {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Integer(it) => integer(value).map_or_else(|| it.to_string().into(), Into::into),
        DeValue::Float(it) => {
            number(value).filter(|it| it.is_finite()).map_or_else(|| it.as_str().into(), Into::into)
        }
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(items) => items.iter().map(|item| json(item.get_ref())).collect(),
        DeValue::Table(table) => json_table(table).into(),
    }
}
