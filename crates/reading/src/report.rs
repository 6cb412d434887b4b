//! Per-test detail from JUnit XML, TAP and CTRF reports.

mod ctrf;
mod junit;
mod tap;

use trialrun_core::{Check, Result};

use crate::text::{decode, shorten, within_limit};

pub const MAX_BYTES: usize = 16 << 20;
/// Past this, failures are kept before the others, and one more check says what was left out.
pub const MAX_CHECKS: usize = 1000;
const MAX_NAME_BYTES: usize = 300;
const MAX_DETAIL_BYTES: usize = 2000;

const PASSED: Option<f64> = Some(1.0);
const FAILED: Option<f64> = Some(0.0);
const SKIPPED: Option<f64> = None;

type Reader = fn(&str) -> Option<Result<Checks>>;

fn reader(file_name: &str) -> Option<Reader> {
    match file_name.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
        "xml" => Some(junit::read),
        "tap" => Some(tap::read),
        "json" if file_name.rsplit('/').next() != Some("reward.json") => Some(ctrf::read),
        _ => None,
    }
}

/// Whether the file is worth fetching for [`checks`].
pub fn may_be_report(file_name: &str) -> bool {
    reader(file_name).is_some()
}

/// `None` when the file is no test report; an error when it is a broken one, or too large to tell.
pub fn checks(file_name: &str, bytes: &[u8]) -> Option<Result<Vec<Check>>> {
    let read = reader(file_name)?;
    let checks = match within_limit("the report", bytes.len(), MAX_BYTES) {
        Ok(()) => read(&decode(bytes))?,
        Err(error) => Err(error),
    };
    Some(checks.map(Checks::finish).map_err(|error| {
        error
            .at(shorten(file_name, MAX_NAME_BYTES), None)
            .hint("see in the judge's output whether the test runner finished its report")
    }))
}

/// Collects checks in bounded memory.
#[derive(Default)]
struct Checks {
    kept: Vec<Check>,
    total: usize,
    failed: usize,
}

impl Checks {
    /// `parents` are the suites around the test, outermost first.
    fn push(&mut self, parents: &[&str], name: &str, score: Option<f64>, detail: &str) {
        self.total += 1;
        self.failed += usize::from(score == FAILED);
        let rank = if score == FAILED { self.failed } else { self.total };
        if rank > MAX_CHECKS {
            return;
        }
        let parts = parents.iter().chain([&name]).map(|part| shorten(part, MAX_NAME_BYTES));
        let parts = parts.map(|part| part.trim().to_owned()).filter(|part| !part.is_empty());
        let mut name = parts.collect::<Vec<_>>().join(" > ");
        if name.is_empty() {
            name = format!("test {}", self.total);
        }
        let detail = Some(shorten(detail.trim(), MAX_DETAIL_BYTES)).filter(|it| !it.is_empty());
        self.kept.push(Check { name: shorten(&name, 2 * MAX_NAME_BYTES), score, detail });
    }

    fn finish(self) -> Vec<Check> {
        let Self { mut kept, total, failed } = self;
        if total > MAX_CHECKS {
            let room = MAX_CHECKS.saturating_sub(failed);
            let mut others = 0;
            kept.retain(|check| {
                others += usize::from(check.score != FAILED);
                check.score == FAILED || others <= room
            });
            kept.push(Check {
                name: format!("{} more checks left out", total - kept.len()),
                score: SKIPPED,
                detail: Some(format!("the report holds {total} checks, of which {failed} failed")),
            });
        }
        kept
    }
}
