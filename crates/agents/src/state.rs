//! The folder in memory where an agent finds its setup and keeps its state. No diff holds it.

use std::path::Path;

use tar::EntryType;
use trialrun_core::{Agent, Cause, Context, Error, Fault, Feature, Result};
use trialrun_plumbing::tar_header;
use trialrun_sandbox::{Command, Sandbox};

use crate::{AGENT_FOLDER, Assignment, fitness, last_words, run, started};

pub const HOME: &str = "/dev/task/home";
pub const SKILLS: &str = "/dev/task/home/skills";

/// Files on their way into a sandbox. Whoever the agent runs as may change them.
pub struct Parcel(tar::Builder<Vec<u8>>);

impl Parcel {
    pub fn new() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }

    pub fn with_home() -> Result<Self> {
        let mut parcel = Self::new();
        parcel.folder(HOME).map(|()| parcel)
    }

    pub fn folder(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.add(path.as_ref(), EntryType::Directory, 0o777, &[])
    }

    pub fn file(&mut self, path: impl AsRef<Path>, bytes: &[u8], runs: bool) -> Result<()> {
        self.add(path.as_ref(), EntryType::Regular, if runs { 0o777 } else { 0o666 }, bytes)
    }

    /// A file under [`HOME`], with the folders that lead to it. A script may be run.
    pub fn text_in_home(&mut self, path: &Path, text: &str) -> Result<()> {
        let folders = path.ancestors().skip(1).take_while(|it| *it != Path::new(HOME));
        Vec::from_iter(folders).iter().rev().try_for_each(|it| self.folder(it))?;
        self.file(path, text.as_bytes(), text.starts_with("#!"))
    }

    pub fn link(&mut self, path: &Path, target: &Path) -> Result<()> {
        let mut header = tar_header::unowned(EntryType::Symlink, 0o777, 0);
        self.0.append_link(&mut header, relative(path), target).context(path.display())
    }

    fn add(&mut self, path: &Path, kind: EntryType, mode: u32, bytes: &[u8]) -> Result<()> {
        let mut header = tar_header::unowned(kind, mode, bytes.len() as u64);
        self.0.append_data(&mut header, relative(path), bytes).context(path.display())
    }

    pub fn send(self, sandbox: &mut dyn Sandbox) -> Result<()> {
        let tar = self.0.into_inner().context("cannot pack the agent's files")?;
        sandbox.import(&mut &tar[..], &[])
    }
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

/// Copies the task's skills and then the agent's into [`SKILLS`]. Gives the path and front matter
/// of each, if there are any.
pub fn gather_skills(
    agent: &Agent,
    sandbox: &mut dyn Sandbox,
    assignment: &Assignment,
) -> Result<Option<String>, Fault> {
    const SCRIPT: &str = r#"set -e
# Skills that are carried forward stay as the agent left them.
if [ "$1" = true ] && [ -d "$0" ]; then set --; else shift; fi
mkdir -p "$0"
for folder; do
    ls "$folder"/*/SKILL.md >/dev/null
    cp -RL "$folder/." "$0"
done
chmod -R a+rwX "$0"
for skill in "$0"/*/SKILL.md; do
    [ -f "$skill" ] || continue
    printf '\n%s\n' "$skill"
    sed -n '1{/^---/!q;d}; /^---/q; p' "$skill"
done"#;
    let offered = assignment.task.offer.skills_dir.clone();
    let own = agent.setup.skills.as_ref().map(|it| format!("{AGENT_FOLDER}/{it}"));
    let folders = Vec::from_iter(offered.into_iter().chain(own));
    let is_bare = folders.is_empty() && agent.setup.self_edits.is_none();
    if is_bare || !fitness::supports(agent, Feature::Skills) {
        return Ok(None);
    }
    let is_carried = crate::own::is_carried(agent).to_string();
    let argv = ["bash", "-c", SCRIPT, SKILLS, &is_carried];
    let argv = argv.into_iter().chain(folders.iter().map(String::as_str));
    let command = Command { user: None, ..assignment.command(argv) };
    let exit = started(run(sandbox, &command, assignment)?)?;
    if exit.code != 0 {
        let why = last_words(&exit.output).unwrap_or_default();
        let error = Error::new(format!("cannot gather the skills: {why}"));
        return Err(Cause::Image.fault(error.hint("each skill is a folder with a SKILL.md")));
    }
    Ok(Some(exit.output.text()))
}

/// Gathers the skills, and gives what a built-in agent's model is told of them.
pub fn skills_prompt(
    agent: &Agent,
    sandbox: &mut dyn Sandbox,
    assignment: &Assignment,
) -> Result<Option<String>, Fault> {
    let heading = "You have these skills. Read a skill's file when it fits your work.";
    let list = gather_skills(agent, sandbox, assignment)?.filter(|it| !it.is_empty());
    Ok(list.map(|list| format!("{heading}\n{list}")))
}
