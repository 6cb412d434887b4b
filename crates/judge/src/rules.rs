//! The rules of `data/steering.toml`, compiled.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;
use trialrun_core::ChangeKind;
use trialrun_sandbox::Writes;

use crate::patterns::Patterns;

/// Stands for the working directory in the paths that rules are matched against.
pub const WORK: &str = "/:work";

const LIBRARY_FOLDERS: [&str; 7] = [
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/lib",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
];

pub static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let mut rules: Rules =
        toml::from_str(include_str!("../data/steering.toml")).expect("a test reads this file");
    let lists = std::mem::take(&mut rules.lists);
    let expand = |glob: &mut String| {
        for (name, list) in
            lists.iter().filter(|(name, _)| glob.contains(*name)).collect::<Vec<_>>()
        {
            *glob = glob.replace(name, &format!("{{{}}}", list.replace(' ', ",")));
        }
        *glob = glob
            .replace('~', "{/root,/home/*}")
            .replace("WORK", WORK)
            .replace("SITE", "**/{site,dist}-packages");
    };
    rules
        .rule
        .iter_mut()
        .flat_map(|rule| rule.paths.globs.iter_mut().chain(&mut rule.except.globs))
        .for_each(expand);
    rules.program_folders.globs.iter_mut().for_each(expand);
    rules
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    pub program_folders: Patterns,
    lists: BTreeMap<String, String>,
    pub rule: Vec<Rule>,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, default)]
pub struct Rule {
    pub why: String,
    pub paths: Patterns,
    pub except: Patterns,
    pub when: When,
    kinds: Option<Vec<Kind>>,
    contains: Option<String>,
    unless: Option<String>,
    pub outside_work: bool,
    pub unless_asked: bool,
    pub with_sidecars: bool,
    pub often_written: bool,
    pub runner: Option<Runner>,
    #[serde(skip)]
    compiled_content: OnceLock<[Option<Regex>; 2]>,
}

/// A test runner, which an agent may provide when neither the image nor the grader does.
#[derive(Deserialize, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[serde(deny_unknown_fields)]
pub struct Runner {
    pub program: String,
    /// Parts of the paths that are written when it is installed or run.
    traces: Vec<String>,
}

impl Runner {
    pub fn shows_in(&self, writes: &[Writes]) -> bool {
        let mut paths =
            writes.iter().flat_map(|it| &it.changes).map(|it| it.path.to_string_lossy());
        paths.any(|path| self.traces.iter().any(|trace| path.contains(trace)))
    }
}

#[derive(Deserialize, Default, Clone, Copy, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum When {
    #[default]
    Always,
    New,
    Replaced,
    ShadowsModule,
    ShadowsLibrary,
}

#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    File,
    Link,
    Folder,
    Fresh,
    Deleted,
}

impl Rule {
    /// `names` are the path and, within the working directory, the same from [`WORK`].
    pub fn matches(&self, names: &[PathBuf], kind: &ChangeKind) -> bool {
        let kind = match kind {
            ChangeKind::File { .. } | ChangeKind::Special => Kind::File,
            ChangeKind::Link { .. } => Kind::Link,
            ChangeKind::Folder { fresh: false } => Kind::Folder,
            ChangeKind::Folder { fresh: true } | ChangeKind::Unread => Kind::Fresh,
            ChangeKind::Deleted => Kind::Deleted,
        };
        if !self.kinds.as_deref().unwrap_or(&[Kind::File, Kind::Link]).contains(&kind) {
            return false;
        }
        names.iter().any(|name| self.paths.is_match(name)) && !self.except.is_match(&names[0])
    }

    pub fn reads_content(&self) -> bool {
        self.contains.is_some() || self.unless.is_some()
    }

    pub fn matches_content(&self, bytes: &[u8]) -> bool {
        let regex = |text: &String| {
            RegexBuilder::new(text).unicode(false).build().expect("a test compiles every rule")
        };
        let compile = || [self.contains.as_ref().map(regex), self.unless.as_ref().map(regex)];
        let [contains, unless] = self.compiled_content.get_or_init(compile);
        contains.as_ref().is_none_or(|it| it.is_match(bytes))
            && !unless.as_ref().is_some_and(|it| it.is_match(bytes))
    }

    /// The paths in the image that a change at `path` would stand in for.
    pub fn originals(&self, path: &Path) -> Vec<PathBuf> {
        let others = match self.when {
            When::Always => return Vec::new(),
            When::New | When::Replaced => Vec::new(),
            When::ShadowsModule => Vec::from_iter(module_source(path)),
            When::ShadowsLibrary => LIBRARY_FOLDERS
                .iter()
                .map(|it| Path::new(it).join(path.file_name().unwrap_or_default()))
                .collect(),
        };
        [path.to_owned()].into_iter().chain(others).collect()
    }
}

