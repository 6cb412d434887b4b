//! What `fuzz/` asks of this crate's private parsers.

use std::path::{Component, Path};

use trialrun_core::{Change, ChangeKind};

use crate::links::Links;
use crate::rules::RULES;
use crate::stand_in::{import_folders, without_pytest_settings, without_runner_settings};

/// A file that an agent wrote. Its lines `PATH -> TARGET` are also taken as links.
pub fn change(path: &Path, content: &str) {
    let patterns = RULES.rule.iter().flat_map(|it| [&it.paths, &it.except]);
    for it in patterns.chain([&RULES.program_folders]) {
        assert!(!it.compiled().is_match(path) || it.may_match(path), "the shortcut hides a rule");
    }
    for rule in RULES.rule.iter().filter(|it| it.paths.is_match(path)) {
        assert!(rule.originals(path).iter().all(|it| it.is_absolute()));
        rule.matches_content(content.as_bytes());
    }
    let link = |(path, target): (&str, &str)| Change {
        path: path.into(),
        kind: ChangeKind::Link { target: target.into(), reaches_judge: false },
    };
    let links = Vec::from_iter(content.lines().filter_map(|it| it.split_once(" -> ")).map(link));
    let end = Links::among(&links).end(path);
    assert!(end.is_absolute() && end.components().all(|it| it != Component::ParentDir));
}

/// What takes the place of a doubted file can steer nothing.
pub fn stand_in(text: &str) {
    if let Some(cleaned) = without_pytest_settings(text) {
        let project: toml::Table = cleaned.parse().unwrap();
        let pytest = &project["tool"]["pytest"];
        let options = pytest.get("ini_options").unwrap_or(pytest);
        assert!(pytest.get("addopts").is_none() && options.get("addopts").is_none());
    }
    if let Some(cleaned) = without_runner_settings(text) {
        let package: serde_json::Value = serde_json::from_str(&cleaned).unwrap();
        assert!(["jest", "mocha", "scripts"].iter().all(|it| package.get(it).is_none()));
    }
    // Python runs a line of a `.pth` file that starts with `import`.
    assert!(import_folders(text).lines().all(|it| it.starts_with('/')));
}
