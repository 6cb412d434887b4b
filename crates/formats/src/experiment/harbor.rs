//! Harbor's job config. A key is honoured, or has no bearing on results, or is refused by name.

use serde::de::DeserializeOwned;
use serde_json::Value;
use trialrun_core::{Error, Warning};

use super::source::{Source, in_words};
use super::{AgentEntry, Experiment, Filter, Many};
use crate::document::suggestion;
use crate::report::Report;

/// One kind of table. Each list holds keys, separated by spaces.
struct Keys {
    read: &'static str,
    /// These change nothing that trialrun reports.
    ignored: &'static str,
    /// These are refused if they ask for anything but Harbor's default.
    refused: &'static str,
}

const JOB: Keys = Keys {
    read: "job_name n_attempts n_concurrent_trials orchestrator retry environment verifier agents \
           datasets tasks metrics",
    ignored: "jobs_dir debug quiet skip_credential_checks plugins",
    refused: "timeout_multiplier agent_timeout_multiplier verifier_timeout_multiplier \
              agent_setup_timeout_multiplier environment_build_timeout_multiplier install_only \
              user_agent artifacts extra_instruction_paths extra_instructions source_jobs",
};
const ORCHESTRATOR: Keys =
    Keys { read: "n_concurrent_trials retry", ignored: "type quiet", refused: "kwargs" };
const RETRY: Keys = Keys {
    read: "max_retries",
    ignored: "exclude_exceptions min_wait_sec wait_multiplier max_wait_sec",
    refused: "include_exceptions",
};
const ENVIRONMENT: Keys = Keys {
    read: "type mounts",
    ignored: "delete stream force_build",
    refused: "import_path cpu_enforcement_policy memory_enforcement_policy override_cpus \
              override_memory_mb override_storage_mb override_gpus override_tpu \
              extra_docker_compose env kwargs extra_allowed_hosts",
};
const MOUNT: Keys =
    Keys { read: "type source target read_only", ignored: "bind", refused: "volume image" };
const VERIFIER: Keys = Keys {
    read: "",
    ignored: "include_logs exclude_logs",
    refused: "override_timeout_sec max_timeout_sec env import_path kwargs disable extra_allowed_hosts",
};
const AGENT: Keys = Keys {
    read: "name model_name base_url",
    ignored: "include_logs exclude_logs",
    refused: "import_path model_api_key_name model_api_format skip_model_parsing n_concurrent \
              concurrency_group skills override_timeout_sec override_setup_timeout_sec \
              max_timeout_sec resume_trajectory load_trajectory extra_allowed_hosts kwargs env \
              mcp_servers",
};
const DATASET: Keys = Keys {
    read: "path name version task_names exclude_task_names n_tasks",
    ignored: "overwrite download_dir",
    refused: "ref repo registry registry_url registry_path",
};
const TASK: Keys = Keys {
    read: "path",
    ignored: "overwrite download_dir source",
    refused: "git_url git_commit_id name ref",
};
const METRIC: Keys = Keys { read: "type", ignored: "", refused: "kwargs" };

const LOCAL: &str = "tasks come from this machine: a path, or a stored dataset";

/// Our own files name tasks and agents as text, and Harbor's as tables.
pub fn is_job(tree: &Value) -> bool {
    let entries = ["tasks", "agents"].iter().flat_map(|key| match &tree[key] {
        Value::Array(items) => &items[..],
        other => std::slice::from_ref(other),
    });
    let is_ours = entries.clone().any(|it| it.is_string() || it.get("agent").is_some());
    let has_own_key = ["datasets", "job_name", "n_attempts", "n_concurrent_trials", "orchestrator"];
    !is_ours
        && (entries.clone().any(Value::is_object)
            || has_own_key.iter().any(|it| tree.get(it).is_some()))
}

