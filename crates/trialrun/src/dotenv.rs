//! The project's `.env` file, which other programs may use too.

use std::collections::HashMap;
use std::path::Path;

use trialrun_core::{Error, Result};

use crate::view;

const FILE: &str = ".env";

/// A line that cannot be read, or not in one way only, is an error if it is about trialrun or a
/// model provider. Any other is passed over with a warning.
pub fn read() -> Result<HashMap<String, String>> {
    // A folder of that name is a Python environment.
    if !Path::new(FILE).is_file() {
        return Ok(HashMap::new());
    }
    let text = trialrun_formats::read_text(FILE.as_ref())?;
    let mut values: HashMap<_, _> = dotenvy::from_read_iter(text.as_bytes()).flatten().collect();
    let continued: Vec<_> =
        values.values().flat_map(|it| it.lines().skip(1)).map(String::from).collect();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        let (name, value) = line
            .strip_prefix("export ")
            .unwrap_or(line)
            .split_once(['=', ':'])
            .unwrap_or((line, ""));
        let (name, value) = (name.trim(), value.trim());
        if line.starts_with('#')
            || value.is_empty()
            || continued.iter().any(|it| !it.is_empty() && line.starts_with(it.trim()))
        {
            continue;
        }
        let bare = value.split(" #").next().unwrap_or(value).replace("${", "").replace("\\$", "");
        let why = match values.contains_key(name) {
            false => "this line is not of the form NAME=VALUE",
            true if bare.contains('$') && !value.starts_with('\'') => {
                "some programs read this `$` as a variable, and others as itself"
            }
            true => continue,
        };
        // The message never quotes the line, which may hold a secret.
        let error = Error::new(why)
            .at(FILE, Some(number))
            .hint("put the value in single quotes, or write a variable as ${NAME}");
        let is_providers = |it: &trialrun_gateway::Provider| {
            it.keys.iter().chain(&it.url_variables).any(|it| it == name)
        };
        if name.starts_with("TRIALRUN_") || trialrun_gateway::providers().iter().any(is_providers) {
            return Err(error);
        }
        values.remove(name);
        view::warn(&[Error { message: format!("{why}, so it is ignored"), ..error }]);
    }
    Ok(values)
}
