//! What was asked. A query, a form and a JSON object all become the same named values.

use hyper::Method;
use hyper::http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use trialrun_core::{Context, Error, Result, TrialId};
use trialrun_plumbing::one_or_many;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// How the first part of a browser's paths begins.
pub const HOME: &str = "/~";

pub struct Request {
    pub method: Method,
    pub is_post: bool,
    pub is_api: bool,
    /// A page's script sent this form, and will show the refusal or go on to the next page.
    pub is_in_page: bool,
    /// The path's first part, if it is a home.
    pub home: String,
    /// As it was sent, without that and `/api`.
    pub path: String,
    /// The parts of the path that its route leaves open, decoded.
    pub parts: Vec<String>,
    pub values: Vec<(String, String)>,
    /// The name that was last typed into this browser.
    pub reviewer: Option<String>,
}

pub fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

pub fn cookie(head: &Parts, name: &str) -> Option<String> {
    // Another local server may have set one that is not ASCII.
    let all = String::from_utf8_lossy(head.headers.get("cookie")?.as_bytes());
    let mut all = all.split(';').filter_map(|it| it.trim().split_once('='));
    all.find(|it| it.0 == name).map(|it| decoded(it.1))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

/// As one part of a path or of a query.
pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Empty values are left out.
pub fn url<'a>(path: &str, values: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let values = values.into_iter().filter(|it| !it.1.is_empty());
    let pairs = Vec::from_iter(values.map(|it| format!("{}={}", encoded(it.0), encoded(it.1))));
    if pairs.is_empty() { path.into() } else { format!("{path}?{}", pairs.join("&")) }
}

impl Request {
    pub fn new(head: &Parts) -> Self {
        let path = head.uri.path();
        let first = path.match_indices('/').nth(1).map_or(0, |it| it.0);
        let (home, path) = path.split_at(if path.starts_with(HOME) { first } else { 0 });
        let api = path.strip_prefix("/api").filter(|it| it.starts_with('/'));
        let query = head.uri.query().unwrap_or_default();
        Self {
            method: head.method.clone(),
            is_post: head.method == Method::POST,
            is_api: api.is_some(),
            is_in_page: head.headers.contains_key("x-in-page"),
            home: home.into(),
            path: api.unwrap_or(path).into(),
            parts: Vec::new(),
            values: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            // No other port's page can set a cookie whose name it does not know.
            reviewer: cookie(head, &format!("reviewer{}", home.trim_start_matches('/')))
                .filter(|it| !it.is_empty()),
        }
    }

    pub fn read_body(&mut self, head: &Parts, body: &[u8]) -> Result<()> {
        let is_json = header(head, "content-type").is_some_and(|it| it.contains("json"));
        if body.is_empty() || !is_json {
            // A browser sends every line of a form with CRLF.
            let values = form_urlencoded::parse(body);
            self.values.extend(values.map(|it| (it.0.into(), it.1.replace("\r\n", "\n"))));
            return Ok(());
        }
        let object: Map<_, _> = serde_json::from_slice(body).context("expected a JSON object")?;
        for (name, value) in object {
            for item in one_or_many(&value) {
                match item {
                    Value::Null | Value::Bool(false) => {}
                    Value::String(text) => self.values.push((name.clone(), text.clone())),
                    other => self.values.push((name.clone(), other.to_string())),
                }
            }
        }
        Ok(())
    }

    /// Whether the path is of that pattern, whose `{NAME}` parts are then kept.
    pub fn fits(&mut self, pattern: &str) -> bool {
        let pairs = || pattern.split('/').zip(self.path.split('/'));
        let fits = pattern.split('/').count() == self.path.split('/').count()
            && pairs().all(|(wanted, part)| wanted == part || wanted.starts_with('{'));
        if fits {
            self.parts =
                pairs().filter(|it| it.0.starts_with('{')).map(|it| decoded(it.1)).collect();
        }
        fits
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.values.extract_if(.., |it| it.0 == name).last().map(|it| it.1)
    }

    /// Just as they were written.
    pub fn texts(&self, name: &str) -> Vec<&str> {
        self.values.iter().filter(|it| it.0 == name).map(|it| &*it.1).collect()
    }

    /// Trimmed, and without the empty ones.
    pub fn all(&self, name: &str) -> Vec<&str> {
        self.texts(name).into_iter().map(str::trim).filter(|it| !it.is_empty()).collect()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).pop()
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn needed(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| Error::new(format!("`{name}` is missing")))
    }

    /// `None` for a word that is neither. Python writes `True` and `False`.
    pub fn switch(&self, name: &str) -> Option<bool> {
        match &*self.text(name).to_lowercase() {
            "true" | "1" => Some(true),
            "false" | "0" | "" => Some(false),
            _ => None,
        }
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.switch(name) == Some(true)
    }

    pub fn number(&self, name: &str) -> Result<Option<usize>> {
        self.get(name).map(str::parse).transpose().context(format_args!("`{name}` is not a count"))
    }

    pub fn offset(&self) -> Result<usize> {
        Ok(self.number("offset")?.unwrap_or(0))
    }

    /// An enum's variant, by its name in JSON or on a page.
    pub fn choice<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let read = |it: &str| serde_json::from_value(it.replace('-', "_").into());
        self.get(name).map(read).transpose().context(format_args!("cannot read `{name}`"))
    }

    /// From the first two parts.
    pub fn trial(&self) -> Result<TrialId> {
        self.parts[..2].join("/").parse()
    }

    /// This address with one value changed, or removed if it is empty.
    pub fn with(&self, name: &str, value: &str) -> String {
        let kept = self.values.iter().filter(|it| it.0 != name && it.0 != "offset");
        url(&self.path, kept.map(|it| (&*it.0, &*it.1)).chain([(name, value)]))
    }
}
