use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use trialrun_core::{Error, Result};

use crate::folder::Folder;

/// Patterns for paths, relative to the task, that stay out of a packed folder.
#[derive(Clone, Default)]
pub struct IgnoreFile {
    rules: Option<Gitignore>,
    /// Docker, unlike git, lets `!` bring back a file from an ignored folder.
    pub searches_ignored_folders: bool,
}

impl IgnoreFile {
    pub fn harbor(folder: &Folder) -> Result<Self> {
        let rules = read(folder, Path::new(".harborignore"), |line| vec![line.into()])?;
        Ok(Self { rules, searches_ignored_folders: false })
    }

    /// Docker anchors every pattern at the context, and a pattern covers all below its matches.
    /// A Dockerfile's own ignore file takes the place of the context's.
    pub fn docker(folder: &Folder, context: &Path, dockerfile: Option<&Path>) -> Result<Self> {
        let own = dockerfile.map(|it| PathBuf::from(format!("{}.dockerignore", it.display())));
        let path = match own {
            Some(own) if folder.has(&own)? => own,
            _ => context.join(".dockerignore"),
        };
        let context = globset::escape(&within_root(&context.to_string_lossy()));
        let rules = read(folder, &path, |line| {
            let (sign, pattern) = match line.trim().strip_prefix('!') {
                Some(pattern) => ("!", pattern.trim()),
                None => ("", line.trim()),
            };
            // Docker knows no alternatives.
            let pattern = within_root(pattern).replace('{', "[{]").replace('}', "[}]");
            if line.starts_with('#') || pattern.is_empty() {
                return Vec::new();
            }
            vec![format!("{sign}/{context}/{pattern}"), format!("{sign}/{context}/{pattern}/**")]
        })?;
        let searches_ignored_folders = rules.as_ref().is_some_and(|it| it.num_whitelists() > 0);
        Ok(Self { rules, searches_ignored_folders })
    }

    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        self.rules.as_ref().is_some_and(|rules| rules.matched(path, is_folder).is_ignore())
    }
}

/// A path without `.`, `..` or outer slashes. As in a build context, `..` stops at the root.
pub fn within_root(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

fn read(
    folder: &Folder,
    path: &Path,
    as_git_patterns: impl Fn(&str) -> Vec<String>,
) -> Result<Option<Gitignore>> {
    let Some(text) = folder.text(path)? else { return Ok(None) };
    let invalid = |error: ignore::Error, line| {
        Error::new(error).at(folder.shown(path).display(), line).hint("fix or remove the pattern")
    };
    let mut builder = GitignoreBuilder::new(".");
    for (line, number) in text.lines().zip(1..) {
        for pattern in as_git_patterns(line) {
            builder.add_line(None, &pattern).map_err(|error| invalid(error, Some(number)))?;
        }
    }
    builder.build().map(Some).map_err(|error| invalid(error, None))
}
