//! Output that goes to a file, if one is named.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use trialrun_core::{Context, Result};
use trialrun_plumbing::whole;

use super::print_with;

const OPEN: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];

/// To the file, or else to stdout.
pub fn write_to(
    file: Option<&Path>,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let Some(file) = file else { return print_with(|out| fill(out)) };
    write_file(file, |out| fill(out).context(format_args!("cannot write {}", file.display())))
}

pub fn write_text(path: &Path, text: &str) -> Result<()> {
    write_to(Some(path), |out| out.write_all(text.as_bytes()))
}

pub fn write_file(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    write_with_mode(path, 0o666, fill)
}

/// A file appears whole or not at all, and one that is replaced keeps its mode. A pipe, a device or
/// an open descriptor is written to in place.
pub fn write_with_mode(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let path = if path == Path::new("-") { Path::new(OPEN[0]) } else { path };
    let (action, old) = (format!("cannot write {}", path.display()), fs::metadata(path).ok());
    if OPEN.iter().any(|it| path.starts_with(it)) || old.as_ref().is_some_and(|it| !it.is_file()) {
        let mut out = BufWriter::new(File::options().append(true).open(path).context(&action)?);
        return fill(&mut out).and_then(|()| out.flush().context(&action));
    }
    let mode = old.map_or(mode, |it| it.mode() & 0o777);
    whole::file(&path.canonicalize().unwrap_or_else(|_| path.into()), mode, &action, fill)
}
