//! Output that goes to a file, if one is named.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use trialrun_core::{Context, Result};
use trialrun_plumbing::whole;

use super::print_with;

/// To the file, or else to stdout.
pub fn write_to(
    file: Option<&Path>,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let Some(file) = file else { return print_with(|out| fill(out)) };
    write_file(file, |out| fill(out).context(format_args!("cannot write {}", file.display())))
}

/// A file appears whole or not at all. What is no file, such as a pipe, is written to in place.
pub fn write_file(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let action = format!("cannot write {}", path.display());
    if fs::metadata(path).is_ok_and(|it| !it.is_file()) {
        let mut out = BufWriter::new(File::options().write(true).open(path).context(&action)?);
        return fill(&mut out).and_then(|()| out.flush().context(&action));
    }
    whole::file(&path.canonicalize().unwrap_or_else(|_| path.into()), 0o666, &action, fill)
}
