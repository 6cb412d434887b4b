use std::fs;
use std::io::Write;
use std::path::Path;

use serde_json::json;
use trialrun_core::{Context, Error, Result};
use trialrun_engine::skills::{Sources, Target};
use trialrun_formats::skill::PROJECT_FOLDERS;

use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view::count;

#[derive(clap::Args)]
pub struct Args {
    /// Only bring the authoring skills up to this release; edited ones and all others are kept
    #[arg(long)]
    update_skills: bool,

    #[command(subcommand)]
    part: Option<Part>,
}

#[derive(clap::Subcommand)]
enum Part {
    /// Write a task that passes `check`
    Task(super::init_task::Args),
    /// Write a template that passes `check`
    Template(super::init_task::Args),
    /// Write a task whose world is a small Python program
    World(super::init_task::Args),
    /// Write an agent, or a variant of a built-in one
    Agent(super::init_agent::Args),
}

pub fn run(args: Args, project: &Project) -> Outcome {
    match args.part {
        Some(_) if args.update_skills => {
            Err(Error::new("--update-skills is for a project").hint("give it alone").into())
        }
        None if args.update_skills => {
            let changes = Target::project()?.renew(&Sources::authoring()?)?;
            super::skills::report(&changes, false, project)
        }
        Some(Part::Task(args)) => super::init_task::run("task", args, project),
        Some(Part::Template(args)) => super::init_task::run("template", args, project),
        Some(Part::World(args)) => super::init_task::run("world", args, project),
        Some(Part::Agent(args)) => super::init_agent::run(args, project),
        None => set_up(project),
    }
}

fn set_up(project: &Project) -> Outcome {
    let keys: String = trialrun_gateway::providers()
        .iter()
        .map(|it| format!("{}=\n", it.key_variable()))
        .collect();
    let example = format!(
        "# Copy this file to .env and fill in the keys that you have. No sandbox ever sees them.\n{keys}"
    );
    let mut files = trialrun_catalog::files("starters/project").unwrap_or_default();
    let (mut written, mut kept) = (Vec::new(), Vec::new());
    for (name, bytes) in files.drain(..).chain([(".env.example", example.as_bytes())]) {
        match Path::new(name).exists() {
            true => kept.push(name),
            false => fs::write(name, bytes)
                .map(|()| written.push(name))
                .context(format_args!("cannot write {name}"))?,
        }
    }
    written.extend(ignore_keys()?.then_some(".gitignore"));
    let skills = Target::project()?.add_missing(&Sources::authoring()?)?;
    project.print(&json!({ "written": written, "kept": kept, "skills": skills }), || {
        let installed = PROJECT_FOLDERS.iter().filter_map(|folder| {
            let added = skills.iter().filter(|it| it.path.starts_with(folder)).count();
            (added > 0).then(|| format!("Wrote {} in {folder}\n", count(added, "authoring skill")))
        });
        let lines = written
            .iter()
            .map(|it| format!("Wrote {it}\n"))
            .chain(installed)
            .chain(kept.iter().map(|it| format!("Kept {it}\n")));
        lines.collect::<String>() + "Next: trialrun run builtin:smoke -a oracle -a nop"
    })?;
    Ok(Exit::Done)
}

/// Whether `.env` had to be added to `.gitignore`.
fn ignore_keys() -> Result<bool> {
    let known = fs::read(".gitignore").unwrap_or_default();
    let known = String::from_utf8_lossy(&known);
    if known.lines().any(|line| line.trim().trim_start_matches('/') == ".env") {
        return Ok(false);
    }
    let gap = if known.is_empty() || known.ends_with('\n') { "" } else { "\n" };
    let file = fs::File::options().create(true).append(true).open(".gitignore");
    file.and_then(|mut file| writeln!(file, "{gap}.env"))
        .map(|()| true)
        .context("cannot write .gitignore")
}
