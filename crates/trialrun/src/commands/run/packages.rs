//! Agents that a registry keeps.

use trialrun_core::{Model, Result};
use trialrun_sandbox::pull_package;

use crate::project::Project;

type Named = (String, Option<Model>);

/// The same agents, with a folder in the cache in place of each `oci://` name.
pub fn pulled(named: &[Named], project: &Project) -> Result<Vec<Named>> {
    let folder = |name: &String| match name.strip_prefix("oci://") {
        Some(name) => {
            pull_package(name, &project.sandbox_options()?).map(|it| it.display().to_string())
        }
        None => Ok(name.clone()),
    };
    named.iter().map(|(name, model)| Ok((folder(name)?, model.clone()))).collect()
}
