//! Harbor ignores keys that it does not know, and real tasks rely on that. So only a key that
//! looks like a slip gets a warning.

use crate::document::Value;
use crate::text::nearest;

pub const TRIALRUN: &[&str] = &[
    "image",
    "services",
    "max_processes",
    "allow_change",
    "primary",
    "metrics",
    "submission",
    "checks",
    "tools",
    "reply_file",
];

const ROOT: &[&str] = &[
    "schema_version",
    "version",
    "source",
    "metadata",
    "visibility",
    "task",
    "artifacts",
    "multi_step_reward_strategy",
    "agent",
    "verifier",
    "solution",
    "environment",
    "steps",
    "trialrun",
];

const VERIFIER: &[&str] = &[
    "timeout_sec",
    "user",
    "env",
    "network_mode",
    "allowed_hosts",
    "environment_mode",
    "environment",
    "collect",
];

const ENVIRONMENT: &[&str] = &[
    "build_timeout_sec",
    "docker_image",
    "os",
    "cpus",
    "memory_mb",
    "storage_mb",
    "memory",
    "storage",
    "gpus",
    "gpu_types",
    "tpu",
    "workdir",
    "env",
    "network_mode",
    "allowed_hosts",
    "allow_internet",
    "skills_dir",
    "healthcheck",
    "mcp_servers",
];

const TABLES: &[(&str, &[&str])] = &[
    ("", ROOT),
    ("task", &["name", "version", "description", "authors", "keywords", "visibility"]),
    ("agent", &["timeout_sec", "user", "network_mode", "allowed_hosts"]),
    ("verifier", VERIFIER),
    ("solution", &["env"]),
    ("environment", ENVIRONMENT),
];

pub fn check(root: &Value) {
    for (name, known) in TABLES {
        check_table(&if name.is_empty() { root.clone() } else { root.get(name) }, known);
    }
    check_table(&root.get("verifier").get("environment"), ENVIRONMENT);
    root.get("trialrun").allow_only(TRIALRUN);
}

pub fn check_table(table: &Value, known: &[&str]) {
    for (key, value) in table.entries().iter().filter(|(key, _)| !known.contains(key)) {
        let homes: Vec<String> = (TABLES.iter().chain(&[("trialrun", TRIALRUN)]))
            // Real tasks have a `tools` key of their own, which is no slip.
            .filter(|(_, keys)| keys.contains(key) && *key != "tools")
            .map(|(name, _)| match *name {
                "" => "above the first table".into(),
                name => format!("under [{name}]"),
            })
            .collect();
        let hint = match nearest(key, known.iter().copied()) {
            _ if !homes.is_empty() => format!("it belongs {}", homes.join(" or ")),
            Some(near) => format!("did you mean `{near}`?"),
            None => continue,
        };
        value.warn(format!("`{}` is not a known key, so it has no effect", value.name), hint);
    }
}
