//! The program of skills.sh, which is the npm package `skills`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Serialize;
use serde_json::Value;
use tempfile::TempDir;
use trialrun_core::{Context, Error, Result};

use crate::fetch::offline;

/// Its output is not a stable format, so the release is fixed.
const PACKAGE: &str = "skills@1.8.1";
pub const TOOL_VARIABLE: &str = "TRIALRUN_SKILLS_TOOL";

#[derive(Serialize)]
pub struct Hit {
    pub name: String,
    /// What to give to `skills add`.
    pub source: String,
    pub description: Option<String>,
    /// As skills.sh rounds it, such as `1.2K`.
    pub installs: Option<String>,
}

pub(super) struct Tool {
    pub program: Option<PathBuf>,
    pub is_online: bool,
}

impl Tool {
    pub fn find(&self, query: &str) -> Result<Vec<Hit>> {
        if query.trim().is_empty() || query.starts_with('-') {
            return Err(Error::new("a search of skills.sh needs a word, with no hyphen before it")
                .hint("give one, or list a folder or a repository with --in"));
        }
        let printed = self.run(&["find", query], scratch()?.path())?;
        let listing = regex::regex!(r"(?m)^(\S+?)@(.+?)(?: (\S+) installs?)?\n└ ");
        let hit = |it: regex::Captures| Hit {
            name: it[2].into(),
            source: match it[1].contains('/') {
                true => format!("{}@{}", &it[1], &it[2]),
                false => format!("skills.sh:https://{}", &it[1]),
            },
            description: None,
            installs: it.get(3).map(|it| it.as_str().into()),
        };
        let hits: Vec<_> = listing.captures_iter(&printed).map(hit).collect();
        if hits.is_empty() && !printed.contains("No skills found") {
            return Err(Error::new(format!(
                "cannot read what `skills find` printed: {printed:.500}"
            ))
            .hint(format!("use {PACKAGE}")));
        }
        Ok(hits)
    }

    /// A folder that holds all the skills which a site publishes under `/.well-known`.
    pub fn download(&self, site: &str) -> Result<TempDir> {
        let not_a_site = Error::new("`skills.sh:` takes OWNER/REPO or the URL of a site")
            .hint("give a folder or a git URL with nothing before it");
        if !site.starts_with("https://") && !site.starts_with("http://") || site.ends_with(".git") {
            return Err(not_a_site);
        }
        let folder = scratch()?;
        self.run(
            &["add", site, "--skill", "*", "--agent", "codex", "--copy", "--yes"],
            folder.path(),
        )?;
        // It may have cloned instead, and earlier releases copy whatever a clone's links lead to.
        let lock = std::fs::read(folder.path().join("skills-lock.json")).unwrap_or_default();
        let lock: Value = serde_json::from_slice(&lock).unwrap_or_default();
        let is_published = |it: &Value| it["sourceType"] == "well-known";
        match lock["skills"].as_object().is_some_and(|it| it.values().all(is_published)) {
            true => Ok(folder),
            false => Err(not_a_site),
        }
    }

    /// Gives what it prints, without colours.
    fn run(&self, arguments: &[&str], folder: &Path) -> Result<String> {
        if !self.is_online {
            return Err(offline().hint("turn `offline` off, or use a folder"));
        }
        let mut command = match &self.program {
            Some(path) => Command::new(path.canonicalize().unwrap_or_else(|_| path.clone())),
            None => Command::new("npx"),
        };
        command.args(self.program.is_none().then_some(["--yes", PACKAGE]).into_iter().flatten());
        command.args(arguments).current_dir(folder).stdin(Stdio::null());
        command.env("DISABLE_TELEMETRY", "1").env("DO_NOT_TRACK", "1");
        let action = format!("cannot start `{}`", command.get_program().display());
        let output = command.output().context(action).map_err(|error| {
            error.hint(format!("install Node.js 22, or set {TOOL_VARIABLE} to a copy of {PACKAGE}"))
        })?;
        let colours = regex::regex!(r"\x1b\[[0-9;?]*[A-Za-z]");
        let text = |bytes| colours.replace_all(&String::from_utf8_lossy(bytes), "").into_owned();
        if output.status.success() {
            return Ok(text(&output.stdout));
        }
        let printed = text(&output.stdout) + &text(&output.stderr);
        let lines = printed.lines().map(|it| it.trim_matches(|it: char| !it.is_ascii_graphic()));
        let lines: Vec<_> = lines.filter(|it| !it.is_empty()).collect();
        let end = lines[lines.len().saturating_sub(4)..].join("\n");
        Err(Error::new(format!("`skills {}` failed: {end:.1000}", arguments[0]))
            .hint("check the address and the network, and that Node.js is 22.20 or later"))
    }
}

fn scratch() -> Result<TempDir> {
    tempfile::tempdir().context("cannot make a temporary folder")
}
