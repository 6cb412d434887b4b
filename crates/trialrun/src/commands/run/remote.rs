//! Tasks that must be fetched first.

use std::path::PathBuf;

use trialrun_core::Result;
use trialrun_engine::fetch::{Fetcher, RegistryAt, is_repository};

use super::Args;
use crate::project::Project;
use crate::view;

#[derive(clap::Args)]
#[command(next_help_heading = "Registry")]
pub struct RegistryFlags {
    /// Look NAME@VERSION up in this registry.json of Harbor's
    #[arg(long, value_name = "FILE")]
    registry_path: Option<PathBuf>,

    /// The same, from the web
    #[arg(long, value_name = "URL", conflicts_with = "registry_path")]
    registry_url: Option<String>,
}

/// Puts folders in the place of git URLs and of the registry's datasets.
pub fn fetch(args: &mut Args, project: &Project) -> Result<()> {
    let RegistryFlags { registry_path, registry_url } = &args.registry;
    let registry = registry_path
        .as_deref()
        .map(RegistryAt::Path)
        .or(registry_url.as_deref().map(RegistryAt::Url));
    let mut sources = args.tasks.iter().chain(args.sets.iter().flat_map(|it| &it.0));
    if registry.is_none() && !sources.any(|it| is_repository(it)) {
        return Ok(());
    }
    let mut fetcher = Fetcher::new(&project.sandbox_options()?, registry)?;
    args.tasks =
        args.tasks.iter().map(|it| fetcher.resolve(it)).collect::<Result<Vec<_>>>()?.concat();
    for (sources, _) in &mut args.sets {
        *sources = fetcher.resolve(&sources[0])?;
    }
    fetcher.pins.iter().for_each(|pin| view::log(&format!("Tasks from {}", view::one_line(pin))));
    view::warn(&fetcher.warnings);
    Ok(())
}
