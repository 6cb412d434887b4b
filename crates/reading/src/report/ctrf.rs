use serde::Deserialize;
use trialrun_core::{Error, Result};

use super::{Checks, FAILED, PASSED, SKIPPED};
use crate::text::shorten;

#[derive(Deserialize)]
struct Report {
    results: Results,
}

#[derive(Deserialize)]
struct Results {
    tests: Vec<Test>,
}

#[derive(Deserialize)]
struct Test {
    name: String,
    status: String,
    suite: Option<Suite>,
    message: Option<String>,
    trace: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Suite {
    Name(String),
    Path(Vec<String>),
}

pub(super) fn read(text: &str) -> Option<Result<Checks>> {
    let report: Report = match serde_json::from_str(text) {
        Ok(report) => report,
        Err(error) => {
            // Older writers leave out `reportFormat`, but all name their tool.
            let is_ctrf = text.contains("\"CTRF\"")
                || ["\"results\"", "\"tool\"", "\"summary\""].iter().all(|key| text.contains(key));
            let why = shorten(&error.to_string(), 200);
            return is_ctrf.then(|| Err(Error::new(format!("broken CTRF report: {why}"))));
        }
    };
    let mut checks = Checks::default();
    for test in report.results.tests {
        let score = match test.status.as_str() {
            "passed" => PASSED,
            "failed" => FAILED,
            _ => SKIPPED,
        };
        let suites = match &test.suite {
            Some(Suite::Name(name)) => std::slice::from_ref(name),
            Some(Suite::Path(names)) => names,
            None => &[],
        };
        // pytest's names already start with their suites.
        let named =
            suites.first().is_some_and(|first| test.name.starts_with(&format!("{first}::")));
        let suite = if named { String::new() } else { suites.join(" > ") };
        let detail = [test.message, test.trace].map(Option::unwrap_or_default).join("\n");
        checks.push(&[&suite], &test.name, score, &detail);
    }
    Some(Ok(checks))
}
