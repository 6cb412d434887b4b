//! Text for people. Data goes to stdout and everything else to stderr, and all of it passes
//! through [`harmless`], because tasks and agents wrote much of it.

pub mod progress;
pub mod reference;
pub mod results;
pub mod scorecard;
pub mod story;
pub mod task;

use std::io::{self, BufWriter, Write};

use comfy_table::presets::NOTHING;
use serde::Serialize;
use trialrun_core::{Context, Error, Result};
pub use trialrun_words::{
    cost, count, harmless, if_any, one_line, problem, score, some_of, tokens, word,
};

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

pub fn indented(text: &str) -> String {
    text.trim_end().lines().map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect()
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
