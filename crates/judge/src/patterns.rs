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
/// holds the literal part of one.
#[derive(Deserialize, Default)]
#[serde(transparent)]
pub struct Patterns {
    pub globs: Vec<String>,
    #[serde(skip)]
    literals: OnceLock<Vec<String>>,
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

    fn may_match(&self, path: &Path) -> bool {
        let literals = self.literals.get_or_init(|| {
            self.globs.iter().flat_map(|it| alternatives(it)).map(|it| literal(&it)).collect()
        });
        let path = path.to_string_lossy();
        literals.iter().any(|it| path.contains(it))
    }
}

/// The glob once for each choice in its braces.
fn alternatives(glob: &str) -> Vec<String> {
    let innermost = glob.split_once('}').and_then(|(it, end)| Some((it.rsplit_once('{')?, end)));
    match innermost {
        Some(((start, choices), end)) => {
            choices.split(',').flat_map(|it| alternatives(&[start, it, end].concat())).collect()
        }
        None => vec![glob.to_owned()],
    }
}

/// The longest text that every match of a glob without braces holds.
fn literal(glob: &str) -> String {
    let outside_classes = glob.split(['[', ']']).step_by(2);
    let runs = outside_classes.flat_map(|it| it.split(['*', '?']));
    runs.max_by_key(|it| it.len()).unwrap_or_default().trim_end_matches('/').to_owned()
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
        assert!(patterns.compiled.get().is_none());
        for path in ["/x/usercustomize.py", "/sitecustomize.abi3.so", "/lib64/c"].map(Path::new) {
            assert!(patterns.may_match(path) && patterns.is_match(path), "{path:?}");
        }
    }
}
