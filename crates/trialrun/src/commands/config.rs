use std::path::PathBuf;

use serde_json::json;
use toml::Value;
use toml_edit::{DocumentMut, Item};
use trialrun_core::{Context, Error, Model, Result};

use crate::config::{self, KEYS, Kind, PROJECT_FILE};
use crate::exit::{Exit, Outcome};
use crate::project::Project;
use crate::view::table;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Every setting, and where its value comes from
    View,
    /// Write a setting to trialrun.toml
    Set {
        /// A setting, or image_aliases.FROM
        key: String,
        /// A list is separated by commas
        value: String,
        /// Write to your own file, for all projects
        #[arg(long)]
        user: bool,
    },
}

pub fn run(args: Args, project: &Project) -> Outcome {
    let Args::Set { key, value, user } = args else { return view(project) };
    let path = match user {
        true => config::user_file()
            .ok_or_else(|| Error::new("there is no home folder").hint("set XDG_CONFIG_HOME"))?,
        false => PathBuf::from(PROJECT_FILE),
    };
    let before = if path.exists() { trialrun_formats::read_text(&path)? } else { String::new() };
    let after = with_setting(&before, &key, &value)?;
    config::parse(&after, &path).map_err(|error| Error {
        place: None,
        ..error.during(format_args!("cannot set `{key}`"))
    })?;
    path.parent()
        .map_or(Ok(()), std::fs::create_dir_all)
        .context(format_args!("cannot write {}", path.display()))?;
    crate::view::file::write_text(&path, &after)?;
    project.print(&json!({ "key": key, "value": value, "file": path }), || {
        format!("Set {key} in {}", path.display())
    })?;
    Ok(Exit::Done)
}

/// Comments and layout stay as they are.
fn with_setting(text: &str, key: &str, value: &str) -> Result<String> {
    let mut document: DocumentMut = text.parse().context("cannot read the settings")?;
    let (name, entry) =
        key.split_once('.').map_or((key, None), |(name, entry)| (name, Some(entry)));
    match (config::kind_of(name)?, entry) {
        (Kind::Table, Some(from)) if name == "image_aliases" => {
            document.entry(name).or_insert(toml_edit::table())[from.trim_matches('"')] =
                toml_edit::value(value);
        }
        (Kind::Table, _) => {
            return Err(Error::new(format!("`{name}` is a table"))
                .hint("edit the file; for an alias, set image_aliases.FROM to TO"));
        }
        (_, Some(_)) => return Err(Error::new(format!("`{name}` has no entries"))),
        (kind, None) => {
            if value.trim().is_empty() && kind != Kind::List {
                return Err(Error::new(format!("`{name}` cannot be empty"))
                    .hint("to unset it, delete its line from the file"));
            }
            if name == "sandbox" {
                trialrun_sandbox::check_provider(value)?;
            }
            if name.ends_with("model") {
                value.parse::<Model>()?;
            }
            document[name] = Item::Value(
                config::typed(value, kind).to_string().parse().context("cannot write the value")?,
            );
        }
    }
    Ok(document.to_string())
}

fn view(project: &Project) -> Outcome {
    let mut settings: Vec<(String, Option<Value>, &str, &str)> = Vec::new();
    for (key, _, default) in KEYS {
        let given = project
            .layers
            .iter()
            .filter_map(|layer| Some((layer.values.get(key)?, &*layer.origin)));
        let entries = given.flat_map(|(value, origin)| match value {
            Value::Table(entries) => entries
                .iter()
                .map(|(name, value)| (format!("{key}.{name}"), (value, origin)))
                .collect(),
            _ => vec![(key.to_owned(), (value, origin))],
        });
        let strongest: std::collections::BTreeMap<_, _> = entries.collect();
        if strongest.is_empty() {
            settings.push((key.into(), None, default, "default"));
        }
        settings.extend(
            strongest
                .into_iter()
                .map(|(name, (value, origin))| (name, Some(without_secrets(value)), "", origin)),
        );
    }
    let document: serde_json::Map<_, _> =
        settings.iter().map(|it| (it.0.clone(), json!({ "value": it.1, "from": it.3 }))).collect();
    project.print(&document, || {
        table(
            ["setting", "value", "from"],
            settings.iter().map(|(name, value, default, origin)| {
                let value = value
                    .as_ref()
                    .map(|it| it.as_str().map_or_else(|| it.to_string(), String::from));
                [
                    name.clone(),
                    value.unwrap_or_else(|| if default.is_empty() { "-" } else { default }.into()),
                    origin.to_string(),
                ]
            }),
        )
    })?;
    Ok(Exit::Done)
}

/// A URL can hold a password or a key.
fn without_secrets(value: &Value) -> Value {
    match value {
        Value::Table(entries) => Value::Table(
            entries.iter().map(|(name, it)| (name.clone(), without_secrets(it))).collect(),
        ),
        Value::String(text) => text.split_once("://").map_or(value.clone(), |(scheme, rest)| {
            let rest =
                rest.split_once('?').map_or(rest.into(), |(place, _)| format!("{place}?***"));
            let rest =
                rest.rsplit_once('@').map_or(rest.clone(), |(_, place)| format!("***@{place}"));
            format!("{scheme}://{rest}").into()
        }),
        _ => value.clone(),
    }
}
