//! What is taken out of a sandbox for the judge and from it.

use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use rustix::fs::FileType;

use super::{Packer, read_in, walk};
use crate::{Selection, TESTS, VERDICTS};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_TOTAL_BYTES: u64 = 64 << 20;
const MAX_FILES: usize = 256;

/// Packs the selected files, changed or not, after whiteouts for those among `removed`. The inner
/// error says why some are missing.
pub fn export(
    root: BorrowedFd,
    removed: impl IntoIterator<Item = PathBuf>,
    files: &Selection,
    mut packer: Packer<impl Write>,
) -> io::Result<Result<(), String>> {
    let (include, exclude) = (globs(&files.include)?, globs(&files.exclude)?);
    let roots = files.roots();
    let is_included = |path: &Path| {
        path.ancestors().any(|it| include.is_match(it))
            && !path.ancestors().any(|it| exclude.is_match(it))
    };
    for path in removed {
        let within = roots.iter().filter(|root| root.starts_with(&path) && **root != path);
        for path in within.chain([&path]).filter(|it| is_included(it)) {
            packer.add_whiteout(path)?;
        }
    }
    let unread = walk(root, "/".as_ref(), &mut |entry| {
        let path = entry.path;
        let is_system =
            ["/proc", "/sys", "/dev", TESTS, VERDICTS].iter().any(|it| path == Path::new(it));
        if is_system || exclude.is_match(path) || packer.incomplete.is_some() {
            return Ok(false);
        }
        if path.ancestors().any(|it| include.is_match(it)) {
            packer.add(entry)?;
        }
        Ok(roots.iter().any(|root| root.starts_with(path) || path.starts_with(root)))
    })?;
    unread.iter().for_each(|(path, why)| packer.leave_out(path, why));
    packer.finish()?;
    Ok(packer.incomplete.take().map_or(Ok(()), Err))
}

fn globs(patterns: &[String]) -> io::Result<GlobSet> {
    let glob = |pattern: &String| {
        let anywhere = if pattern.starts_with('/') { "" } else { "**/" };
        let pattern = format!("{anywhere}{}", pattern.trim_end_matches('/'));
        let pattern = if pattern.is_empty() { "/" } else { &pattern };
        GlobBuilder::new(pattern).literal_separator(true).build()
    };
    patterns
        .iter()
        .map(glob)
        .collect::<Result<Vec<_>, _>>()
        .and_then(GlobSet::new)
        .map_err(io::Error::other)
}

/// `name` is relative to the verdict folder.
pub fn is_reward(name: &Path) -> bool {
    ["reward.json", "reward.txt"].iter().any(|it| name.as_os_str() == *it)
}

/// The regular files in a verdict folder.
pub fn verdict_files(folder: BorrowedFd) -> io::Result<Vec<(String, Option<Vec<u8>>)>> {
    let (mut files, mut room) = (Vec::new(), MAX_TOTAL_BYTES);
    walk(folder, "".as_ref(), &mut |entry| {
        // However much else there is, the verdict itself is read.
        let is_reward = is_reward(entry.path);
        if entry.kind() == FileType::RegularFile && (is_reward || files.len() < MAX_FILES) {
            let limit = if is_reward { MAX_FILE_BYTES } else { MAX_FILE_BYTES.min(room) };
            let bytes = read_in(folder, entry.path, limit).ok();
            room = room.saturating_sub(bytes.as_ref().map_or(0, |it| it.len() as u64));
            files.push((entry.path.to_string_lossy().into_owned(), bytes));
        }
        Ok(true)
    })?;
    Ok(files)
}