pub fn read(source: &Source, tree: &Value) -> Result<(Experiment, Vec<Warning>), Vec<Error>> {
    let report = Report::default();
    let job = Node { source, report: &report, path: Vec::new(), value: tree }.table(&JOB);
    let legacy = job.get("orchestrator").table(&ORCHESTRATOR);
    let retries =
        [&job, &legacy].map(|it| it.get("retry").table(&RETRY).get("max_retries").parse());
    job.get("verifier").table(&VERIFIER);
    let environment = job.get("environment").table(&ENVIRONMENT);
    let backend = environment.get("type");
    // Harbor writes its default into every config, so `docker` states no wish.
    let sandbox = backend.parse::<String>().filter(|it| it != "docker");
    if sandbox.as_ref().is_some_and(|it| it != "podman") {
        backend.refuse("remove it; --sandbox says how trials are isolated on this machine");
    }
    for metric in job.get("metrics").tables(&METRIC) {
        if metric.get("type").parse::<String>().is_some_and(|it| it != "mean") {
            metric.get("type").refuse("remove it; `trialrun report` gives further figures");
        }
    }
    let agents = job.get("agents").tables(&AGENT);
    let mut urls: Vec<Option<String>> =
        agents.iter().map(|it| it.get("base_url").parse()).collect();
    urls.dedup();
    if let Some(agent) = agents.iter().find(|it| urls.len() > 1 && it.value["base_url"].is_string())
    {
        agent
            .get("base_url")
            .refuse("give each provider its address under [routes] in trialrun.toml");
    }
    let agent = |it: &Node| AgentEntry {
        agent: it.get("name").parse().unwrap_or("oracle".into()),
        model: it.get("model_name").parse(),
    };
    let mut agents: Vec<_> = agents.iter().map(agent).collect();
    if agents.is_empty() {
        agents.push(AgentEntry { agent: "oracle".into(), model: None });
    }
    let experiment = Experiment {
        name: job.get("job_name").parse(),
        attempts: job.get("n_attempts").parse(),
        concurrency: [&job, &legacy].iter().find_map(|it| it.get("n_concurrent_trials").parse()),
        max_retries: retries.into_iter().flatten().next(),
        base_url: urls.pop().flatten(),
        mounts: Many(environment.get("mounts").tables(&MOUNT).iter().filter_map(mount).collect()),
        sandbox,
        agents: Many(agents),
        tasks: Many(
            job.get("tasks")
                .tables(&TASK)
                .iter()
                .filter_map(|it| it.required("path", LOCAL))
                .collect(),
        ),
        sets: job.get("datasets").tables(&DATASET).iter().filter_map(dataset).collect(),
        ..Experiment::default()
    };
    report.finish(Some(experiment))
}

fn mount(node: &Node) -> Option<String> {
    let is_bound = node.get("type").parse::<String>().is_none_or(|it| it == "bind");
    if !is_bound || node.get("read_only").parse() != Some(true) {
        node.refuse(
            "trials must not change what others see: give `type: bind` and `read_only: true`",
        );
        return None;
    }
    let [source, at] = ["source", "target"].map(|key| node.required(key, "name a folder"));
    Some(format!("{}:{}", source?, at?))
}

fn dataset(node: &Node) -> Option<(String, Filter)> {
    let source = match node.get("name").parse::<String>().filter(|_| node.value["path"].is_null()) {
        Some(name) => format!("{name}@{}", node.required("version", LOCAL)?),
        None => node.required("path", LOCAL)?,
    };
    let filter = Filter {
        include: node.get("task_names").parse().unwrap_or_default(),
        exclude: node.get("exclude_task_names").parse().unwrap_or_default(),
        limit: node.get("n_tasks").parse(),
        ..Filter::default()
    };
    Some((source, filter))
}

struct Node<'a> {
    source: &'a Source<'a>,
    report: &'a Report,
    path: Vec<String>,
    value: &'a Value,
}

impl<'a> Node<'a> {
    fn child(&self, key: impl ToString, value: &'a Value) -> Self {
        Self { path: [&self.path[..], &[key.to_string()]].concat(), value, ..*self }
    }

    fn get(&self, key: &str) -> Self {
        self.child(key, &self.value[key])
    }

    fn error(&self, problem: impl std::fmt::Display, hint: impl std::fmt::Display) {
        let message = format!("`{}` {problem}", self.path.join("."));
        self.report.error(self.source.problem(&self.path, message).hint(hint));
    }

    fn refuse(&self, hint: &str) {
        self.error("of Harbor's job config cannot be honoured", hint);
    }

    fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        let read = serde_json::from_value::<Option<T>>(self.value.clone());
        read.map_err(|error| {
            self.error(
                format!("is wrong: {}", in_words(&error.to_string())),
                "give it a value of that kind",
            )
        })
        .ok()?
    }

    fn required(&self, key: &str, hint: &str) -> Option<String> {
        if self.value[key].is_null() {
            self.error(format!("needs `{key}`"), hint);
        }
        self.get(key).parse()
    }

    fn table(self, keys: &Keys) -> Self {
        let table: Option<serde_json::Map<_, _>> = self.parse();
        for (key, value) in table.iter().flatten() {
            let is_in = |list: &str| list.split_whitespace().any(|it| it == key);
            if is_in(keys.refused) && asks_for_something(key, value) {
                self.get(key).refuse(
                    "remove it, or say it in the task's task.toml or the agent's agent.toml",
                );
            } else if ![keys.read, keys.ignored, keys.refused].into_iter().any(is_in) {
                let known = [keys.read, keys.ignored, keys.refused].map(str::split_whitespace);
                self.get(key)
                    .error("is not a known key here", suggestion(key, known.into_iter().flatten()));
            }
        }
        self
    }

    fn tables(&self, keys: &Keys) -> Vec<Self> {
        let count = self.parse::<Vec<Value>>().map_or(0, |it| it.len());
        (0..count).map(|index| self.child(index, &self.value[index]).table(keys)).collect()
    }
}

pub fn asks_for_something(key: &str, value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(table) => !table.is_empty(),
        _ if key.ends_with("_multiplier") => value.as_f64() != Some(1.0),
        _ if key.ends_with("_policy") => value != "auto",
        _ => true,
    }
}
