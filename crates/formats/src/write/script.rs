//! Declared checks as a `test.sh`, which is all that Harbor knows.

use serde_json::json;
use trialrun_core::{Criterion, Rule};
use trialrun_plumbing::quoted;

/// The script, or why there is none.
pub fn of(criteria: &[Criterion]) -> Result<String, &'static str> {
    let line = |Criterion { name, weight, rule }: &Criterion| {
        let command = match rule {
            Rule::Command { run } => format!("bash -c {}", quoted(run)),
            Rule::Exact { file, key: None, expected } => {
                let expected = expected.replace("\r\n", "\n");
                format!("equals {} {}", quoted(file), quoted(expected.trim()))
            }
            Rule::Exact { .. } => return Err("only trialrun reads a check's `key`"),
            Rule::Number { .. } => return Err("only trialrun grades a `number` check"),
            Rule::Pattern { .. } => return Err("only trialrun grades a `matches` check"),
            Rule::Rubric { .. } => return Err("only trialrun grades a `rubric` check"),
        };
        Ok(format!("check {} {weight} {command}\n", quoted(&json!(name).to_string())))
    };
    let lines: String = criteria.iter().map(line).collect::<Result<_, _>>()?;
    Ok(format!("{}\n{lines}finish\n", include_str!("checks.sh")))
}
