//! What `fuzz/` asks of this module's private parsers.

use std::path::Component;

use super::change::{Change, Edit, split_rust};
use super::instruction::Brief;
use super::interface::new_tests;
use super::repository::{Tree, read_commits, read_tree};

/// As git's listings, and as a commit: a file's name, its code and its tests, parted by NULs.
pub fn output(bytes: &[u8]) {
    let _ = read_commits(bytes);
    for path in read_tree(bytes).iter().flat_map(Tree::keys) {
        assert!(path.components().all(|it| matches!(it, Component::Normal(it) if it != ".git")));
    }
    let text = String::from_utf8_lossy(bytes);
    let [name, code, tests] = Vec::from_iter(text.split('\0'))[..] else { return };
    let (without, only) = split_rust(code);
    assert_eq!(without.len() + only.len(), code.len());
    let edit =
        |new: &str| Edit { path: name.into(), is_new: true, old: String::new(), new: new.into() };
    let (before, after) = Default::default();
    let change = Change { before, after, code: vec![edit(code)], tests: vec![edit(tests)] };
    let _ = (new_tests(&change), Brief::new(code, &change).instruction(Some(tests), "test"));
}
