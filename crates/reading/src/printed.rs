//! Scores that a judge prints, among whatever else it and the submission print.

use regex::{Regex, regex};
use serde_json::Value;
use trialrun_core::{Context, Curve, Printed, Result, Wording};

/// The score in 0..=1, with a note where it is not obvious. No result earns 0.
///
/// A submission can print what looks like a result, so of several the lowest counts.
pub fn score(printed: &Printed, output: &str) -> Result<(f64, Option<String>)> {
    let curve = &printed.curve;
    let scores: Vec<f64> = match &printed.form {
        Wording::Json { start, end } => {
            let mut results = marked(output, start, end)?;
            if results.is_empty() {
                results = loose(output);
            }
            results.iter().map(|it| of_object(it, curve)).collect()
        }
        Wording::After(word) => numbers_after(word, output).map(|it| rescale(curve, it)).collect(),
        Wording::PytestSummary => passed_share(output).into_iter().collect(),
    };
    let Some(lowest) = scores.iter().copied().reduce(f64::min) else {
        return Ok((0.0, Some("scored 0 because the judge printed no result".into())));
    };
    let note = format!("the judge's output holds {} results, and the lowest counts", scores.len());
    Ok((lowest, scores.iter().any(|it| *it != lowest).then_some(note)))
}

fn marked(output: &str, start: &str, end: &str) -> Result<Vec<Value>> {
    let bodies = output.split(start).skip(1).filter_map(|it| Some(it.split_once(end)?.0));
    let read = |body| serde_json::from_str(body).context("the judge's result is not valid JSON");
    bodies.map(read).collect()
}

/// Each byte is read once or twice, however the braces are laid.
fn loose(mut output: &str) -> Vec<Value> {
    let mut found = Vec::new();
    while let Some(at) = output.find('{') {
        output = &output[at..];
        let mut values = serde_json::Deserializer::from_str(output).into_iter::<Value>();
        let read = match values.next() {
            Some(Err(error)) => {
                let lines = output.split_inclusive('\n').take(error.line().saturating_sub(1));
                (lines.map(str::len).sum::<usize>() + error.column()).saturating_sub(1)
            }
            value => {
                found.extend(value.and_then(Result::ok).and_then(result_in));
                values.byte_offset()
            }
        };
        let next = (read.max(1)..output.len()).find(|it| output.is_char_boundary(*it));
        output = &output[next.unwrap_or(output.len())..];
    }
    found
}

fn result_in(value: Value) -> Option<Value> {
    match value {
        _ if value.get("score").or(value.get("pass_rate")).is_some() => Some(value),
        Value::Object(fields) => fields.into_iter().find_map(|it| result_in(it.1)),
        Value::Array(items) => items.into_iter().find_map(result_in),
        _ => None,
    }
}

fn of_object(result: &Value, curve: &Curve) -> f64 {
    match (result["score"].as_f64(), result["pass_rate"].as_f64()) {
        _ if result["valid"] == false => 0.0,
        (Some(raw), _) => rescale(curve, raw),
        (None, rate) => rate.unwrap_or(0.0).clamp(0.0, 1.0),
    }
}

fn numbers_after(word: &str, output: &str) -> impl Iterator<Item = f64> {
    let after = output.split(word).skip(1).filter(|it| it.starts_with(char::is_whitespace));
    let number = regex!(r"^\s+(inf|-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?)");
    after.filter_map(move |it| number.captures(it)?[1].parse().ok())
}

/// Only the last summary counts, since a test may itself run pytest.
fn passed_share(output: &str) -> Option<f64> {
    let summary = regex!(r"=+ (.+) in [0-9.]+ ?s");
    let summary = output.lines().rev().find_map(|line| summary.captures(line))?;
    let count = |outcomes: &str| -> f64 {
        let counted = Regex::new(&format!("([0-9]{{1,15}}) (?:{outcomes})")).expect("valid");
        counted.captures_iter(&summary[1]).filter_map(|it| it[1].parse::<f64>().ok()).sum()
    };
    let (good, bad) = (count("passed|xfailed|xpassed"), count("failed|error"));
    Some(if good > 0.0 { good / (good + bad) } else { 0.0 })
}

fn rescale(curve: &Curve, raw: f64) -> f64 {
    if !raw.is_finite() || curve.least.is_some_and(|least| raw < least) {
        return 0.0;
    }
    let (place, mut earned) = (|raw| curve.axis.place(raw), 0.0);
    for pair in curve.points.windows(2) {
        let ((from, low), (to, high)) = (pair[0], pair[1]);
        let along = (place(raw) - place(from)) / (place(to) - place(from));
        earned = low + along * (high - low);
        if along <= 1.0 {
            break;
        }
    }
    // Ten places, so that a raw score on a point earns just what the point says.
    if earned > 0.0 { (earned.min(1.0) * 1e10).round() / 1e10 } else { 0.0 }
}
