//! JSON values that know their line. A getter that meets a bad value reports it and gives `None`.

use serde_json::Value;

use crate::experiment::source::Source;
use crate::report::Report;
use crate::text::nearest;

/// Bounded, so that sums are finite and times fit a duration.
const MOST: f64 = 1e9;

#[derive(Clone)]
pub struct Node<'a> {
    source: &'a Source<'a>,
    report: &'a Report,
    /// To it, or to the table that lacks it.
    path: Vec<String>,
    name: &'a str,
    /// Null if it is absent.
    value: &'a Value,
    is_written: bool,
}

/// Give or take letter case and stray spaces.
pub fn entry<'a>(table: &'a Value, key: &str) -> Option<(&'a String, &'a Value)> {
    let table = table.as_object()?;
    table
        .get_key_value(key)
        .or_else(|| table.iter().find(|it| it.0.trim().eq_ignore_ascii_case(key)))
}

impl<'a> Node<'a> {
    pub fn root(source: &'a Source<'a>, value: &'a Value, report: &'a Report) -> Self {
        Self { source, report, path: Vec::new(), name: "", value, is_written: true }
    }

    fn child(&self, step: Option<String>, name: &'a str, value: &'a Value) -> Self {
        let is_written = step.is_some();
        let path = self.path.iter().cloned().chain(step).collect();
        Self { path, name, value, is_written, ..*self }
    }

    pub fn exists(&self) -> bool {
        !self.value.is_null()
    }

    pub fn error(&self, message: String, hint: &str) {
        self.report.error(self.source.problem(&self.path, message).hint(hint));
    }

    /// Passes `converted` on, having reported it if it is `None`.
    pub fn expect<T>(&self, converted: Option<T>, expected: &str, example: &str) -> Option<T> {
        if converted.is_none() {
            let message = match self.is_written {
                true => format!(
                    "`{}` must be {expected}, not {:.60}",
                    self.name,
                    self.value.to_string()
                ),
                false => format!("`{}` is missing", self.name),
            };
            self.error(message, &format!("write it like \"{}\": {example}", self.name));
        }
        converted
    }

    pub fn get(&self, key: &'a str) -> Self {
        let found = entry(self.value, key);
        self.child(found.map(|it| it.0.clone()), key, found.map_or(&Value::Null, |it| it.1))
    }

    /// The values of a table's keys. Others are ignored, with a warning if one seems misspelt.
    pub fn fields<const N: usize>(&self, keys: [&'a str; N]) -> [Self; N] {
        let table = self.exists().then(|| self.expect(self.value.as_object(), "a table", "{...}"));
        for written in table.flatten().into_iter().flat_map(|it| it.keys()) {
            if let Some(meant) = nearest(written, keys)
                && entry(self.value, meant).is_none()
            {
                let path = [&self.path[..], std::slice::from_ref(written)].concat();
                let warning = self.source.problem(&path, format!("`{written}` is ignored"));
                self.report.warn(warning.hint(format!("did you mean `{meant}`?")));
            }
        }
        keys.map(|key| self.get(key))
    }

    /// Of a list that must have some.
    pub fn items(&self) -> Vec<Self> {
        let list = self.value.as_array().filter(|it| (1..=1000).contains(&it.len()));
        let items = self.expect(list, "a list of 1 to 1000 items", "[...]").into_iter().flatten();
        items.enumerate().map(|(at, it)| self.child(Some(at.to_string()), self.name, it)).collect()
    }

    pub fn text(&self) -> Option<&'a str> {
        let text = self.value.as_str().map(str::trim);
        let text = text.filter(|it| !it.is_empty() && !it.contains(char::is_control));
        self.expect(text, "one line of text", "\"text\"")
    }

    /// For a value that only describes, and so cannot be wrong.
    pub fn remark(&self) -> Option<&'a str> {
        self.value.as_str()
    }

    /// `None` also if it is absent, which is no error.
    pub fn number(&self, expected: &str, allowed: fn(f64) -> bool) -> Option<f64> {
        let number = self.value.as_f64().or_else(|| self.value.as_str()?.trim().parse().ok());
        let number = number.filter(|it| (0.0..=MOST).contains(it) && allowed(*it));
        self.is_written.then(|| self.expect(number, expected, "3"))?
    }
}
