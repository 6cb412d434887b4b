//! ACL, and JSON, which it nearly contains, as a tree that knows its lines.
//! Not `a3s-acl`: the same tree must serve JSON, and give the line of a bad value.

use std::fmt::Display;
use std::path::Path;
use std::rc::Rc;

use trialrun_core::{Error, Result};

use crate::document::suggestion;
use crate::experiment::json_error;
use crate::text::pasting_hint;

const MAX_DEPTH: usize = 32;

pub struct Node {
    name: String,
    pub label: Option<String>,
    value: Value,
    file: Rc<Path>,
    line: usize,
}

enum Value {
    Null,
    Text(String),
    Number(f64),
    List(Vec<Node>),
    Block(Vec<Node>),
    /// A boolean or a call, which nothing here reads.
    Other,
}

impl Node {
    pub fn acl(text: &str, file: &Path) -> Result<Self> {
        let mut parser = Parser { rest: text, file: file.into(), line: 1, is_json: false };
        let value = Value::Block(parser.items(None, 0)?);
        Ok(Self { name: "this file".into(), label: None, value, file: parser.file, line: 1 })
    }

    pub fn json(text: &str, file: &Path) -> Result<Self> {
        serde_json::from_str::<serde_json::Value>(text).map_err(|it| json_error(&it, file))?;
        Parser { rest: text, file: file.into(), line: 1, is_json: true }.value("this file", 0)
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.file.display(), self.line)
    }

    pub fn error(&self, message: impl Display) -> Error {
        Error::new(message).at(self.file.display(), Some(self.line))
    }

    fn children(&self) -> &[Node] {
        match &self.value {
            Value::Block(children) => children,
            _ => &[],
        }
    }

    pub fn all<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a Node> {
        self.children().iter().filter(move |it| it.name == key)
    }

    /// Of a repeated key, the last counts.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.all(key).last().filter(|it| !matches!(it.value, Value::Null))
    }

    pub fn need(&self, key: &str) -> Result<&Node> {
        self.get(key).ok_or_else(|| self.error(format!("`{key}` is missing")).hint("add it here"))
    }

    /// Refuses other keys than these, which spaces part, and a block that comes twice.
    pub fn only(&self, keys: &str) -> Result<&Self> {
        let Value::Block(children) = &self.value else { return Err(self.is_not("a block")) };
        let mut blocks = std::collections::HashSet::new();
        for child in children {
            let name = &child.name;
            if !keys.split_whitespace().any(|it| it == name) {
                let error = child.error(format!("`{name}` is not known here"));
                return Err(error.hint(suggestion(name, keys.split_whitespace())));
            }
            if matches!(child.value, Value::Block(_)) && !blocks.insert((name, &child.label)) {
                return Err(child.error(format!("this `{name}` comes twice")).hint("remove one"));
            }
        }
        Ok(self)
    }

    pub fn is_not(&self, expected: &str) -> Error {
        self.error(format!("`{}` must be {expected}", self.name))
    }

    pub fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(text.trim()),
            _ => Err(self.is_not("text in quotes")),
        }
    }

    pub fn word(&self) -> Result<&str> {
        Some(self.text()?).filter(|it| !it.is_empty()).ok_or_else(|| self.is_not("filled in"))
    }

    pub fn number(&self) -> Result<f64> {
        match self.value {
            Value::Number(number) => Ok(number),
            _ => Err(self.is_not("a number")),
        }
    }

    pub fn seconds(&self) -> Result<f64> {
        Some(self.number()?).filter(|it| *it > 0.0).ok_or_else(|| self.is_not("above 0"))
    }

    pub fn list(&self) -> Result<&[Node]> {
        match &self.value {
            Value::List(items) => Ok(items),
            _ => Err(self.is_not("a list")),
        }
    }

    /// The one of these words, which spaces part, that it is.
    pub fn one_of(&self, words: &'static str) -> Result<&'static str> {
        let text = self.text()?;
        words.split_whitespace().find(|it| it.eq_ignore_ascii_case(text)).ok_or_else(|| {
            self.error(format!("`{}` cannot be \"{text}\"", self.name))
                .hint(suggestion(text, words.split_whitespace()))
        })
    }

    /// The first word is the default.
    pub fn choice(&self, key: &str, words: &'static str) -> Result<&'static str> {
        let default = words.split(' ').next().unwrap_or(words);
        self.get(key).map_or(Ok(default), |it| it.one_of(words))
    }

    /// A path that stays within its folder, without `./` or a last `/`.
    pub fn relative(&self) -> Result<String> {
        let text = self.word()?;
        if text.starts_with('/') || text.contains('\\') || text.split('/').any(|it| it == "..") {
            return Err(self.is_not("a relative path, without `..` or backslashes"));
        }
        Ok(crate::ignore_file::within_root(text))
    }

    pub fn absolute(&self) -> Result<String> {
        let path = self.text()?.strip_prefix('/').ok_or_else(|| self.is_not("an absolute path"))?;
        Ok(format!("/{}", crate::ignore_file::within_root(path)))
    }
}

struct Parser<'a> {
    rest: &'a str,
    file: Rc<Path>,
    line: usize,
    is_json: bool,
}

