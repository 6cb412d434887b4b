//! Settings, from the environment, then the project's file, then the user's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::{Table, Value};
use trialrun_core::{Error, Result};
use trialrun_formats::{nearest, read_text};
use trialrun_gateway::{Lookup, Price, RouteConfig};

pub const PROJECT_FILE: &str = "trialrun.toml";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Path,
    Number,
    Switch,
    List,
    Table,
}

/// Each but a table is also read from `TRIALRUN_` and its name in capitals.
pub const KEYS: [(&str, Kind, &str); 17] = [
    ("store", Kind::Path, ".trialrun"),
    ("cache", Kind::Path, "~/.cache/trialrun"),
    ("sandbox", Kind::Text, "auto"),
    ("offline", Kind::Switch, "false"),
    ("model", Kind::Text, ""),
    ("judge_model", Kind::Text, ""),
    ("base_url", Kind::Text, ""),
    ("concurrency", Kind::Number, "by cores and memory"),
    ("max_retries", Kind::Number, "2"),
    ("cluster", Kind::Text, ""),
    ("bucket", Kind::Text, ""),
    ("allow_env", Kind::List, ""),
    ("allow_hosts", Kind::List, ""),
    ("mounts", Kind::List, ""),
    ("image_aliases", Kind::Table, ""),
    ("routes", Kind::Table, ""),
    ("prices", Kind::Table, ""),
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub store: Option<PathBuf>,
    pub cache: Option<PathBuf>,
    pub sandbox: Option<String>,
    pub offline: bool,
    pub model: Option<String>,
    pub judge_model: Option<String>,
    pub base_url: Option<String>,
    pub concurrency: Option<std::num::NonZeroUsize>,
    pub max_retries: Option<u32>,
    pub cluster: Option<String>,
    pub bucket: Option<String>,
    pub allow_env: Vec<String>,
    pub allow_hosts: Vec<String>,
    pub mounts: Vec<String>,
    pub image_aliases: BTreeMap<String, String>,
    pub routes: BTreeMap<String, RouteConfig>,
    pub prices: BTreeMap<String, Price>,
}

/// One source of settings.
pub struct Layer {
    pub origin: String,
    pub values: Table,
}

pub fn user_file() -> Option<PathBuf> {
    base_folder("XDG_CONFIG_HOME", ".config").map(|it| it.join("trialrun/config.toml"))
}

pub fn base_folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let given = std::env::var_os(variable).map(PathBuf::from).filter(|it| it.is_absolute());
    given.or_else(|| Some(std::env::home_dir()?.join(in_home)))
}

/// The weakest first.
pub fn layers(lookup: &Lookup) -> Result<Vec<Layer>> {
    let mut layers = Vec::new();
    for path in
        user_file().into_iter().chain([PROJECT_FILE.into()]).filter(|it: &PathBuf| it.exists())
    {
        layers.push(Layer {
            origin: path.display().to_string(),
            values: parse(&read_text(&path)?, &path)?,
        });
    }
    for (key, kind, _) in KEYS.iter().filter(|it| it.1 != Kind::Table) {
        let origin = format!("TRIALRUN_{}", key.to_uppercase());
        let Some(text) = lookup(&origin).filter(|it| !it.trim().is_empty()) else { continue };
        let values = Table::from_iter([(key.to_string(), typed(&text, *kind))]);
        Config::deserialize(values.clone())
            .map_err(|error| Error::new(error.message()).at(&origin, None))?;
        layers.push(Layer { origin, values });
    }
    Ok(layers)
}

pub fn parse(text: &str, path: &Path) -> Result<Table> {
    let placed = |error: toml::de::Error| {
        let line = error.span().map(|span| text[..span.start].matches('\n').count() + 1);
        Error::new(error.message()).at(path.display(), line)
    };
    let table: Table = toml::from_str(text).map_err(placed)?;
    let known = table.keys().try_for_each(|key| kind_of(key).map(drop));
    match (toml::from_str::<Config>(text).map_err(placed), known) {
        (Err(error), Err(unknown)) => Err(Error { place: error.place, ..unknown }),
        (checked, _) => checked.map(|_| table),
    }
}

pub fn kind_of(key: &str) -> Result<Kind> {
    KEYS.iter().find(|it| it.0 == key).map(|it| it.1).ok_or_else(|| {
        let hint = match nearest(key, KEYS.map(|it| it.0)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "`trialrun config view` lists the settings".into(),
        };
        Error::new(format!("there is no setting `{key}`")).hint(hint)
    })
}

/// A value as typed in a variable or on the command line.
pub fn typed(text: &str, kind: Kind) -> Value {
    match kind {
        Kind::Number => text.trim().parse().map_or_else(|_| text.into(), Value::Integer),
        Kind::Switch => match text.trim() {
            "1" | "true" => true.into(),
            "0" | "false" => false.into(),
            _ => text.into(),
        },
        Kind::List => Value::from(
            text.split(',').map(str::trim).filter(|it| !it.is_empty()).collect::<Vec<_>>(),
        ),
        Kind::Text | Kind::Path | Kind::Table => text.into(),
    }
}

/// Tables are merged entry by entry; any other value replaces a weaker one.
pub fn merge(layers: &[Layer]) -> Result<Config> {
    let mut merged = Table::new();
    for (key, value) in layers.iter().flat_map(|it| it.values.clone()) {
        match (merged.get_mut(&key), value) {
            (Some(Value::Table(weaker)), Value::Table(entries)) => weaker.extend(entries),
            (_, value) => drop(merged.insert(key, value)),
        }
    }
    let mut config = Config::deserialize(merged).map_err(|error| Error::new(error.message()))?;
    for path in config.store.iter_mut().chain(&mut config.cache) {
        if path.as_os_str().is_empty() {
            return Err(Error::new("the setting `store` or `cache` is empty")
                .hint("name a folder, or delete the line"));
        }
        if let (Ok(rest), Some(home)) = (path.strip_prefix("~"), std::env::home_dir()) {
            *path = home.join(rest);
        }
    }
    Ok(config)
}
