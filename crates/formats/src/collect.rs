//! `[[verifier.collect]]` and `artifacts`.

use trialrun_core::{Artifact, Collect, Environment, Hook, MAIN};

use crate::document::{Value, suggestion};
use crate::globs::{absolute_glob, glob};
use crate::keys;

const DEFAULT_HOOK_TIMEOUT_SEC: f64 = 60.0;

/// `are_judged` says that a separate judge depends on the artifacts.
pub fn collect(root: &Value, agents: &Environment, are_judged: bool) -> Collect {
    let hooks = root.get("verifier").get("collect").tables();
    let artifacts = root.get("artifacts").items("[\"/app/out.txt\"]");
    Collect {
        hooks: hooks.iter().filter_map(|it| hook(it, agents)).collect(),
        artifacts: artifacts.iter().filter_map(|it| artifact(it, agents, are_judged)).collect(),
    }
}

fn hook(table: &Value, agents: &Environment) -> Option<Hook> {
    keys::check_table(table, &["command", "service", "user", "timeout_sec"]);
    Some(Hook {
        user: table.get("user").user(),
        timeout_sec: table.get("timeout_sec").seconds().unwrap_or(DEFAULT_HOOK_TIMEOUT_SEC),
        command: table.required("command").string()?.into(),
        service: service(&table.get("service"), agents)?,
    })
}

fn service(value: &Value, agents: &Environment) -> Option<String> {
    let name = value.string().map_or(MAIN, str::trim);
    let known = [MAIN].into_iter().chain(agents.sidecars.iter().map(|it| it.name.as_str()));
    if !known.clone().any(|it| it == name) {
        let message = format!("`{}`: no service is named `{name}`", value.name);
        value.error(message, suggestion(name, known));
        return None;
    }
    Some(name.into())
}

fn artifact(entry: &Value, agents: &Environment, is_judged: bool) -> Option<Artifact> {
    let (source, service, exclude) = match entry.is_table() {
        true => {
            keys::check_table(entry, &["source", "destination", "exclude", "service"]);
            let service = service(&entry.get("service"), agents)?;
            (entry.required("source"), service, entry.get("exclude").strings())
        }
        false => (entry.clone(), MAIN.into(), Vec::new()),
    };
    let path = source.string()?;
    if service != MAIN {
        source.expect(path.starts_with('/').then_some(()), "absolute", "\"/data/dump.sql\"")?;
    } else if !is_judged && !path.starts_with('/') && agents.workdir.is_none() {
        let message =
            format!("`{}`: {path} is not an absolute path, so it is not kept", source.name);
        source.warn(message, "start it with /, or set workdir under [environment]");
        return None;
    }
    let include = absolute_glob(&globset::escape(path), &source, agents)?;
    // These are tar's patterns: within this artifact only, and at any depth unless anchored.
    let within = |(pattern, value): (&str, Value)| {
        let (folder, pattern) = (include.trim_end_matches('/'), pattern.trim_end_matches('/'));
        let pattern = match pattern.strip_prefix("./") {
            Some(anchored) => format!("{folder}/{anchored}"),
            None if pattern.starts_with('/') => pattern.into(),
            None => format!("{folder}/**/{pattern}"),
        };
        glob(pattern, &value)
    };
    let exclude = exclude.into_iter().filter_map(within).collect();
    Some(Artifact { service, include, exclude })
}