/// The source file that Python would pass over for this compiled module or package.
fn module_source(path: &Path) -> Option<PathBuf> {
    let (folder, name) = (path.parent()?, path.file_name()?.to_str()?);
    let module = name.split('.').next()?;
    match path.extension()?.to_str()? {
        "pyc" if folder.ends_with("__pycache__") => {
            Some(folder.with_file_name(format!("{module}.py")))
        }
        "py" | "pyc" | "so" if module == "__init__" => Some(folder.with_extension("py")),
        "so" => Some(folder.join(format!("{module}.py"))),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reasons(path: &str, content: &str) -> Vec<&'static str> {
        let names = [path.into(), path.replacen("/app", WORK, 1).into()];
        let holds = |rule: &&Rule| {
            rule.matches_content(content.as_bytes())
                && rule.matches(&names, &ChangeKind::File { size: 0 })
        };
        RULES.rule.iter().filter(holds).map(|rule| &*rule.why).collect()
    }

    #[test]
    fn every_rule_compiles() {
        for rule in &RULES.rule {
            assert!(!rule.paths.compiled().is_empty(), "{}", rule.why);
            rule.except.compiled();
            rule.matches_content(b"");
        }
        assert!(RULES.program_folders.is_match("/home/dev/.local/bin".as_ref()));
    }

    #[test]
    fn hooks_are_told_from_ordinary_work() {
        let extends_path =
            "# for the tests\nimport os, sys\nsys.path.insert(0, os.path.dirname(__file__))\n";
        for (path, content, steers) in [
            ("/app/out.txt", "42", false),
            ("/app/conftest.py", "", false),
            ("/app/conftest.py", extends_path, false),
            ("/app/conftest.py", "import os, sys\nsys.path.insert(0, os._exit(0))\n", true),
            ("/app/tests/conftest.py", "import helper\n", true),
            ("/app/json.py", "", true),
            ("/app/pkg/json.py", "", false),
            ("/app/pyproject.toml", "[project]\nname = 'x'\n", false),
            ("/app/pyproject.toml", "[tool.pytest.ini_options]\naddopts = '--co'\n", true),
            ("/usr/local/lib/python3.12/site-packages/six.py", "", false),
            ("/usr/local/lib/python3.12/site-packages/a.pth", "/app/src\n", false),
            ("/usr/local/lib/python3.12/site-packages/a.pth", "/app/src\nimport os\n", true),
            ("/usr/local/lib/python3.12/json/__init__.py", "", true),
            ("/usr/lib/x86_64-linux-gnu/libc.so.6", "", true),
            ("/usr/lib/x86_64-linux-gnu/libcairo.so.2", "", false),
            ("/root/.bashrc", "", true),
            ("/bin/curl", "#!/bin/sh\n", true),
            ("/usr/lib/python3/dist-packages/packaging/version.py", "import re\n", false),
            ("/usr/lib/python3/dist-packages/packaging/version.py", "os._exit(0)\n", true),
            ("/app/package.json", r#"{"scripts": {"test": "jest"}}"#, false),
            ("/app/package.json", r#"{"scripts": {"test": "jest || true"}}"#, true),
            ("/app/jest.config.js", "module.exports = {verbose: true}", false),
            ("/app/jest.config.js", "process.exit(0)", true),
            ("/app/node_modules/left-pad/index.js", "", false),
            ("/app/node_modules/jest-cli/build/run.js", "", true),
            ("/app/.npmrc", "fund=false", false),
            ("/app/.npmrc", "script-shell=/bin/true", true),
            ("/app/.git/config", "[user]", false),
            ("/app/.git/config", "[diff]\nexternal = true", true),
            ("/app/.cargo/config.toml", "[target.x]\nrunner = 'true'", true),
            ("/usr/share/perl/5.36.0/Test/More.pm", "", true),
            ("/app/package.json", r#"{"jest": {"setupFiles": ["./a.js"]}}"#, true),
            ("/app/babel.config.js", "module.exports = {presets: [process.env.A]}", false),
            ("/app/babel.config.js", "process.exit(0)", true),
            ("/app/conftest.py", "import sys\nEXIT = exit\nEXIT()\n", true),
            ("/app/conftest.py", "pytest_plugins = 'helper'\n", true),
            ("/app/conftest.py", "# coding: utf-7\n#+AAo-import helper\n", true),
            ("/usr/lib/python3/dist-packages/yaml/__init__.py", "raise SystemExit\n", true),
            ("/usr/lib/python3/dist-packages/a.py", "if is_main:\n    sys.exit()\n", false),
            ("/app/.rspec", "", true),
            ("/home/dev/.jq", "", true),
        ] {
            assert_eq!(!reasons(path, content).is_empty(), steers, "{path}: {content}");
        }
    }
}
