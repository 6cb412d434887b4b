//! One skill's files, in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use similar::TextDiff;
use trialrun_core::{Context, Digest, Error, Result};
use trialrun_formats::skill::{FILE, Page};
use walkdir::WalkDir;

use crate::scaffold::{Draft, File};

const MAX_BYTES: u64 = 32 << 20;
const MAX_FILES: usize = 2000;
/// Made by using a skill, so neither a part of it nor an edit.
const CLUTTER: [&str; 2] = ["__pycache__", ".DS_Store"];

pub struct Skill {
    pub name: String,
    pub description: String,
    /// What `update` asks for.
    pub source: String,
    pub commit: Option<String>,
    pub(super) files: Draft,
}

impl Skill {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let is_private = |name: &str| {
            [".git", ".trialrun"].contains(&name) || trialrun_formats::holds_keys(name)
        };
        Self::of(read_files(folder, is_private)?, folder)
    }

    pub(super) fn of(mut files: Draft, folder: &Path) -> Result<Self> {
        let bytes = files.0.get(FILE).map_or(&[][..], |it| &it.bytes);
        let Page { name, description, text } = Page::parse(bytes, &folder.join(FILE))?;
        files.put(FILE, text)?;
        Ok(Self { name, description, source: String::new(), commit: None, files })
    }

    pub fn digest(&self) -> Digest {
        Digest::of_value(&digests(&self.files))
    }
}

/// A link becomes a copy, if it leads to a file that is itself taken.
pub(super) fn read_files(folder: &Path, leaves_out: impl Fn(&str) -> bool) -> Result<Draft> {
    let action = format!("cannot read {}", folder.display());
    let top = folder.canonicalize().context(&action)?;
    if !top.is_dir() {
        return Err(Error::new("this is not a folder").at(folder.display(), None).hint("move it"));
    }
    let is_taken = |name: &std::ffi::OsStr| {
        name.to_str().is_none_or(|name| !CLUTTER.contains(&name) && !leaves_out(name))
    };
    let (mut draft, mut size) = (Draft::default(), 0);
    for entry in
        WalkDir::new(&top).min_depth(1).into_iter().filter_entry(|it| is_taken(it.file_name()))
    {
        let entry = entry.context(&action)?;
        if entry.file_type().is_dir() {
            continue;
        }
        let within = entry.path().strip_prefix(&top).context(&action)?;
        let refuse = |why: &str, hint: &str| {
            let place = folder.join(within).display().to_string();
            Error::new(why).at(place.escape_debug(), None).hint(hint)
        };
        let name = within.to_str().filter(|it| !it.contains(char::is_control));
        let name = name.ok_or_else(|| refuse("this name is not plain text", "rename the file"))?;
        let is_own = |real: &Path| real.strip_prefix(&top).is_ok_and(|it| it.iter().all(is_taken));
        let real = entry.path().canonicalize().ok().filter(|it| is_own(it) && it.is_file());
        let real = real.ok_or_else(|| {
            refuse(
                "this is neither a file nor a link to one of the skill's",
                "replace it with a copy",
            )
        })?;
        let metadata = real.metadata().context(&action)?;
        size += metadata.len();
        if size > MAX_BYTES || draft.0.len() == MAX_FILES {
            return Err(Error::new("this skill has over 32 MiB or 2,000 files")
                .at(folder.display(), None)
                .hint("give the skill a folder of its own"));
        }
        let bytes = fs::read(real).context(&action)?;
        let is_program = metadata.permissions().mode() & 0o100 != 0;
        draft.0.insert(name.into(), File { bytes, is_program });
    }
    Ok(draft)
}

/// A checkout on Windows is no edit, so line ends and byte order marks do not count.
fn text(file: &File) -> Option<String> {
    let text = str::from_utf8(&file.bytes).ok().filter(|it| !it.contains('\0'))?;
    Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

pub(super) type Digests = BTreeMap<String, Digest>;

pub(super) fn digests(files: &Draft) -> Digests {
    let digest = |file| Digest::of(text(file).as_ref().map_or(&file.bytes, |it| it.as_bytes()));
    files.0.iter().map(|(name, file)| (name.clone(), digest(file))).collect()
}

/// The files that were added, removed or changed.
pub(super) fn differing(old: &Digests, new: &Digests) -> Vec<String> {
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    names.into_iter().filter(|it| old.get(*it) != new.get(*it)).cloned().collect()
}

pub(super) fn diff(old: &Draft, new: &Draft) -> String {
    let of_file = |name: &String| {
        let side = |files: &Draft, label| match files.0.get(name) {
            Some(file) => Some((format!("{label}/{name}"), text(file)?)),
            None => Some(("/dev/null".to_owned(), String::new())),
        };
        let Some((old, new)) = side(old, "a").zip(side(new, "b")) else {
            return format!("Binary file {name} differs\n");
        };
        let lines =
            TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old.1, &new.1);
        lines.unified_diff().header(&old.0, &new.0).to_string()
    };
    differing(&digests(old), &digests(new)).iter().map(of_file).collect()
}
