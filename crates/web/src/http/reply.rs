//! What is answered.

use maud::{DOCTYPE, Markup, html};
use regex::bytes::regex;
use serde_json::{Value, json};
use trialrun_core::Error;

use super::{Request, encoded};
use crate::ui::Screen;

const HTML: &str = "text/html; charset=utf-8";
const PAGE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    style-src-attr 'unsafe-inline'; img-src 'self' data:; frame-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
/// For what an agent wrote: it has no origin, runs no script, sends no form and loads nothing.
const ARTIFACT_POLICY: &str = "sandbox; default-src 'none'; style-src 'unsafe-inline'; \
    img-src data:; font-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'";

pub type Answered = Result<Answer, Failure>;

pub enum Answer {
    Screen(Screen),
    Reply(Reply),
}

pub struct Reply {
    pub status: u16,
    pub kind: &'static str,
    pub policy: &'static str,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

pub struct Failure {
    pub status: u16,
    pub errors: Vec<Error>,
}

impl Reply {
    pub fn new(kind: &'static str, body: impl Into<Vec<u8>>) -> Self {
        Self { status: 200, kind, policy: PAGE_POLICY, headers: Vec::new(), body: body.into() }
    }

    pub fn html(page: Markup) -> Self {
        Self::new(HTML, page.into_string())
    }

    pub fn json(value: &Value) -> Self {
        Self::new("application/json", value.to_string())
    }

    /// Moves the workbench's own addresses under `home`. No text can pass for one, since a page's
    /// quotation marks are escaped everywhere but around attributes.
    pub fn under(mut self, home: &str) -> Self {
        let address = regex!(r#"( (?:href|src|action)=")/"#);
        if self.kind == HTML && self.policy == PAGE_POLICY {
            self.body = address.replace_all(&self.body, format!("${{1}}{home}/").as_bytes()).into();
        }
        let onward = self.headers.iter_mut().filter(|it| ["x-page", "location"].contains(&it.0));
        onward.for_each(|it| it.1.insert_str(0, home));
        self
    }

    /// With no type, it is a download of that name.
    pub fn untrusted(name: &str, kind: Option<&'static str>, bytes: Vec<u8>) -> Self {
        let how = if kind.is_some() { "inline" } else { "attachment" };
        let disposition = format!("{how}; filename*=UTF-8''{}", encoded(name));
        Self {
            policy: ARTIFACT_POLICY,
            headers: vec![("content-disposition", disposition)],
            ..Self::new(kind.unwrap_or("application/octet-stream"), bytes)
        }
    }
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        Self::Reply(reply)
    }
}

impl Request {
    /// The same values, as JSON or as a page.
    pub fn answer(
        &self,
        values: impl FnOnce() -> Value,
        page: impl FnOnce() -> Result<Screen, Error>,
    ) -> Answered {
        Ok(if self.is_api { Reply::json(&values()).into() } else { Answer::Screen(page()?) })
    }

    /// Something was changed, and `page` shows the result.
    pub fn done(&self, page: String, mut values: Value) -> Answered {
        values["page"] = page.clone().into();
        let (status, header) = if self.is_in_page { (200, "x-page") } else { (303, "location") };
        let onward = Reply { status, headers: vec![(header, page)], ..Reply::new(HTML, "") };
        Ok(if self.is_api { Reply::json(&values) } else { onward }.into())
    }
}

impl Failure {
    pub fn new(status: u16, error: Error) -> Self {
        Self { status, errors: vec![error] }
    }

    /// With nothing of the workbench around it.
    pub fn bare(self, is_api: bool) -> Reply {
        let page = html! {
            (DOCTYPE)
            html lang="en" style="color-scheme: light dark; font: 16px/1.5 system-ui" {
                head { meta charset="utf-8"; title { "trialrun" } link rel="icon" href="data:,"; }
                body { main style="margin: 20vh auto; max-width: 36rem" {
                    h1 { "trialrun" }
                    (crate::ui::problems(&self.errors))
                } }
            }
        };
        let json = || Reply::json(&json!({ "errors": self.errors }));
        Reply { status: self.status, ..if is_api { json() } else { Reply::html(page) } }
    }
}

impl From<Vec<Error>> for Failure {
    fn from(errors: Vec<Error>) -> Self {
        let is_absent =
            |it: &Error| it.message.starts_with("there is no ") || it.message.contains("` has no ");
        Self { status: if errors.iter().all(is_absent) { 404 } else { 400 }, errors }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        vec![error].into()
    }
}
