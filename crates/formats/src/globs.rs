//! Patterns for paths in a sandbox.

use globset::Glob;
use trialrun_core::Environment;

use crate::document::Value;

pub fn glob(pattern: String, value: &Value) -> Option<String> {
    if let Err(error) = Glob::new(&pattern) {
        value.error(
            format!("`{}`: {error}", value.name),
            "use *, **, ?, [abc] and {a,b}, and a backslash to take one of them literally",
        );
        return None;
    }
    Some(pattern)
}

/// A relative pattern starts at the declared working directory.
pub fn absolute_glob(pattern: &str, value: &Value, agents: &Environment) -> Option<String> {
    let start = match &agents.workdir {
        _ if pattern.starts_with('/') || pattern.starts_with("**") => String::new(),
        Some(workdir) => globset::escape(workdir),
        None => {
            let message = format!("`{}`: {pattern} is not an absolute path", value.name);
            value.error(message, "start it with /, or set workdir under [environment]");
            return None;
        }
    };
    let parts: Vec<_> =
        start.split('/').chain(pattern.split('/')).filter(|it| !matches!(*it, "" | ".")).collect();
    if parts.contains(&"..") {
        value.error(format!("`{}`: {pattern} holds `..`", value.name), "write the path without it");
        return None;
    }
    glob(format!("/{}", parts.join("/")), value)
}
