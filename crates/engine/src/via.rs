//! Hands a job to an installed Harbor, and imports what it reports.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use trialrun_core::{Context, Error, Event, Model, Output, Result, Settings, Task};
use trialrun_formats::harbor_job::ignored_by_harbor;

use crate::keep::{JobOptions, import_job};
use crate::variables::asked;
use crate::{Engine, Observer, Pace};

/// What any program needs of its surroundings. A name that ends in `_` is a prefix.
const SURROUNDINGS: &str = "PATH HOME USER LANG TMPDIR XDG_ SSL_CERT_FILE REQUESTS_CA_BUNDLE \
    HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy DOCKER_ HARBOR_";

pub struct Dispatch {
    /// Harbor's name for it, such as `modal`.
    pub backend: String,
    pub name: Option<String>,
    pub tasks: Vec<Task>,
    /// By Harbor's names, each with an optional `@VERSION`.
    pub agents: Vec<(String, Option<Model>)>,
    pub attempts: u32,
    /// Only `allow_env`, `base_url` and `score_range` count.
    pub settings: Settings,
}

impl Engine {
    /// Harbor's folder for the job is made in `jobs`. Gives the run's id.
    pub fn run_via_harbor(
        &self,
        job: &Dispatch,
        jobs: &Path,
        pace: Pace,
        observer: Observer,
    ) -> Result<String> {
        let env = self.variables_for(job);
        job.tasks.iter().try_for_each(|task| check(task, &env, &job.settings.allow_env))?;
        let (id, lease) = self.claim_name(job.name.as_deref())?;
        let prepare = || fs::create_dir_all(jobs).and_then(|()| jobs.canonicalize());
        let jobs = prepare().context(format_args!("cannot make {}", jobs.display()))?;
        let (folder, log) = (jobs.join(&id), jobs.join(format!("{id}.log")));
        if folder.exists() {
            let error =
                Error::new("Harbor has a job of this name already").at(folder.display(), None);
            return Err(error.hint("import that, or give another --name"));
        }
        let keys =
            Vec::from_iter(env.keys().map(String::as_str).filter(|it| !is_in(SURROUNDINGS, it)));
        let keys = if keys.is_empty() { "none".into() } else { keys.join(", ") };
        let warning = Error::new(format!(
            "Harbor puts real keys in its sandboxes, so on a cloud they leave this machine, as do \
             the tasks. It gets these keys and variables: {keys}"
        ));
        observer(&[
            Event::Warning(
                warning.hint("no budget holds there, and verdicts and usage are self-reported"),
            ),
            Event::Preparing(format!(
                "Harbor runs the job on {}; see {}",
                job.backend,
                log.display()
            )),
        ]);
        let status = self.harbor(&config(job, &id, &jobs, pace), &env, &jobs, &log)?;
        drop(lease);
        let options = JobOptions {
            name: Some(id),
            tasks: None,
            score_range: job.settings.score_range,
            secrets: secrets(&env),
        };
        let failure = || {
            let said = Output::last_lines_in(&fs::read(&log).unwrap_or_default());
            Error::new(format!("Harbor stopped ({status}):{said}")).at(log.display(), None)
        };
        let imported = import_job(self, &folder, &options)
            .map_err(|mut errors| if status.success() { errors.remove(0) } else { failure() })?;
        let warnings = imported.warnings.into_iter().chain((!status.success()).then(failure));
        observer(&Vec::from_iter(warnings.map(Event::Warning)));
        Ok(imported.run)
    }

    /// Beside its surroundings: those of the backend, those of the models' providers, and the allowed.
    fn variables_for(&self, job: &Dispatch) -> BTreeMap<String, String> {
        let providers = job.agents.iter().flat_map(|it| &it.1).map(|it| &it.provider);
        let prefix = |name: &String| format!("{}_", name.to_uppercase().replace('-', "_"));
        let prefixes: Vec<_> = providers.chain([&job.backend]).map(prefix).collect();
        let wanted = format!("{SURROUNDINGS} {}", prefixes.join(" "));
        let present = std::env::vars_os().filter_map(|it| it.0.into_string().ok());
        // Those in `.env` can only be looked up by name.
        let keys = prefixes.iter().map(|it| format!("{it}API_KEY"));
        let names = present
            .filter(|it| is_in(&wanted, it))
            .chain(keys)
            .chain(job.settings.allow_env.clone());
        names
            .filter_map(|name| (self.machine.gateway.lookup)(&name).map(|value| (name, value)))
            .collect()
    }

