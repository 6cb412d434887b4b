//! An agent that is one Markdown file, or a bundle around one.

use std::path::{Path, PathBuf};

use serde_json::Value;
use trialrun_core::{Agent, Blobs, Env, Error, Program, Result, Warning};

use super::markdown::{self, Field, Page, key};
use super::{child, is_markdown, is_named, markdown_in, name, parent};
use crate::agent::builtin_agent;
use crate::folder::Folder;
use crate::foreign::refuse_tasks;
use crate::pack::{Contents, Part};
use crate::report::Report;

const ENTRY: &str = "AGENTS.md";
const MANIFEST: &str = "agent-bench.bundle.json";
const ASSETS: &str = ".agents";
const SKILLS: &str = ".agents/skills";
const HOME: &str = "/agent";

/// The Markdown file that `path` stands for, if it is an agent of this format.
pub fn entry(path: &Path) -> Option<Result<PathBuf>> {
    if path.is_file() {
        return is_markdown(path).then(|| Ok(path.into()));
    }
    if path.join(MANIFEST).exists() {
        return Some(from_manifest(path));
    }
    let has_runner = |file: &PathBuf| {
        markdown::read(file).is_ok_and(|text| runner(&Page::new(file, &text)).is_some())
    };
    match (child(path, ENTRY), &markdown_in(path)[..]) {
        (Some(entry), _) => Some(Ok(entry)),
        (None, [only]) => (has_runner(only) || has_assets(path)).then(|| Ok(only.clone())),
        (None, several) => several.iter().find(|it| has_runner(it)).map(|one| {
            let error = Error::new("this folder holds several agents").at(path.display(), None);
            Err(error.hint(format!("name each by its file, as in -a {}", one.display())))
        }),
    }
}

fn from_manifest(bundle: &Path) -> Result<PathBuf> {
    let (path, folder) = (bundle.join(MANIFEST), Folder::on_disk(bundle)?);
    let text = markdown::read(&path)?;
    let manifest: Value = serde_json::from_str(&text).map_err(|error| {
        let line = Some(error.line());
        Error::new(format!("this is not JSON: {error}")).at(path.display(), line).hint("mend it")
    })?;
    let refuse = |key: &str, problem: &str| {
        let line = text.lines().position(|it| it.contains(&format!("\"{key}\""))).map(|it| it + 1);
        Error::new(format!("`{key}` is {}, {problem}", manifest[key])).at(path.display(), line)
    };
    if manifest["version"] != 1 {
        return Err(refuse("version", "which is not known").hint("only version 1 is"));
    }
    let entry = manifest["entryFile"].as_str().unwrap_or(ENTRY).trim().trim_start_matches("./");
    match !entry.contains('/') && is_markdown(entry.as_ref()) && folder.has(entry)? {
        true => Ok(bundle.join(entry)),
        false => Err(refuse("entryFile", "which is no Markdown file beside this one")
            .hint("name the file that describes the agent")),
    }
}

fn runner<'a>(page: &Page<'a>) -> Option<Field<'a>> {
    page.field("Runner").or_else(|| page.field("Runner Command"))
}

pub fn read(entry: &Path, blobs: &dyn Blobs) -> Result<(Agent, Vec<Warning>)> {
    let report = Report::default();
    let agent = report.ok(assemble(entry, blobs, &report));
    report.finish(agent).map_err(|mut errors| errors.swap_remove(0))
}

fn has_assets(folder: &Path) -> bool {
    let assets = folder.join(ASSETS);
    assets.is_dir() && !crate::skill::holds_only_authoring(&assets)
}

/// The project whose shared `.agents` a flat agent inherits, and the path from it to the agent.
fn project(home: &Path) -> Option<(PathBuf, PathBuf)> {
    let home = home.canonicalize().ok()?;
    let projects = home.ancestors().filter(|it| it.ends_with("agents")).filter_map(Path::parent);
    let mut projects =
        projects.map(|it| it.parent().filter(|_| it.ends_with(".agent-bench")).unwrap_or(it));
    let project = projects.find(|it| has_assets(it))?;
    Some((project.into(), home.strip_prefix(project).ok()?.into()))
}

fn assemble(entry: &Path, blobs: &dyn Blobs, report: &Report) -> Result<Agent> {
    let (text, home) = (markdown::read(entry)?, parent(entry));
    let page = Page::new(entry, &text);
    let is_bundle = is_named(entry, ENTRY) || has_assets(&home) || home.join(MANIFEST).exists();
    let shared = if is_bundle { None } else { project(&home) };
    let folder = Folder::on_disk(shared.as_ref().map_or(&home, |it| &it.0))?;
    let within =
        |path: &Path, top| Contents::within(&folder, (Part::Agent, path), top, &[], report);
    let files = match &shared {
        Some((_, own)) => within(ASSETS.as_ref(), Some(ASSETS))?.under(within(own, None)?),
        None => Contents::of(&folder, Part::Agent, &[], report)?,
    };
    refuse_tasks(&home, files.names())?;
    let is_skill =
        |it: &&Path| it.ends_with("SKILL.md") && it.ancestors().nth(2) == Some(SKILLS.as_ref());
    let skills = files.names().filter(is_skill).count();
    let assets = files.names().filter(|it| it.starts_with(ASSETS)).filter_map(Path::to_str);
    let assets = assets.filter(|it| files.has_file(it)).count();

    let file = format!("{HOME}/{}", name(entry));
    let variables = [
        ("FILE", Some(file.clone())),
        ("ENTRY_FILE", Some(file)),
        ("DIR", Some(HOME.into())),
        ("BUNDLE", Some(HOME.into())),
        ("ARTIFACT_DIR", (is_bundle || assets > 0).then(|| HOME.into())),
        ("BUNDLE_MODE", Some(if is_bundle { "bundle" } else { "flat" }.into())),
        ("SKILL_COUNT", Some(skills.to_string())),
        ("ASSET_FILE_COUNT", Some(assets.to_string())),
        ("SKILLS_DIR", (skills > 0).then(|| format!("{HOME}/{SKILLS}"))),
        ("SHARED_AGENTS_DIR", shared.as_ref().map(|_| format!("{HOME}/{ASSETS}"))),
    ];
    let named =
        |(name, value): (&str, Option<String>)| Some((format!("AGENT_BENCH_AGENT_{name}"), value?));
    let mut env: Env = variables.into_iter().filter_map(named).collect();

    let own_name =
        if is_named(entry, ENTRY) { name(&home) } else { name(&entry.with_extension("")) };
    let name = page.title().map(key).filter(|it| !it.is_empty()).unwrap_or(own_name);
    let digest = Some(files.pack(blobs)?);
    if let Some(runner) = runner(&page) {
        // With the space, a command that is wholly `${NAME}` does not ask for a host variable.
        env.insert("TRIALRUN_RUNNER".into(), format!("{} ", runner.command()?));
        let command = include_str!("../../../data/agent-bench/runner.sh").into();
        return Ok(Agent::new(name, Program::Command { command, files: digest, env }));
    }
    let warning =
        Error::new("it has no `Runner:`, so `tool-loop` runs, with this text as its prompt");
    report.warn(warning.at(entry.display(), None).hint("add `Runner: COMMAND` to run a program"));
    let mut agent = builtin_agent("tool-loop").expect("it is in the catalogue")?;
    if let Program::ToolLoop { files, env: own, .. } = &mut agent.program {
        (*files, *own) = (digest, env);
    }
    agent.setup.append_system_prompt = Some(page.text());
    agent.setup.skills = (skills > 0).then(|| SKILLS.into());
    Ok(Agent { name, ..agent })
}
