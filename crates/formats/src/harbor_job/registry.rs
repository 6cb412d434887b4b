//! Harbor's `registry.json`: datasets, each a list of folders in git repositories.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use trialrun_core::{Error, Result, Warning};

use super::files::parse;
use crate::nearest;

pub struct Registry {
    place: String,
    datasets: Vec<Dataset>,
}

#[derive(Deserialize)]
struct Dataset {
    name: String,
    version: String,
    tasks: Vec<Listed>,
    #[serde(default)]
    metrics: Vec<Value>,
}

#[derive(Deserialize)]
pub struct Listed {
    pub git_url: Option<String>,
    pub git_commit_id: Option<String>,
    pub path: String,
}

impl Dataset {
    fn id(&self) -> String {
        format!("{}@{}", self.name.trim(), self.version.trim())
    }
}

impl Registry {
    /// `place` is its path or its URL.
    pub fn parse(bytes: &[u8], place: &str) -> Result<Self> {
        Ok(Self { place: place.into(), datasets: parse(bytes, Path::new(place))? })
    }

    /// Those of `NAME@VERSION`.
    pub fn tasks(&self, id: &str) -> Result<(&[Listed], Option<Warning>)> {
        let problem = |message: String| Error::new(message).at(&self.place, None);
        let Some(dataset) = self.datasets.iter().find(|it| it.id() == id) else {
            let name = nearest(
                id.split('@').next().unwrap_or(id),
                self.datasets.iter().map(|it| &*it.name),
            );
            let near = self.datasets.iter().filter(|it| name.is_none_or(|name| name == it.name));
            let near: Vec<_> = near.take(20).map(Dataset::id).collect();
            let error = problem(format!("this registry has no dataset `{id}`"));
            return Err(error.hint(format!("it has: {}", near.join(", "))));
        };
        if dataset.tasks.is_empty() {
            return Err(problem(format!("dataset `{id}` lists no task")));
        }
        let is_other = |it: &Value| it.get("type").is_some_and(|it| it != "mean");
        let warning = dataset.metrics.iter().any(is_other).then(|| {
            problem(format!(
                "dataset `{id}` asks for a metric other than the mean, which is not computed"
            ))
        });
        Ok((&dataset.tasks, warning))
    }
}
