//! Text for people. Data goes to stdout and everything else to stderr, and all of it passes
//! through [`harmless`], because tasks and agents wrote much of it.

pub mod file;
pub mod progress;
pub mod reference;
pub mod results;
pub mod rows;
pub mod scorecard;
pub mod story;
mod table;
pub mod task;

use std::io::{self, BufWriter, StdoutLock, Write};

use serde::Serialize;
pub use table::{Table, table};
use trialrun_core::{Context, Error, Result};
pub use trialrun_words::{
    cost, count, harmless, if_any, one_line, problem, score, some_of, tokens, word,
};

pub fn print(text: &str) -> Result<()> {
    written(writeln!(io::stdout().lock(), "{}", harmless(text.trim_end())))
}

/// For a table that may have a million rows.
pub fn print_table(table: &Table) -> Result<()> {
    print_with(|out| table.lines().try_for_each(|it| writeln!(out, "{it}")))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print_with(|out| json_line(value, out))
}

pub fn json_line(value: &impl Serialize, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

fn print_with(fill: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    written(fill(&mut out).and_then(|()| out.flush()))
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
