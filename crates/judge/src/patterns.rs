//! Globs over paths.

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use globset::{GlobBuilder, GlobSet};
use serde::Deserialize;
use trialrun_core::{Context, Result};

/// After so many paths, compiling is cheaper than looking for literals.
const MAX_SIFTED: usize = 256;

/// `*` stays within one name, and `**` crosses folders.
pub fn globs(patterns: &[String]) -> Result<GlobSet> {
    let glob =
        |it: &String| GlobBuilder::new(it).literal_separator(true).empty_alternates(true).build();
    patterns
        .iter()
        .map(glob)
        .collect::<Result<Vec<_>, _>>()
        .and_then(GlobSet::new)
        .context("a glob is not valid")
}

/// Built-in globs. Compiling them all takes longer than a short run, so that waits for a path which
/// holds the plain text of one.
#[derive(Deserialize, Default)]
#[serde(transparent)]
pub struct Patterns {
    pub globs: Vec<String>,
    #[serde(skip)]
    sifted: AtomicUsize,
    #[serde(skip)]
    compiled: OnceLock<GlobSet>,
}

impl Patterns {
    pub fn is_match(&self, path: &Path) -> bool {
        let is_sifted = self.compiled.get().is_none()
            && self.sifted.fetch_add(1, Ordering::Relaxed) < MAX_SIFTED;
        (!is_sifted || self.may_match(path)) && self.compiled().is_match(path)
    }

    pub fn compiled(&self) -> &GlobSet {
        self.compiled.get_or_init(|| globs(&self.globs).expect("a test compiles every rule"))
    }

    pub fn may_match(&self, path: &Path) -> bool {
        let path = path.to_string_lossy();
        self.globs.iter().any(|glob| may_match(glob, &path))
    }
}

/// Whether the path holds the glob's plain texts, and those of one choice in each pair of braces.
fn may_match(glob: &str, path: &str) -> bool {
    let (before, rest) = glob.split_once('{').unwrap_or((glob, ""));
    let outside_classes = before.split(['[', ']']).step_by(2);
    if !outside_classes.flat_map(|it| it.split(['*', '?', '/'])).all(|it| path.contains(it)) {
        return false;
    }
    let (mut start, mut depth, mut holds_one) = (0, 0, false);
    for (at, mark) in rest.bytes().enumerate() {
        match (mark, depth) {
            (b'{', _) => depth += 1,
            (b'}', 1..) => depth -= 1,
            (b',' | b'}', 0) => {
                holds_one = holds_one || may_match(&rest[start..at], path);
                start = at + 1;
                if mark == b'}' {
                    return holds_one && may_match(&rest[start..], path);
                }
            }
            _ => {}
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_likely_path_compiles_the_globs() {
        let globs =
            vec!["**/{site,user}customize{.py,.*.so}".into(), "/lib[0-9]*/{a,{b,c}}".into()];
        let patterns = Patterns { globs, ..Patterns::default() };
        assert!(!patterns.is_match("/app/out.txt".as_ref()));
        assert!(!patterns.is_match("/opt/sitecustomize.txt".as_ref()));
        assert!(patterns.compiled.get().is_none());
        for path in ["/x/usercustomize.py", "/sitecustomize.abi3.so", "/lib64/c"].map(Path::new) {
            assert!(patterns.may_match(path) && patterns.is_match(path), "{path:?}");
        }
    }
}
