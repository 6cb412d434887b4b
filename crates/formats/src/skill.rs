//! `SKILL.md`, as the Agent Skills specification has it, and where a project keeps its own skills.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use trialrun_catalog as catalog;
use trialrun_core::{Error, Result};

use crate::text::{decode, pasting_hint};

pub const FILE: &str = "SKILL.md";
/// In a folder of skills. It is never packed, so an agent's digest depends on contents alone.
pub const PINS: &str = ".trialrun-pins.json";
/// Where the coding agent of a project's author looks.
pub const PROJECT_FOLDERS: [&str; 2] = [".claude/skills", ".agents/skills"];
/// The catalogue's folder of the skills that `init` installs.
pub const AUTHORING: &str = "authoring";

const MAX_NAME: usize = 64;
const MAX_FRONT_MATTER_BYTES: usize = 64 << 10;

#[derive(Debug, PartialEq)]
pub struct Page {
    pub name: String,
    pub description: String,
    /// The whole file, in the form that every agent reads.
    pub text: String,
}

#[derive(Deserialize)]
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
}

impl Page {
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Self> {
        let refuse = |why: String, line| Error::new(why).at(path.display(), line);
        let text = decode(bytes, path)?;
        let blank_lines = text.lines().take_while(|it| it.trim().is_empty()).count();
        let mut lines: Vec<_> = text.trim().lines().collect();
        let is_rule = |line: &&str| line.trim_end() == "---";
        let end = lines.iter().skip(1).position(is_rule).map(|it| it + 1);
        let Some(end) = end.filter(|_| lines.first().is_some_and(is_rule)) else {
            let usual = "begin with `name:` and `description:`, between two lines of ---";
            return Err(refuse("this skill has no front matter".into(), Some(1))
                .hint(colour_hint(&text).unwrap_or(usual)));
        };
        (lines[0], lines[end]) = ("---", "---");
        let yaml = lines[1..end].join("\n");
        if yaml.len() > MAX_FRONT_MATTER_BYTES {
            return Err(refuse("the front matter is over 64 KiB".into(), None).hint("shorten it"));
        }
        let pasted = || colour_hint(&yaml).or_else(|| yaml.lines().find_map(pasting_hint));
        let options = serde_saphyr::options! { with_snippet: false };
        let front: FrontMatter =
            serde_saphyr::from_str_with_options(&yaml, options).map_err(|error| {
                let line = error.location().map(|it| it.line() as usize + blank_lines + 1);
                let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                let cause = cause.split(" at line ").next().unwrap_or_default();
                refuse(format!("cannot read the front matter as YAML: {cause:.200}"), line)
                    .hint(pasted().unwrap_or("put a value that holds `: ` in quotes"))
            })?;
        let required = |key: &str, value: Option<String>| {
            value.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()).ok_or_else(|| {
                refuse(format!("the front matter has no `{key}`"), None).hint(
                    pasted().unwrap_or("add it; agents choose skills by name and description"),
                )
            })
        };
        let name = required("name", front.name)?;
        check_name(&name).map_err(|error| error.at(path.display(), None))?;
        let description = required("description", front.description)?;
        Ok(Self { name, description, text: lines.join("\n") + "\n" })
    }
}

fn colour_hint(text: &str) -> Option<&'static str> {
    text.contains('\x1b').then_some("remove the terminal's colour codes")
}

/// A name that passes is safe as the name of a folder.
pub fn check_name(name: &str) -> Result<()> {
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|it| it.is_lowercase() || it.is_ascii_digit())
    };
    if name.chars().count() <= MAX_NAME && name.split('-').all(is_word) {
        return Ok(());
    }
    Err(Error::new(format!("`{:.100}` is not a skill's name", name.escape_debug().to_string()))
        .hint("use up to 64 lower-case letters, digits and single hyphens, as in write-tests"))
}

/// Whether this is, or is within, a skill that `init` installed. These tell how tasks are graded
/// and attacked, so no trial may see them.
pub fn is_authoring(path: &Path) -> bool {
    path.ancestors().any(|skill| {
        let is_shelved = |folder: &Path| PROJECT_FOLDERS.iter().any(|it| folder.ends_with(it));
        skill.parent().is_some_and(is_shelved)
            && catalog::names(AUTHORING).iter().any(|name| skill.ends_with(name))
    })
}

/// Whether a folder such as `.agents` is there only because of `init`.
pub(crate) fn holds_only_authoring(folder: &Path) -> bool {
    let entries = |folder: &Path| {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect::<Vec<_>>()
    };
    let skills = folder.join("skills");
    entries(folder) == [skills.clone()]
        && skills.join(PINS).exists()
        && entries(&skills).iter().all(|it| it.ends_with(PINS) || is_authoring(it))
}
