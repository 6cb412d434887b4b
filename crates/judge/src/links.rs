//! Where the agent's links lead.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use trialrun_core::{Change, ChangeKind, Result};
use trialrun_sandbox::Writes;

use crate::{Case, Scene};

/// The kernel's own limit.
const MAX_HOPS: usize = 40;

pub struct Links<'a>(HashMap<&'a Path, &'a ChangeKind>);

impl<'a> Links<'a> {
    pub fn among(changes: impl IntoIterator<Item = &'a Change>) -> Self {
        Self(changes.into_iter().map(|it| (&*it.path, &it.kind)).collect())
    }

    /// Follows the changed links only.
    pub fn end(&self, path: &Path) -> PathBuf {
        let mut hops = MAX_HOPS;
        self.follow(PathBuf::new(), path, &mut hops)
    }

    fn follow(&self, mut at: PathBuf, path: &Path, hops: &mut usize) -> PathBuf {
        for part in path.components() {
            match part {
                Component::ParentDir => drop(at.pop()),
                Component::CurDir => {}
                part => at.push(part),
            }
            if let Some(ChangeKind::Link { target, .. }) = self.0.get(&*at).filter(|_| *hops > 0) {
                *hops -= 1;
                at.pop();
                at = self.follow(at, target, hops);
            }
        }
        at
    }

    /// A link to the image's own program of that name, as a virtual environment's `python` is.
    pub fn is_alias(&self, path: &Path) -> bool {
        let stem = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.').to_owned()
        };
        let end = self.end(path);
        !self.0.contains_key(&*end) && stem(&end) == stem(path)
    }
}

impl Case<'_> {
    /// Links that led nowhere when they were made, but to something of the judge's when it ran.
    pub(crate) fn waiting_links<'a>(
        &self,
        scene: &mut Scene,
        changes: &'a [Change],
        judge: &[Writes],
    ) -> Result<Vec<&'a Change>> {
        let is_link = |it: &&Change| matches!(it.kind, ChangeKind::Link { .. });
        if !changes.iter().any(|it| is_link(&it)) {
            return Ok(Vec::new());
        }
        let links = Links::among(self.captured.changes.iter().chain(changes));
        let written = Links::among(judge.iter().flat_map(|it| &it.changes));
        let is_there = |among: &Links, end: &Path| {
            among.0.get(end).is_some_and(|it| **it != ChangeKind::Deleted)
        };
        let ends = changes.iter().filter(is_link).map(|it| (it, links.end(&it.path)));
        let (waiting, ends): (Vec<_>, Vec<_>) = ends
            .filter(|(_, end)| !is_there(&links, end))
            .filter(|(_, end)| self.task.judge.separate.is_some() || is_there(&written, end))
            .unzip();
        let in_image = scene.sandbox.in_image(&ends)?;
        Ok(waiting.into_iter().zip(in_image).filter(|it| it.1.is_none()).map(|it| it.0).collect())
    }
}
