//! A row for each trial. What is unknown is empty.

use std::collections::BTreeSet;
use std::io::{self, Write};

use trialrun_analysis::TrialRow;

use super::{Chosen, plain};
use crate::view::word;

type Column = (&'static str, fn(&TrialRow) -> String);

const COLUMNS: [Column; 20] = [
    ("id", |it| text(&it.id)),
    ("task", |it| text(it.task)),
    ("agent", |it| text(it.agent)),
    ("attempt", |it| it.attempt.to_string()),
    ("status", |it| word(&it.status)),
    ("score", |it| number(it.score)),
    ("review_only", |it| it.review_only.to_string()),
    ("claimed_score", |it| number(it.claimed_score)),
    ("ended", |it| word(&it.ended)),
    ("claim", |it| word(&it.claim)),
    ("tries", |it| it.tries.to_string()),
    ("agent_seconds", |it| number(it.agent_seconds)),
    ("calls", |it| it.usage.calls.to_string()),
    ("input_tokens", |it| it.usage.input_tokens.to_string()),
    ("cached_tokens", |it| it.usage.cached_tokens.to_string()),
    ("output_tokens", |it| it.usage.output_tokens.to_string()),
    ("cost_usd", |it| number(it.usage.cost_usd)),
    ("fault_cause", |it| word(&it.fault.map(|it| it.cause))),
    ("fault", |it| text(it.fault.map_or("", |it| &it.error.message))),
    ("notes", |it| text(&it.notes.join("; "))),
];

pub fn write(chosen: &Chosen, out: &mut dyn Write) -> io::Result<()> {
    let mut metrics = BTreeSet::new();
    chosen.each_row(|row| {
        metrics.extend(row.metrics.into_iter().flat_map(|it| it.keys().cloned()));
        Ok(())
    })?;
    let mut csv = csv::Writer::from_writer(out);
    let of_metrics = metrics.iter().map(|name| text(&format!("metric:{name}")));
    csv.write_record(COLUMNS.iter().map(|it| it.0.to_owned()).chain(of_metrics)).map_err(inner)?;
    chosen.each_row(|row| {
        let of_metrics =
            metrics.iter().map(|name| number(row.metrics.and_then(|it| it.get(name).copied())));
        csv.write_record(COLUMNS.iter().map(|it| it.1(row)).chain(of_metrics)).map_err(inner)
    })?;
    csv.flush()
}

/// Keeps the kind, so that a closed pipe is known for one.
fn inner(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

fn number(value: Option<f64>) -> String {
    value.map(|it| it.to_string()).unwrap_or_default()
}

/// An apostrophe keeps a spreadsheet from running it. Where `;` parts the cells, a formula could
/// also begin after one.
fn text(value: &str) -> String {
    let guarded = |part: &str| {
        let start = part.trim_start_matches(|it: char| it.is_whitespace() || it == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    plain(value).split(';').map(guarded).collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_text_is_a_formula() {
        for (value, expected) in [
            ("fix-it", "fix-it"),
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("a;-2", "a;'-2"),
            ("\t=1\n+2", "\\t=1\\n+2"),
        ] {
            assert_eq!(super::text(value), expected);
        }
    }
}