    /// Waits for it to end.
    fn harbor(
        &self,
        config: &Value,
        env: &BTreeMap<String, String>,
        jobs: &Path,
        log: &Path,
    ) -> Result<ExitStatus> {
        let action = "cannot hand the job to Harbor";
        let file = tempfile::Builder::new().suffix(".json").tempfile().context(action)?;
        fs::write(file.path(), config.to_string()).context(action)?;
        let out = File::create(log).context(action)?;
        let mut command = Command::new("harbor");
        command.args(["run", "--yes", "--quiet", "--config"]).arg(file.path()).current_dir(jobs);
        command.env_clear().env("HARBOR_TELEMETRY", "off").envs(env);
        command.stdout(out.try_clone().context(action)?).stderr(out);
        self.wait_for(command, "install it with `pip install harbor`, and put it on PATH")
    }

    /// Runs another harness. When we are cancelled, it is asked to clean up its sandboxes.
    pub(crate) fn wait_for(&self, mut command: Command, if_missing: &str) -> Result<ExitStatus> {
        let name = command.get_program().to_string_lossy().into_owned();
        let action = &format!("cannot wait for `{name}`");
        let child = command.stdin(Stdio::null()).process_group(0).spawn();
        let child = child.context(format_args!("cannot start `{name}`"));
        let mut child = child.map_err(|error| error.hint(if_missing))?;
        while !self.is_cancelled() {
            match child.try_wait().context(action)? {
                Some(status) => return Ok(status),
                None => std::thread::sleep(Duration::from_millis(100)),
            }
        }
        kill_process(Pid::from_child(&child), Signal::TERM)
            .context(format_args!("cannot stop `{name}`"))?;
        child.wait().context(action)
    }
}

fn is_in(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|it| it == name || it.ends_with('_') && name.starts_with(it))
}

/// The longest first, as one may hold another. A short value is no key, and masking it would
/// spoil other text.
fn secrets(env: &BTreeMap<String, String>) -> Vec<String> {
    let is_secret =
        |name: &str| ["KEY", "SECRET", "TOKEN", "PASSWORD"].iter().any(|it| name.contains(it));
    let found = env.iter().filter(|(name, value)| is_secret(name) && value.len() >= 12);
    let mut values: Vec<_> = found.map(|it| it.1.clone()).collect();
    values.sort_by_key(|it| std::cmp::Reverse(it.len()));
    values
}

fn check(task: &Task, env: &BTreeMap<String, String>, allowed: &[String]) -> Result<()> {
    let refuse = |why: &str, hint: &str| {
        Err(Error::new(format!("task `{}` {why}", task.name)).at(&task.source, None).hint(hint))
    };
    if task.is_held_out() {
        return refuse("is held out, so it is not handed to Harbor", "run it here");
    }
    let folder = Path::new(&task.source);
    if !(folder.is_absolute() && folder.join("task.toml").is_file()) {
        return refuse(
            "is not a folder that Harbor can run",
            "--via takes folders with a task.toml and a tests/test.sh",
        );
    }
    if let Some(key) = ignored_by_harbor(folder) {
        return refuse(&format!("has `{key}`, which Harbor would ignore"), "run it here");
    }
    let solutions = task.solutions().map(|it| &it.env);
    let declared = task.environments().map(|it| &it.env).chain(task.judges().map(|it| &it.env));
    let mut names = declared.chain(solutions).flat_map(asked).map(|it| it.0);
    match names.find(|name| env.contains_key(*name) && !allowed.iter().any(|it| it == name)) {
        Some(name) => refuse(
            &format!("asks for this machine's `{name}`, and Harbor would give it the real value"),
            &format!("to allow that, give --allow-env {name}"),
        ),
        None => Ok(()),
    }
}

fn config(job: &Dispatch, id: &str, jobs: &Path, pace: Pace) -> Value {
    let agent = |(name, model): &(String, Option<Model>)| {
        let (name, kwargs) = match name.split_once('@') {
            Some((name, version)) => (name, json!({ "version": version })),
            None => (&**name, json!({})),
        };
        let base_url = job.settings.base_url.as_ref().filter(|_| model.is_some());
        let model = model.as_ref().map(ToString::to_string);
        json!({ "name": name, "model_name": model, "base_url": base_url, "kwargs": kwargs })
    };
    json!({
        "job_name": id,
        "jobs_dir": jobs.to_string_lossy(),
        "n_attempts": job.attempts,
        "n_concurrent_trials": pace.concurrency.unwrap_or(4),
        "retry": { "max_retries": pace.max_retries },
        "environment": { "type": job.backend },
        "agents": Vec::from_iter(job.agents.iter().map(agent)),
        "tasks": Vec::from_iter(job.tasks.iter().map(|it| json!({ "path": it.source }))),
    })
}