impl<'a> Parser<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count();
        taken
    }

    fn take_while(&mut self, holds: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|it| !holds(it)).unwrap_or(self.rest.len()))
    }

    /// The next character past spaces, commas and comments.
    fn peek(&mut self) -> Option<char> {
        loop {
            self.take_while(|it| it.is_whitespace() || it == ',');
            if !self.rest.starts_with(['#', '/']) {
                return self.rest.chars().next();
            }
            self.take_while(|it| it != '\n');
        }
    }

    fn skips(&mut self, mark: char) -> bool {
        self.peek() == Some(mark) && !self.take(1).is_empty()
    }

    fn error(&self, message: impl Display, line: usize) -> Error {
        let hint = pasting_hint(self.rest.lines().next().unwrap_or_default());
        let error = Error::new(message).at(self.file.display(), Some(line));
        error.hint(hint.unwrap_or("ACL has `key = value` and `name \"label\" { ... }`"))
    }

    fn word(&mut self, expected: &str) -> Result<&'a str> {
        match self.take_while(|it| it.is_ascii_alphanumeric() || "_-+.".contains(it)) {
            "" => Err(self.error(format!("expected {expected}"), self.line)),
            word => Ok(word),
        }
    }

    fn string(&mut self) -> Result<Option<String>> {
        let Some(quote @ ('"' | '\'')) = self.peek() else { return Ok(None) };
        let (mut text, mut chars) = (String::new(), self.rest.char_indices().skip(1));
        while let Some((at, char)) = chars.next() {
            match char {
                _ if char == quote => {
                    let written = self.take(at + 1);
                    let as_json = self.is_json.then(|| serde_json::from_str(written).ok());
                    return Ok(Some(as_json.flatten().unwrap_or(text)));
                }
                '\\' => match chars.next().map_or('\\', |it| it.1) {
                    'n' => text.push('\n'),
                    'r' => text.push('\r'),
                    't' => text.push('\t'),
                    same @ ('\\' | '"') => text.push(same),
                    other => text.extend(['\\', other]),
                },
                _ => text.push(char),
            }
        }
        Err(self.error("this quote is never closed", self.line))
    }

    /// Whether more comes before the mark that closes what was opened on `line`.
    fn goes_on(&mut self, close: Option<char>, line: usize) -> Result<bool> {
        match (self.peek(), close) {
            (None, Some(close)) => {
                Err(self.error(format!("the `{close}` of this is missing"), line))
            }
            (next, close) => Ok(next.is_some() && !close.is_some_and(|it| self.skips(it))),
        }
    }

    fn items(&mut self, close: Option<char>, depth: usize) -> Result<Vec<Node>> {
        let (mut items, opened) = (Vec::new(), self.line);
        while self.goes_on(close, opened)? {
            let line = self.line;
            let name = match self.string()? {
                Some(name) => name.trim().to_lowercase(),
                None => self.word("a key")?.to_lowercase(),
            };
            let is_attribute = self.skips('=') || self.skips(':');
            let label = if is_attribute { None } else { self.string()? };
            if !is_attribute && self.peek() != Some('{') {
                return Err(self.error(format!("expected `=` or `{{` after `{name}`"), line));
            }
            let label = label.map(|it| it.trim().into());
            items.push(Node { label, line, ..self.value(&name, depth)? });
        }
        Ok(items)
    }

    fn values(&mut self, name: &str, close: char, depth: usize) -> Result<Vec<Node>> {
        let (mut values, opened) = (Vec::new(), self.line);
        while self.goes_on(Some(close), opened)? {
            values.push(self.value(name, depth)?);
        }
        Ok(values)
    }

    fn value(&mut self, name: &str, depth: usize) -> Result<Node> {
        self.peek();
        let line = self.line;
        let value = if depth > MAX_DEPTH {
            return Err(self.error(format!("this is nested over {MAX_DEPTH} deep"), line));
        } else if self.skips('{') {
            Value::Block(self.items(Some('}'), depth + 1)?)
        } else if self.skips('[') {
            Value::List(self.values(name, ']', depth + 1)?)
        } else if let Some(text) = self.string()? {
            Value::Text(text)
        } else {
            let word = self.word("a value")?.to_lowercase();
            match (&*word, word.parse::<f64>()) {
                ("null", _) => Value::Null,
                ("true" | "false", _) => Value::Other,
                (_, Ok(number)) if number.is_finite() => Value::Number(number),
                _ if self.skips('(') => self.values(name, ')', depth + 1).map(|_| Value::Other)?,
                _ => return Err(self.error(format!("the value of `{name}` needs quotes"), line)),
            }
        };
        Ok(Node { name: name.into(), label: None, value, file: self.file.clone(), line })
    }
}
