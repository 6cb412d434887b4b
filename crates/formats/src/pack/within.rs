//! One file or folder of a part, packed by itself.

use std::path::Path;

use trialrun_core::Result;

use super::{Contents, Part, Walk};
use crate::folder::{Folder, Kind};
use crate::ignore_file::IgnoreFile;
use crate::report::Report;

impl<'a> Contents<'a> {
    /// What is at `path` in the part, under the name `top`. With no such name, a folder's contents.
    pub fn within(
        folder: &'a Folder<'a>,
        (part, path): (Part, &Path),
        top: Option<&str>,
        ignored: &[&IgnoreFile],
        report: &'a Report,
    ) -> Result<Self> {
        let mut contents = Self { folder, report, part, entries: Vec::new() };
        let (in_task, walk) = (contents.in_task(path), Walk { ignored, followed: false });
        let found = folder.find(&in_task)?.filter(|it| top.is_some() || it.1 == Kind::Folder);
        let Some((real, kind)) = found else {
            let wanted = if top.is_some() { "file or folder" } else { "folder" };
            let error = folder.error(in_task, format!("there is no such {wanted}"));
            return Err(error.hint("add it, or correct the path that names it"));
        };
        contents.check_reach(path, &real)?;
        match top {
            Some(_) => contents.add(real, path.into(), kind, &walk)?,
            None => contents.walk(&real, path, &walk)?,
        }
        for entry in &mut contents.entries {
            let rest = entry.name.strip_prefix(path).unwrap_or(&entry.name);
            entry.name = Path::new(top.unwrap_or_default()).join(rest).components().collect();
        }
        Ok(contents)
    }
}
