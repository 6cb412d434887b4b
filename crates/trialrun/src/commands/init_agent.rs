use std::fs;
use std::path::PathBuf;

use serde_json::json;
use trialrun_core::{Context, Error, Result};
use trialrun_engine::builtin_agent;

use crate::exit::{Exit, Outcome};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make, which also names the agent
    name: PathBuf,

    /// The built-in agent to vary, such as claude-code or codex@VERSION [default: a small script]
    #[arg(long, value_name = "AGENT")]
    from: Option<String>,
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let variant = args.from.as_deref().map(variant).transpose()?;
    let files = match &variant {
        Some(text) => vec![("agent.toml", text.as_bytes())],
        None => trialrun_catalog::files("starters/agent").unwrap_or_default(),
    };
    let folder = &args.name;
    if folder.exists() && !fs::read_dir(folder).is_ok_and(|mut it| it.next().is_none()) {
        let error = Error::new(format!("{} is already there", folder.display()));
        return Err(error.hint("give another name").into());
    }
    let mut written = Vec::new();
    for (name, bytes) in files {
        let path = folder.join(name);
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&path, bytes))
            .context(format_args!("cannot write {}", path.display()))?;
        written.push(path.display().to_string());
    }
    project.print(&json!({ "written": written }), || {
        let lines: String = written.iter().map(|it| format!("Wrote {it}\n")).collect();
        let path = PathBuf::from(".").join(folder);
        format!("{lines}Next: trialrun run builtin:smoke -a {} -m PROVIDER/MODEL", path.display())
    })?;
    Ok(Exit::Done)
}

/// Suggests, in comments, only what that agent honours.
fn variant(from: &str) -> Result<String> {
    let base = builtin_agent(from)?;
    let samples = trialrun_catalog::text("starters/agent-choices.toml").unwrap_or_default();
    let samples: toml::Table = samples.parse().context("cannot read the catalogue")?;
    let choices = trialrun_formats::choices(&base);
    let samples =
        choices.iter().filter_map(|key| Some(format!("\n{}\n", samples.get(*key)?.as_str()?)));
    Ok(format!("from = \"{}\"\n{}", base.name, samples.collect::<String>()))
}
