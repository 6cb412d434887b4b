//! From what the user named to the skills that are there.

use std::path::{Path, PathBuf};

use trialrun_catalog as catalog;
use trialrun_core::{Context, Error, Result, Warning};
use trialrun_formats::nearest;
use trialrun_formats::skill::{AUTHORING, FILE, is_authoring};
use trialrun_sandbox::Options;
use walkdir::WalkDir;

use super::Skill;
use super::tool::{Hit, Tool};
use crate::fetch::{Fetcher, is_repository, shown};
use crate::{BUILTIN, Draft};

const SKILLS_SH: &str = "skills.sh:";
const GITHUB: &str = "https://github.com/";
const MAX_DEPTH: usize = 6;
const NOT_SEARCHED: [&str; 4] = [".git", ".trialrun", "node_modules", "target"];

pub struct Sources {
    fetcher: Fetcher<'static>,
    tool: Tool,
    pub warnings: Vec<Warning>,
}

/// The skills of a source, and why any others there cannot be read.
#[derive(Default)]
struct Found {
    skills: Vec<Skill>,
    errors: Vec<Error>,
}

impl Sources {
    /// `tool` is a copy of skills.sh's program, to be run in place of the pinned release.
    pub fn new(options: &Options, tool: Option<PathBuf>) -> Result<Self> {
        let tool = Tool { program: tool, is_online: options.pull };
        Ok(Self { fetcher: Fetcher::new(options, None)?, tool, warnings: Vec::new() })
    }

    pub fn authoring() -> Result<Vec<Skill>> {
        builtin(AUTHORING)
    }

    /// Asks skills.sh, or else looks for all the words in the names and descriptions of a source.
    pub fn search(&mut self, words: &[String], source: Option<&str>) -> Result<Vec<Hit>> {
        let Some(source) = source else { return self.tool.find(&words.join(" ")) };
        let Found { skills, errors } = self.read(source)?;
        self.warnings.extend(errors);
        let matches = |skill: &Skill| {
            let text = format!("{} {}", skill.name, skill.description).to_lowercase();
            words.iter().all(|word| text.contains(&word.to_lowercase()))
        };
        let hit = |it: Skill| Hit {
            name: it.name,
            source: it.source,
            description: Some(it.description),
            installs: None,
        };
        Ok(skills.into_iter().filter(matches).map(hit).collect())
    }

    /// Those that are named, or all, or else the only one.
    pub fn choose(&mut self, source: &str, names: &[String], all: bool) -> Result<Vec<Skill>> {
        let Found { mut skills, mut errors } = self.read(source)?;
        let refuse = |why: String| Error::new(why).at(without_secrets(source), None);
        let there: Vec<_> = skills.iter().map(|it| it.name.clone()).collect();
        let choices = format!("{:.600}", there.join(", "));
        if !errors.is_empty() && (skills.is_empty() || names.is_empty()) {
            let error = errors.swap_remove(0);
            return Err(match skills.is_empty() {
                true => error,
                false => error.hint(format!("mend it, or choose others with --skill: {choices}")),
            });
        }
        if skills.is_empty() {
            let error = refuse("there is no skill here".into());
            return Err(error.hint("a skill is a folder with a file named SKILL.md"));
        }
        if let Some(name) = names.iter().find(|it| !there.contains(it)) {
            self.warnings.extend(errors);
            return Err(refuse(format!("there is no skill `{name}` here")).hint(
                match nearest(name, there.iter().map(String::as_str)) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None => format!("it has: {choices}"),
                },
            ));
        }
        skills.retain(|it| names.is_empty() || names.contains(&it.name));
        if let Some(twins) = skills.windows(2).find(|it| it[0].name == it[1].name) {
            return Err(refuse(format!("different skills here are named `{}`", twins[0].name))
                .hint("give the folder of one; in a repository, as URL#REF:FOLDER"));
        }
        if names.is_empty() && !all && skills.len() > 1 {
            return Err(refuse(format!("there are {} skills here", skills.len()))
                .hint(format!("give --all, or choose with --skill: {choices}")));
        }
        Ok(skills)
    }

    fn read(&mut self, source: &str) -> Result<Found> {
        let listed = source.strip_prefix(SKILLS_SH);
        let is_listed = listed.is_some() || (source.contains('@') && !Path::new(source).exists());
        let mut found = if let Some(name) = source.strip_prefix(BUILTIN) {
            Found { skills: builtin(name)?, errors: Vec::new() }
        } else if let Some((url, name)) = on_github(listed.unwrap_or(source)).filter(|_| is_listed)
        {
            let mut found = self.repository(&url)?;
            found.skills.retain(|it| name.is_none_or(|name| it.name == name));
            found
        } else if let Some(site) = listed {
            let folder = self.tool.download(site)?;
            found_in(folder.path(), &without_secrets(source), folder.path(), None)
        } else if is_repository(source) {
            self.repository(&from_browser(source).unwrap_or_else(|| source.into()))?
        } else {
            let path =
                Path::new(source).canonicalize().context("cannot read it").map_err(|it| {
                    let hint = "give a folder, a git URL, OWNER/REPO@SKILL or skills.sh:URL";
                    it.at(source, None).hint(hint)
                })?;
            let folder = path.parent().filter(|_| path.ends_with(FILE)).unwrap_or(&path);
            found_in(folder, &folder.display().to_string(), Path::new(""), None)
        };
        // Repositories often hold one skill several times, once for each agent.
        found.skills.sort_by_cached_key(|it| (it.name.clone(), it.digest()));
        found
            .skills
            .dedup_by(|one, other| one.name == other.name && one.digest() == other.digest());
        Ok(found)
    }

    fn repository(&mut self, source: &str) -> Result<Found> {
        let (folder, checkout) = self.fetcher.repository(source)?;
        let folder = folder.canonicalize().context("cannot read the checkout")?;
        let commit = checkout.file_name().map(|it| it.display().to_string());
        Ok(found_in(&folder, &without_secrets(source), &checkout, commit))
    }
}

