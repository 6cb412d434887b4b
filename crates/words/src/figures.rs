use serde::Serialize;
use trialrun_core::Usage;

use crate::one_line;

/// Of a list, so many are named and the rest counted.
pub(crate) const NAMED: usize = 3;

/// An enum's name as JSON has it.
pub fn word(value: &impl Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|it| Some(it.as_str()?.replace('_', "-")))
        .unwrap_or_default()
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Nothing for zero, so that the column can go.
pub fn if_any(number: usize) -> String {
    if number == 0 { String::new() } else { number.to_string() }
}

pub fn score(score: Option<f64>) -> String {
    score.map_or("-".into(), |it| format!("{it:.3}"))
}

pub fn interval([low, high]: [f64; 2]) -> String {
    format!("{low:.3} to {high:.3}")
}

pub fn tokens(usage: &Usage) -> String {
    tokens_as(usage, |it| it.to_string())
}

pub fn tokens_as(usage: &Usage, number: fn(u64) -> String) -> String {
    let [input, output] = [usage.input_tokens, usage.output_tokens].map(number);
    match (usage.calls, usage.unmetered_calls) {
        (0, _) => String::new(),
        (_, 0) => format!("{input} in, {output} out"),
        _ => format!("at least {input} in, {output} out"),
    }
}

pub fn cost(usage: &Usage) -> String {
    match usage.cost_usd {
        _ if usage.calls == 0 => String::new(),
        Some(dollars) if dollars >= 1.0 => format!("${dollars:.2}"),
        Some(dollars) if dollars > 0.0 && dollars < 0.0001 => "under $0.0001".into(),
        Some(dollars) => format!("${dollars:.4}"),
        None => "unknown".into(),
    }
}

/// The first few, and how many more there are.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    first_of(names, names.len())
}

pub(crate) fn first_of(names: &[impl AsRef<str>], all: usize) -> String {
    let shown: Vec<_> = names.iter().take(NAMED).map(|it| one_line(it.as_ref())).collect();
    match all - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub fn dollars(amount: f64) -> String {
    cost(&Usage { calls: 1, cost_usd: Some(amount), ..Usage::default() })
}

pub fn signed(value: f64) -> String {
    format!("{:+.3}", value + 0.0)
}
