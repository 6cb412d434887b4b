//! An agent template: files for the workspace, with a Python adapter that our worker drives.

use std::path::{Path, PathBuf};

use trialrun_core::{Agent, Blobs, Env, Error, Program, Result, asked_variable};

use super::sniff;
use crate::folder::{Folder, Kind, list_on_disk};
use crate::foreign::refuse_tasks;
use crate::pack::chosen::Choice;
use crate::pack::{Contents, Part, stays_inside};
use crate::report::Report;

const ENV_FILE: &str = ".cae-env";
/// Where among the agent's files the template is.
const TOP: &str = "template";
const SHIM: [(&str, &str); 6] = [
    ("shim/", ""),
    ("shim/cae/", ""),
    ("shim/cae/__init__.py", include_str!("../../../data/cae/shim/cae/__init__.py")),
    ("shim/cae/agent_client.py", include_str!("../../../data/cae/shim/cae/agent_client.py")),
    ("shim/launch.sh", include_str!("../../../data/cae/shim/launch.sh")),
    ("shim/worker.py", include_str!("../../../data/cae/shim/worker.py")),
];
const SECRET_ENDINGS: [&str; 4] = ["KEY", "TOKEN", "SECRET", "PASSWORD"];
/// A shorter value is a stand-in, such as a local server takes.
const MIN_SECRET_BYTES: usize = 8;

pub fn is_at(path: &Path) -> bool {
    [ENV_FILE, ".cae-startup.sh"].iter().any(|it| path.join(it).is_file())
        || adapters(path).any(|it| sniff(&it).contains("register_client"))
}

fn adapters(template: &Path) -> impl Iterator<Item = PathBuf> {
    let folder = template.join("agent");
    let names = list_on_disk(&folder).unwrap_or_default().into_keys();
    let is_adapter = |name: &[u8]| name.ends_with(b".py") && !name.starts_with(b"_");
    names.filter(move |it| is_adapter(it.as_encoded_bytes())).map(move |it| folder.join(it))
}

pub fn load(path: &Path, blobs: &dyn Blobs, report: &Report) -> Result<Agent> {
    let folder = Folder::on_disk(path)?;
    if adapters(path).next().is_none() {
        let hint = "add agent/NAME.py, with a class under @register_client(\"NAME\")";
        return Err(folder.error("agent", "this CAE template has no adapter").hint(hint));
    }
    let links = python_links(&folder)?;
    let choose = |path: &Path, _| {
        let is_aside = path == Path::new(ENV_FILE) || links.iter().any(|it| it[0] == path);
        if is_aside { Choice::Skip } else { Choice::Take }
    };
    let files = Contents::chosen(&folder, Part::Agent, (Path::new(""), TOP), &choose, report)?;
    refuse_tasks(path, files.names().filter_map(|it| it.strip_prefix(TOP).ok()))?;
    let (literal, env) = variables(&folder, report)?;
    let links: String = links.iter().flatten().map(|it| format!("{}\0", it.display())).collect();
    let own = [("variables", &*literal), ("links", &*links)];
    let files = Some(files.pack_after(&[&SHIM[..], &own].concat(), blobs)?);
    let command = "exec bash /agent/shim/launch.sh".into();
    let mut agent = Agent::new(folder.name()?, Program::Command { command, files, env });
    (agent.setup.acp, agent.setup.workspace) = (true, Some(TOP.into()));
    Ok(agent)
}

/// A virtual environment's links to the system's Python, with their targets. No stored folder may
/// hold such a link, so they are made again in the sandbox.
fn python_links(folder: &Folder) -> Result<Vec<[PathBuf; 2]>> {
    let Some((bin, Kind::Folder)) = folder.find(".venv/bin")? else { return Ok(Vec::new()) };
    let mut links = Vec::new();
    for (name, _) in folder.list(&bin)?.into_iter().filter(|it| it.1 == Kind::Link) {
        let link = bin.join(name);
        let target = folder.link_target(&link)?;
        links.extend((!stays_inside(&link, &target)).then_some([link, target]));
    }
    Ok(links)
}

/// The lines of `.cae-env` that may be stored, and the secrets that it asks the machine for.
fn variables(folder: &Folder, report: &Report) -> Result<(String, Env)> {
    let (mut literal, mut asked) = (String::new(), Env::new());
    let text = folder.text(ENV_FILE)?.unwrap_or_default();
    let lines = text.lines().map(str::trim).zip(1..);
    for (line, number) in lines.filter(|it| !it.0.is_empty() && !it.0.starts_with('#')) {
        let warn = |message: &str, hint: &str| {
            let place = folder.shown(ENV_FILE);
            report.warn(Error::new(message).at(place.display(), Some(number)).hint(hint));
        };
        let pair = line.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
        let Some((name, value)) = pair.filter(|it| is_variable(it.0)) else {
            warn("this line sets no variable", "write NAME=value, without `export`");
            continue;
        };
        let is_secret = SECRET_ENDINGS.iter().any(|it| name.to_uppercase().ends_with(it));
        if is_secret && asked_variable(value).is_some() {
            asked.insert(name.into(), value.into());
        } else if is_secret && value.len() >= MIN_SECRET_BYTES {
            warn(
                &format!("`{name}` is left out, since a template is stored and exported"),
                &format!("give -m for a model's key; for another secret, write {name}=${{{name}}}"),
            );
        } else {
            literal += &format!("{name}={value}\n");
        }
    }
    Ok((literal, asked))
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|it: char| !it.is_ascii_digit())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}
