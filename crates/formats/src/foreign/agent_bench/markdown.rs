//! The little of Markdown that these files rely on: headings, and lines of `Name: value`.

use std::fmt::Display;
use std::path::Path;

use trialrun_core::{Error, Result};

use super::{name, parent};
use crate::folder::Folder;
use crate::report::Report;
use crate::text::nearest;

/// A file, or one section of it.
#[derive(Clone)]
pub struct Page<'a> {
    path: &'a Path,
    lines: Vec<Line<'a>>,
}

#[derive(Clone, Copy)]
struct Line<'a> {
    number: usize,
    text: &'a str,
    is_code: bool,
}

/// The value of a `Name: value` line.
pub struct Field<'a> {
    path: &'a Path,
    line: usize,
    name: &'a str,
    pub value: &'a str,
}

pub fn read(file: &Path) -> Result<String> {
    Folder::on_disk(&parent(file))?.required_text(&name(file), "check the path")
}

/// Lower-case letters and digits, with one hyphen for each run of anything else.
pub fn key(text: &str) -> String {
    let text = text.to_lowercase();
    let words = text.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    Vec::from_iter(words).join("-")
}

impl<'a> Page<'a> {
    pub fn new(path: &'a Path, text: &'a str) -> Self {
        let mut fence: Option<&str> = None;
        let line = |(text, number): (&'a str, usize)| {
            let start = text.trim();
            let rest = ['`', '~']
                .map(|it| start.trim_start_matches(it))
                .into_iter()
                .min_by_key(|it| it.len());
            let (marks, rest) = start.split_at(start.len() - rest.map_or(0, str::len));
            let was_code = fence.is_some();
            fence = match fence {
                Some(open) => (!marks.starts_with(open) || !rest.is_empty()).then_some(open),
                None => (marks.len() >= 3 && !rest.contains('`')).then_some(marks),
            };
            Line { number, text, is_code: was_code || fence.is_some() }
        };
        Self { path, lines: text.lines().zip(1..).map(line).collect() }
    }

    pub fn title(&self) -> Option<&'a str> {
        self.lines.iter().find_map(|it| it.heading("#"))
    }

    /// The section of this name, or else the first whose name begins so.
    pub fn section(&self, name: &str) -> Option<Self> {
        let wanted = key(name);
        let headings = || self.lines.iter().map(|it| it.heading("##").map(key));
        let start = headings()
            .position(|it| it.as_ref() == Some(&wanted))
            .or_else(|| headings().position(|it| it.is_some_and(|it| it.starts_with(&wanted))))?;
        let lines = self.lines[start + 1..].iter().take_while(|it| it.heading("##").is_none());
        Some(Self { path: self.path, lines: lines.copied().collect() })
    }

    /// A section that is absent has no lines.
    pub fn within(&self, name: &str) -> Self {
        self.section(name).unwrap_or(Self { path: self.path, lines: Vec::new() })
    }

    pub fn text(&self) -> String {
        Vec::from_iter(self.lines.iter().map(|it| it.text.trim_end())).join("\n").trim().into()
    }

    fn fields(&self) -> impl Iterator<Item = Field<'a>> {
        self.lines.iter().filter(|it| !it.is_code && !it.text.starts_with('#')).filter_map(|it| {
            let (name, value) = it.text.split_once(':')?;
            Some(Field { path: self.path, line: it.number, name: name.trim(), value: value.trim() })
        })
    }

    /// The first of this name, unless it is empty or says `none`.
    pub fn field(&self, name: &str) -> Option<Field<'a>> {
        let found = self.fields().find(|it| it.is(name));
        found.filter(|it| !it.value.is_empty() && !it.value.eq_ignore_ascii_case("none"))
    }

    /// A misspelt name would silently give a default.
    pub fn allow_only(&self, known: &[&str], report: &Report) {
        for field in self.fields().filter(|it| known.iter().all(|name| !it.is(name))) {
            let error = field.error(format!("`{}` is not known here", field.name));
            match nearest(field.name, known.iter().copied()) {
                Some(near) => report.error(error.hint(format!("did you mean `{near}`?"))),
                None => {
                    report.warn(error.hint(format!("it is ignored; known: {}", known.join(", "))))
                }
            }
        }
    }

    /// So would a misspelt heading.
    pub fn check_headings(&self, known: &[&str], report: &Report) {
        let absent = Vec::from_iter(known.iter().copied().filter(|it| self.section(it).is_none()));
        for (line, heading) in self.lines.iter().filter_map(|it| Some((it, it.heading("##")?))) {
            let is_known = known.iter().any(|it| key(heading).starts_with(&key(it)));
            if let Some(near) = nearest(heading, absent.iter().copied()).filter(|_| !is_known) {
                let error = Error::new(format!("`{heading}` is not a known section"));
                let error = error.at(self.path.display(), Some(line.number));
                report.error(error.hint(format!("did you mean `{near}`?")));
            }
        }
    }
}

impl<'a> Line<'a> {
    fn heading(&self, marks: &str) -> Option<&'a str> {
        let rest = self.text.trim().strip_prefix(marks).filter(|_| !self.is_code)?;
        rest.starts_with(char::is_whitespace).then(|| rest.trim())
    }
}

impl Field<'_> {
    fn is(&self, name: &str) -> bool {
        Vec::from_iter(self.name.split_whitespace()).join(" ").eq_ignore_ascii_case(name)
    }

    pub fn error(&self, message: impl Display) -> Error {
        Error::new(message).at(self.path.display(), Some(self.line))
    }

    fn refuse(&self, wanted: impl Display) -> Error {
        self.error(format!("`{}` cannot be `{:.80}`", self.name, self.value))
            .hint(format!("give {wanted}"))
    }

    pub fn choice(&self, choices: &[&'static str]) -> Result<&'static str> {
        let found = choices.iter().copied().find(|it| self.value.eq_ignore_ascii_case(it));
        found.ok_or_else(|| self.refuse(format!("one of: {}", choices.join(", "))))
    }

    /// A shell would take a pasted space for part of a word, and fail in every trial.
    pub fn command(&self) -> Result<&str> {
        let is_plain = !self.value.contains(|it: char| it.is_whitespace() && !it.is_ascii());
        is_plain.then_some(self.value).ok_or_else(|| self.refuse("it with no non-breaking space"))
    }

    pub fn flag(&self) -> Result<bool> {
        self.choice(&["yes", "no", "true", "false", "1", "0"])
            .map(|it| matches!(it, "yes" | "true" | "1"))
    }

    pub fn amount(&self) -> Result<f64> {
        let amount = self.value.parse().ok().filter(|it: &f64| it.is_finite() && *it > 0.0);
        amount.ok_or_else(|| self.refuse("a number above 0, with no unit"))
    }

    pub fn count(&self) -> Result<u32> {
        let count = self.value.parse().ok().filter(|it| *it > 0);
        count.ok_or_else(|| self.refuse("a whole number above 0"))
    }
}
