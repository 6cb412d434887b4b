//! Text for people. Data goes to stdout and everything else to stderr, and all of it passes
//! through [`harmless`], because tasks and agents wrote much of it.

pub mod progress;
pub mod results;
pub mod scorecard;
pub mod story;
pub mod task;

use std::io::{self, BufWriter, Write};

use comfy_table::presets::NOTHING;
use serde::Serialize;
use trialrun_core::{Context, Error, Result, Usage};

pub fn print(text: &str) -> Result<()> {
    written(writeln!(io::stdout().lock(), "{}", harmless(text.trim_end())))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    written(
        serde_json::to_writer(&mut out, value)
            .map_err(io::Error::from)
            .and_then(|()| writeln!(out))
            .and_then(|()| out.flush()),
    )
}

/// A reader that has seen enough is no failure.
fn written(result: io::Result<()>) -> Result<()> {
    result
        .or_else(|it| if it.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(it) })
        .context("cannot print")
}

pub fn log(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", harmless(text)).as_bytes());
}

/// Spells out whatever could command a terminal or reorder its text.
pub fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for it in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match (it.is_control() && !matches!(it, '\n' | '\t')) || reorders {
            true => safe.extend(it.escape_default()),
            false => safe.push(it),
        }
    }
    safe
}

/// For names and paths, which must not pass for lines of ours.
pub fn one_line(text: &str) -> String {
    harmless(text).replace('\n', "\\n").replace('\t', "\\t")
}

pub fn indented(text: &str) -> String {
    text.trim_end().lines().map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect()
}

pub fn problem(label: &str, error: &Error) -> String {
    let hint = error.hint.as_ref().map(|hint| format!("\n  hint: {hint}")).unwrap_or_default();
    format!("{label}: {}{hint}", error.to_string().replace('\n', "\n    "))
}

pub fn warn(warnings: &[Error]) {
    const MAX_WARNINGS: usize = 20;
    warnings.iter().take(MAX_WARNINGS).for_each(|it| log(&problem("warning", it)));
    if warnings.len() > MAX_WARNINGS {
        log(&format!("and {} more warnings", warnings.len() - MAX_WARNINGS));
    }
}

/// Columns that are empty in every row are left out.
pub fn table<'a, Row: AsRef<[String]>>(
    header: impl AsRef<[&'a str]>,
    rows: impl IntoIterator<Item = Row>,
) -> String {
    let (header, rows) = (header.as_ref(), Vec::from_iter(rows));
    let rows: Vec<_> = rows.iter().map(Row::as_ref).collect();
    let shown: Vec<_> = (0..header.len())
        .filter(|column| rows.iter().any(|row| !row[*column].is_empty()))
        .collect();
    let mut table = comfy_table::Table::new();
    table.load_style(NOTHING);
    if header.iter().any(|it| !it.is_empty()) {
        table.set_header(shown.iter().map(|column| one_line(header[*column])));
    }
    table.add_rows(
        rows.iter()
            .map(|row| shown.iter().map(|column| one_line(&row[*column])).collect::<Vec<_>>()),
    );
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}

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
    match (usage.calls, usage.unmetered_calls) {
        (0, _) => String::new(),
        (_, 0) => format!("{} in, {} out", usage.input_tokens, usage.output_tokens),
        _ => format!("at least {} in, {} out", usage.input_tokens, usage.output_tokens),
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
    let shown: Vec<_> = names.iter().take(3).map(|it| one_line(it.as_ref())).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn nothing_commands_the_terminal() {
        assert_eq!(
            super::harmless("a\x1b[2J\r\u{9b}\u{202e}é\r\n\t"),
            "a\\u{1b}[2J\\r\\u{9b}\\u{202e}é\n\t"
        );
    }
}
