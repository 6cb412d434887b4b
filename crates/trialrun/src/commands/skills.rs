use std::path::PathBuf;

use serde_json::json;
use trialrun_core::Result;
use trialrun_engine::skills::{Action, Change, Hit, Listed, Mode, Sources, TOOL_VARIABLE, Target};

use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view::{indented, one_line, some_of, table, warn, word};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Look for skills on skills.sh, or in a folder or a repository
    Search {
        /// What to search for
        #[arg(value_name = "WORD", required_unless_present = "source")]
        words: Vec<String>,
        /// Look here instead; it is written as for `add`
        #[arg(long = "in", value_name = "SOURCE")]
        source: Option<String>,
    },
    /// Copy skills to an agent or to this project, and pin them by digest
    Add {
        /// A folder, a git URL[#REF[:FOLDER]], OWNER/REPO@SKILL, skills.sh:URL or builtin:NAME
        source: String,
        /// Of several there, this one; repeatable
        #[arg(short, long = "skill", value_name = "NAME")]
        skills: Vec<String>,
        /// Every skill there
        #[arg(long, conflicts_with = "skills")]
        all: bool,
        #[command(flatten)]
        whose: Whose,
        /// First write that folder, as a variant of this built-in agent
        #[arg(long, value_name = "AGENT", requires = "agent")]
        from: Option<String>,
        /// Replace a skill of the same name that was edited or written here
        #[arg(long)]
        force: bool,
    },
    /// The skills, their sources, and whether each is as it was pinned
    List {
        #[command(flatten)]
        whose: Whose,
        /// Exit with 1 if a skill differs from its pin
        #[arg(long)]
        check: bool,
    },
    /// Take what is new at each skill's source, and show what changed
    Update {
        /// The skills to update [default: all that are pinned]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        whose: Whose,
        /// Only show what would change
        #[arg(long)]
        dry_run: bool,
        /// Discard edits that were made here
        #[arg(long)]
        force: bool,
    },
    /// Delete skills and their pins
    Remove {
        /// The skills to remove
        #[arg(value_name = "NAME", required = true)]
        names: Vec<String>,
        #[command(flatten)]
        whose: Whose,
        /// Even one that was edited or written here
        #[arg(long)]
        force: bool,
        /// Only drop the pin, which makes the skill your own
        #[arg(long, conflicts_with = "force")]
        keep_files: bool,
    },
}

#[derive(clap::Args)]
pub struct Whose {
    /// An agent's folder [default: this project's .claude/skills and .agents/skills]
    #[arg(short, long, value_name = "FOLDER")]
    agent: Option<PathBuf>,
}

impl Whose {
    fn target(&self) -> Result<Target> {
        self.agent.as_deref().map_or_else(Target::project, Target::agent)
    }
}

pub fn run(args: Args, project: &Project) -> Outcome {
    match args {
        Args::Search { words, source } => {
            let hits = with_sources(project, |it| it.search(&words, source.as_deref()))?;
            project.print(&json!({ "skills": hits }), || found(&hits, source.is_none()))?;
            Ok(Exit::Done)
        }
        Args::Add { source, skills, all, whose, from, force } => {
            let skills = with_sources(project, |it| it.choose(&source, &skills, all))?;
            let target = match whose.agent.as_ref().zip(from) {
                Some((folder, from)) => Target::variant(folder, &from)?,
                None => whose.target()?,
            };
            report(&target.add(&skills, Mode { force, dry_run: false })?, false, project)
        }
        Args::List { whose, check } => {
            let skills = whose.target()?.list()?;
            project.print(&json!({ "skills": skills }), || listing(&skills))?;
            let fails = check && skills.iter().any(Listed::has_drifted);
            Ok(if fails { Exit::Failed } else { Exit::Done })
        }
        Args::Update { names, whose, dry_run, force } => {
            let (target, mode) = (whose.target()?, Mode { force, dry_run });
            report(&with_sources(project, |it| target.update(&names, it, mode))?, dry_run, project)
        }
        Args::Remove { names, whose, force, keep_files } => {
            report(&whose.target()?.remove(&names, force, keep_files)?, false, project)
        }
    }
}

fn with_sources<T>(project: &Project, work: impl FnOnce(&mut Sources) -> Result<T>) -> Result<T> {
    let tool = (project.lookup)(TOOL_VARIABLE).map(PathBuf::from);
    let mut sources = Sources::new(&project.sandbox_options()?, tool)?;
    let result = work(&mut sources);
    warn(&sources.warnings);
    result
}

fn found(hits: &[Hit], on_skills_sh: bool) -> String {
    let row = |it: &Hit| {
        let about = it.description.as_deref().unwrap_or_default().split_whitespace();
        [
            it.name.clone(),
            if on_skills_sh { it.source.clone() } else { String::new() },
            it.installs.clone().unwrap_or_default(),
            format!("{:.100}", Vec::from_iter(about).join(" ")),
        ]
    };
    match (hits, on_skills_sh) {
        // Its tool says the same of both.
        ([], true) => "No skill was found, or skills.sh could not be reached".into(),
        ([], false) => "No skill was found".into(),
        _ => {
            table(["skill", "source", "installs", "description"], hits.iter().map(row))
                + "Next: trialrun skills add SOURCE --skill SKILL -a AGENT"
        }
    }
}

fn listing(skills: &[Listed]) -> String {
    if skills.is_empty() {
        return "There are no skills here. Add one with `trialrun skills add`.".into();
    }
    let row = |it: &Listed| {
        [
            it.path.display().to_string(),
            word(&it.state),
            it.digest.map(|it| it.short()).unwrap_or_default(),
            it.source.clone().unwrap_or_default(),
            format!("{:.12}", it.commit.as_deref().unwrap_or_default()),
            if it.has_drifted() { some_of(&it.edited) } else { String::new() },
        ]
    };
    table(["skill", "state", "digest", "source", "commit", "edited"], skills.iter().map(row))
}

pub(super) fn report(changes: &[Change], is_dry: bool, project: &Project) -> Outcome {
    let is_held = changes.iter().any(|it| it.action == Action::Kept);
    project.print(&json!({ "skills": changes, "dry_run": is_dry }), || {
        let mut text: String = changes.iter().map(change).collect();
        if changes.is_empty() {
            text += "No skill here is pinned\n";
        }
        if is_held {
            text += "Copy out what you want to keep; `trialrun skills` with --force discards the rest\n";
        }
        text + if is_dry { "This was a dry run: nothing was written" } else { "" }
    })?;
    Ok(if is_held { Exit::Failed } else { Exit::Done })
}

fn change(it: &Change) -> String {
    let (path, edited) = (it.path.display(), some_of(&it.edited));
    let commit = it.commit.as_ref().map(|it| format!(", from commit {it:.12}")).unwrap_or_default();
    let pin = format!("{}{commit}", it.digest.map(|it| it.short()).unwrap_or_default());
    let lost =
        if edited.is_empty() { edited.clone() } else { format!(", discarding your {edited}") };
    let line = match it.action {
        Action::Added => format!("Added {path} at {pin}"),
        Action::Updated => format!("Updated {path} to {pin}{lost}"),
        Action::Unchanged => format!("{path} is up to date"),
        Action::Edited => format!("{path} has nothing new, and keeps your edits to {edited}"),
        Action::Kept => format!("Kept {path} as it is, for your changes to {edited}"),
        Action::Removed => format!("Removed {path}{lost}"),
        Action::Unpinned => format!("Unpinned {path}"),
    };
    format!("{}\n{}", one_line(&line), indented(&it.diff))
}
