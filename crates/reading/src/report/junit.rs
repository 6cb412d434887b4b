use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion, escape};
use trialrun_core::{Error, Result};

use super::{Checks, FAILED, PASSED, SKIPPED};
use crate::text::shorten;

const MAX_DEPTH: usize = 64;

pub(super) fn read(text: &str) -> Option<Result<Checks>> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let root = loop {
        match reader.read_event().ok()? {
            Event::Start(root) => break root,
            Event::Eof => return None,
            _ => {}
        }
    };
    matches!(root.local_name().into_inner(), "testsuites" | "testsuite").then(|| {
        let mut walk = Walk { reader, checks: Checks::default(), suites: Vec::new() };
        walk.suite(&root).map(|()| walk.checks)
    })
}

struct Walk<'a> {
    reader: Reader<&'a [u8]>,
    checks: Checks,
    suites: Vec<String>,
}

impl<'a> Walk<'a> {
    fn suite(&mut self, suite: &BytesStart) -> Result<()> {
        if self.suites.len() == MAX_DEPTH {
            return Err(broken(format!("suites nest more than {MAX_DEPTH} deep")));
        }
        let is_wrapper = suite.local_name().into_inner() == "testsuites";
        self.suites.push(if is_wrapper { String::new() } else { attribute(suite, "name") });
        while let Some(child) = self.child()? {
            match child.local_name().into_inner() {
                "testsuites" | "testsuite" => self.suite(&child)?,
                "testcase" => self.case(&child)?,
                // The suite itself failed, such as in its set-up.
                "failure" | "error" => {
                    let detail = self.detail(&child)?;
                    self.push("", "(suite)", FAILED, &detail);
                }
                _ => drop(self.text()?),
            }
        }
        self.suites.pop();
        Ok(())
    }

    fn case(&mut self, case: &BytesStart) -> Result<()> {
        let mut score = match attribute(case, "status").as_str() {
            "notrun" | "disabled" | "skipped" => SKIPPED,
            _ => PASSED,
        };
        let mut details = String::new();
        let mut may_fail = false;
        while let Some(child) = self.child()? {
            let detail = self.detail(&child)?;
            match child.local_name().into_inner() {
                "failure" | "error" => score = FAILED,
                // Node reports a failing TODO as both skipped and failed.
                "skipped" if attribute(&child, "type") == "todo" => may_fail = true,
                "skipped" if score != FAILED => score = SKIPPED,
                _ => continue,
            }
            details += &detail;
            details.push('\n');
        }
        let score = if may_fail { SKIPPED } else { score };
        self.push(&attribute(case, "classname"), &attribute(case, "name"), score, &details);
        Ok(())
    }

    fn push(&mut self, class: &str, name: &str, score: Option<f64>, detail: &str) {
        let mut parents: Vec<&str> = self.suites.iter().map(String::as_str).collect();
        if parents.last() != Some(&class) {
            parents.push(class);
        }
        self.checks.push(&parents, name, score, detail);
    }

    fn detail(&mut self, element: &BytesStart) -> Result<String> {
        let (message, body) = (attribute(element, "message"), self.text()?);
        Ok(if body.starts_with(&message) { body } else { format!("{message}\n{body}") })
    }

    /// The next element within the open one, or `None` at its end.
    fn child(&mut self) -> Result<Option<BytesStart<'a>>> {
        loop {
            match self.event()? {
                Event::Start(child) => return Ok(Some(child)),
                Event::End(_) => return Ok(None),
                _ => {}
            }
        }
    }

    /// All the text up to the end of the open element. Declared entities are never expanded.
    fn text(&mut self) -> Result<String> {
        let mut text = String::new();
        let mut depth = 1;
        while depth > 0 {
            match self.event()? {
                Event::Start(_) => depth += 1,
                Event::End(_) => depth -= 1,
                Event::Text(part) => text += &part.xml10_content(),
                Event::CData(part) => text += &part.xml10_content(),
                Event::GeneralRef(name) => {
                    let reference = format!("&{};", &*name);
                    text += escape::unescape(&reference).as_deref().unwrap_or(&reference);
                }
                _ => {}
            }
        }
        Ok(text)
    }

    fn event(&mut self) -> Result<Event<'a>> {
        match self.reader.read_event().map_err(broken)? {
            Event::Eof => Err(broken("it ends before its elements are closed")),
            event => Ok(event),
        }
    }
}

fn attribute(element: &BytesStart, name: &str) -> String {
    let Ok(Some(attribute)) = element.try_get_attribute(name) else { return String::new() };
    let value = attribute.normalized_value(XmlVersion::Implicit1_0);
    value.as_deref().unwrap_or(&attribute.value).to_owned()
}

fn broken(why: impl ToString) -> Error {
    Error::new(format!("broken JUnit report: {}", shorten(&why.to_string(), 200)))
}