/// Errors name their files from `hidden`, a folder that means nothing to the user.
fn found_in(folder: &Path, source: &str, hidden: &Path, commit: Option<String>) -> Found {
    let mut found = Found::default();
    let mut entries = WalkDir::new(folder).max_depth(MAX_DEPTH).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next() {
        let Some(entry) = entry.ok().filter(|it| it.file_type().is_dir()) else { continue };
        let is_passed = NOT_SEARCHED.iter().any(|it| entry.file_name() == *it);
        if entry.depth() > 0 && (is_passed || is_authoring(entry.path())) {
            entries.skip_current_dir();
        } else if entry.path().join(FILE).symlink_metadata().is_ok() {
            entries.skip_current_dir();
            match Skill::read(entry.path()) {
                Ok(skill) => {
                    // A folder's pin names the skill itself: the search could find our copy too.
                    let is_local = hidden.as_os_str().is_empty();
                    let source =
                        if is_local { entry.path().display().to_string() } else { source.into() };
                    found.skills.push(Skill { source, commit: commit.clone(), ..skill });
                }
                Err(error) => {
                    let short = |it: String| match Path::new(&it).strip_prefix(hidden) {
                        Ok(within) => within.display().to_string(),
                        Err(_) => it,
                    };
                    found.errors.push(Error { place: error.place.map(short), ..error });
                }
            }
        }
    }
    found
}

/// One of the catalogue's skills, or all the authoring ones.
fn builtin(name: &str) -> Result<Vec<Skill>> {
    let all = [AUTHORING, "skills"]
        .into_iter()
        .flat_map(|set| catalog::names(set).into_iter().map(move |it| (set, it)));
    let read = |(set, name)| {
        let files = Draft::starter(&format!("{set}/{name}"))?;
        Ok(Skill { source: format!("{BUILTIN}{name}"), ..Skill::of(files, Path::new(name))? })
    };
    let skills = all.clone().filter(|it| it.1 == name || it.0 == name).map(read);
    let skills: Vec<_> = skills.collect::<Result<_>>()?;
    if skills.is_empty() {
        return Err(Error::new(format!("there is no built-in skill `{name}`"))
            .hint(format!("there are: {}", Vec::from_iter(all.map(|it| it.1)).join(", "))));
    }
    Ok(skills)
}

/// `OWNER/REPO[@SKILL]`, which is how skills.sh lists a skill. We fetch it ourselves, which
/// gives the commit and needs no Node.js.
fn on_github(source: &str) -> Option<(String, Option<&str>)> {
    let (repository, name) = source.split_once('@').map_or((source, None), |it| (it.0, Some(it.1)));
    let is_name = |it: &str| {
        it.starts_with(|it: char| it.is_ascii_alphanumeric())
            && it.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
    };
    let (owner, rest) = repository.split_once('/')?;
    (is_name(owner) && is_name(rest)).then(|| (format!("{GITHUB}{repository}.git"), name))
}

/// The address of a folder's page on GitHub, as `URL#REF:FOLDER`.
fn from_browser(source: &str) -> Option<String> {
    let parts: Vec<_> = source.strip_prefix(GITHUB)?.splitn(5, '/').collect();
    let [owner, repository, "tree" | "blob", revision, rest @ ..] = &parts[..] else { return None };
    let folder = rest.first().map_or("", |it| it.trim_end_matches(FILE));
    Some(format!("{GITHUB}{owner}/{repository}.git#{revision}:{folder}"))
}

/// Pins are committed. The user name of an ssh URL is no secret, and is needed.
fn without_secrets(source: &str) -> String {
    let (url, rest) = source.split_at(source.find('#').unwrap_or(source.len()));
    match url.contains("http://") || url.contains("https://") {
        true => shown(url) + rest,
        false => source.into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_pin_keeps_no_password() {
        let kept = super::without_secrets;
        assert_eq!(
            kept("https://me:pw@git.example/a.git?t=1#v1:x"),
            "https://git.example/a.git#v1:x"
        );
        assert_eq!(kept("skills.sh:https://me:pw@docs.example"), "skills.sh:https://docs.example");
        assert_eq!(kept("ssh://git@git.example/a.git"), "ssh://git@git.example/a.git");
    }
}
