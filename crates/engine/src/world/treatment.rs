//! Agents that differ only in what they are told about a world.

use trialrun_catalog as catalog;
use trialrun_core::{Error, Program, Result};
use trialrun_worlds::BUILTINS;

use crate::Draft;

/// `tool-loop`'s own limit would cut an episode short, and some treatments sooner than others.
const TREATMENT_TURNS: u32 = 1000;

pub const TREATMENTS: [&str; 3] = ["open", "guided", "planned"];

/// A variant of a built-in agent that differs from the other treatments in its skills alone.
pub fn treatment(name: &str, from: &str) -> Result<Draft> {
    let base = crate::builtin_agent(from)?;
    if !trialrun_formats::choices(&base).contains(&"skills") {
        return Err(Error::new(format!(
            "`{from}` takes no skills, so it cannot be given a treatment"
        ))
        .hint("choose one that does, such as tool-loop or claude-code"));
    }
    let skills = match name {
        "guided" => BUILTINS.iter().map(|it| format!("world-guided-{}", it.name)).collect(),
        "planned" => vec!["world-planned".into()],
        _ => Vec::new(),
    };
    let (mut draft, mut settings) = (Draft::default(), format!("from = \"{}\"\n", base.name));
    if matches!(base.program, Program::ToolLoop { .. }) {
        settings += &format!("max_turns = {TREATMENT_TURNS}\n");
    }
    draft.put("agent.toml", settings)?;
    for skill in skills {
        let files = catalog::files(&format!("skills/{skill}"));
        let files = files.ok_or_else(|| Error::new(format!("the catalogue lacks `{skill}`")))?;
        for (path, bytes) in files {
            draft.put(&format!("skills/{skill}/{path}"), bytes)?;
        }
    }
    Ok(draft)
}
