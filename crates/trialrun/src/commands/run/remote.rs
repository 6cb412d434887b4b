//! Tasks that must be fetched first.

use std::path::PathBuf;

use trialrun_core::Result;
use trialrun_engine::fetch::{Fetcher, RegistryAt, is_repository};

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

impl RegistryFlags {
    /// The sources, with folders in the place of git URLs and of the registry's datasets.
    pub fn fetch(&self, mut sources: Vec<String>, project: &Project) -> Result<Vec<String>> {
        self.fetch_all(vec![&mut sources], project).map(|()| sources)
    }

    pub fn fetch_all(&self, lists: Vec<&mut Vec<String>>, project: &Project) -> Result<()> {
        let url = self.registry_url.as_deref().map(RegistryAt::Url);
        let registry = self.registry_path.as_deref().map(RegistryAt::Path).or(url);
        if registry.is_none() && !lists.iter().flat_map(|it| it.iter()).any(|it| is_repository(it))
        {
            return Ok(());
        }
        let mut fetcher = Fetcher::new(&project.sandbox_options()?, registry)?;
        for list in lists {
            *list = list.iter().map(|it| fetcher.resolve(it)).collect::<Result<Vec<_>>>()?.concat();
        }
        for pin in &fetcher.pins {
            view::log(&format!("Tasks from {}", view::one_line(pin)));
        }
        view::warn(&fetcher.warnings);
        Ok(())
    }
}
