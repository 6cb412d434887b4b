//! Hands an evaluation to an installed `vf-eval` or `prime`.

use std::env::{join_paths, split_paths};
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use trialrun_core::{Context, Error, Event, Output, Result};
use trialrun_formats::samples::Samples;
use trialrun_store::Store;

use super::samples::{Planned, import_planned};
use super::{Package, Split};
use crate::keep::{Imported, JobOptions};
use crate::{Engine, Observer, load_tasks};

/// Further folders that no sandbox may show, as in `PATH`.
pub const PRIVATE_VARIABLE: &str = "TRIALRUN_PRIVATE";
const INSTALL: &str = "`pip install FOLDER prime` brings it; put it on PATH";
const PAGE_SIZE: usize = 100;

pub struct Evaluation {
    pub name: Option<String>,
    /// As the endpoint knows it, with its adapter.
    pub model: String,
    /// Both when absent.
    pub split: Option<Split>,
    /// The whole split when absent.
    pub names: Option<Vec<String>>,
    pub rollouts: u32,
    pub concurrency: Option<usize>,
    /// Prime's inference service when absent.
    pub base_url: Option<String>,
    pub key_variable: Option<String>,
    /// For each rollout's `trialrun run`.
    pub run_flags: Vec<String>,
    /// For the other program, as they are.
    pub more: Vec<String>,
}

impl Evaluation {
    fn taskset(&self, package: &Package) -> Value {
        let split = self.split.map_or("all".into(), |it| json!(it));
        json!({ "id": package.name(), "split": split, "names": self.names })
    }

    fn planned(&self, package: &Package, store: &Store) -> Result<Planned> {
        let loaded = load_tasks(&package.sources(self.split), store);
        let mut tasks = loaded.map_err(|mut errors| errors.remove(0))?.tasks;
        tasks.retain(|task| self.names.as_ref().is_none_or(|it| it.contains(&task.name)));
        Ok(Planned { tasks, attempts: self.rollouts })
    }

    /// Prime's key goes to no other endpoint unless it is named.
    fn key_variable(&self) -> &str {
        let usual = if self.base_url.is_some() { "OPENAI_API_KEY" } else { "PRIME_API_KEY" };
        self.key_variable.as_deref().unwrap_or(usual)
    }
}

impl Engine {
    /// Runs it here, with nothing uploaded, and imports it. Its own files are made in `outputs`.
    pub fn evaluate(
        &self,
        package: &Package,
        asked: &Evaluation,
        outputs: &Path,
        observer: Observer,
    ) -> Result<String> {
        let (id, lease) = self.claim_name(asked.name.as_deref())?;
        let action = "cannot hand the evaluation to verifiers";
        let outputs = fs::create_dir_all(outputs).and_then(|()| outputs.canonicalize());
        let outputs = outputs.context(action)?;
        let (folder, log) = (outputs.join(&id), outputs.join(format!("{id}.log")));
        if folder.exists() {
            let error = Error::new("verifiers has results of this name").at(folder.display(), None);
            return Err(error.hint("import those, or give another --name"));
        }
        let binary = std::env::current_exe().context(action)?;
        let harness = json!({ "id": package.name(), "binary": binary, "flags": asked.run_flags });
        let mut config = json!({
            "env": { "taskset": asked.taskset(package), "agent": { "harness": harness } },
            "model": asked.model,
            "client": { "api_key_var": asked.key_variable() },
            "num_rollouts": asked.rollouts,
            "max_concurrent": asked.concurrency.unwrap_or(8),
            "output_dir": outputs,
            "run": { "name": id },
            "push": false,
            "rich": null,
        });
        asked.base_url.iter().for_each(|it| config["client"]["base_url"] = json!(it));
        let file = tempfile::Builder::new().suffix(".json").tempfile().context(action)?;
        fs::write(file.path(), config.to_string()).context(action)?;

        let key = (self.machine.gateway.lookup)(asked.key_variable());
        let cache = std::path::absolute(&self.machine.sandbox_options.cache).context(action)?;
        let mut command = Command::new("vf-eval");
        command.arg("@").arg(file.path()).args(&asked.more);
        let own = std::env::var_os("PYTHONPATH");
        let path = [package.folder().into()].into_iter().chain(own.iter().flat_map(split_paths));
        command.env("PYTHONPATH", join_paths(path).context(action)?).env("TRIALRUN_CACHE", cache);
        let private = self.machine.sandbox_options.private.iter().flat_map(fs::canonicalize);
        command.env(PRIVATE_VARIABLE, join_paths(private).context(action)?);
        command.envs(key.map(|it| (asked.key_variable(), it)));
        command.stdout(Stdio::null()).stderr(File::create(&log).context(action)?);
        let doing = format!("verifiers runs the evaluation; see {}", log.display());
        observer(&[Event::Preparing(doing)]);
        let status = self.wait_for(command, INSTALL)?;
        drop(lease);

        let failure = || {
            let said = Output::last_lines_in(&fs::read(&log).unwrap_or_default());
            Error::new(format!("vf-eval stopped ({status}):{said}")).at(log.display(), None)
        };
        let options = JobOptions {
            name: Some(id),
            tasks: Some(package.folder().into()),
            ..Default::default()
        };
        let samples = Samples::read(&folder, None, &*self.store)
            .map_err(|error| if status.success() { error } else { failure() })?;
        // The rollouts that end first are no fair sample, so the others count against coverage.
        let planned = match status.success() && !self.is_cancelled() {
            true => Planned::default(),
            false => asked.planned(package, &self.store)?,
        };
        let Imported { run, mut warnings, .. } = import_planned(self, samples, &options, planned)?;
        warnings.extend((!status.success() && !self.is_cancelled()).then(failure));
        observer(&Vec::from_iter(warnings.into_iter().map(Event::Warning)));
        Ok(run)
    }
}

/// Starts it on Prime's platform, where `package` is published as `slug`. Gives its id there.
pub fn start_hosted(package: &Package, slug: &str, asked: &Evaluation) -> Result<String> {
    let harness = json!({ "id": package.name(), "flags": asked.run_flags });
    let settings = json!({ "config": { "taskset": asked.taskset(package), "harness": harness } });
    let mut arguments =
        ["eval", "run", slug, "--hosted", "--num-examples=-1"].map(String::from).to_vec();
    let options = [
        ("model", Some(asked.model.clone())),
        ("rollouts-per-example", Some(asked.rollouts.to_string())),
        ("env-args", Some(settings.to_string())),
        ("max-concurrent", asked.concurrency.map(|it| it.to_string())),
        ("eval-name", asked.name.clone()),
        ("api-base-url", asked.base_url.clone()),
        ("api-key-var", Some(asked.key_variable().into()).filter(|it| it != "PRIME_API_KEY")),
    ];
    arguments.extend(options.into_iter().filter_map(|it| Some(format!("--{}={}", it.0, it.1?))));
    let said = prime(&[arguments, asked.more.clone()].concat())?;
    let id = said.split_once("Evaluation ID:").and_then(|it| it.1.split_whitespace().next());
    id.map(String::from).ok_or_else(|| {
        Error::new(format!("prime named no evaluation:{}", Output::last_lines_in(said.as_bytes())))
            .hint("it may have started one all the same; see `prime eval list`")
    })
}

/// All those of an evaluation on Prime's platform.
pub fn fetch_samples(id: &str, model: Option<&str>, store: &Store) -> Result<Samples> {
    let ask = |words: &[&str]| -> Result<Value> {
        let arguments = [&["eval"], words, &["--output=json", "--", id]].concat();
        serde_json::from_str(&prime(&arguments)?).context("cannot read what prime printed")
    };
    let about = ask(&["get"])?;
    if let Some(status @ ("PENDING" | "RUNNING")) = about["status"].as_str() {
        let error = Error::new(format!("evaluation {id} is still {}", status.to_lowercase()));
        return Err(error.hint(format!("wait for it with `prime eval logs {id} --follow`")));
    }
    let model = model.or(about["model_name"].as_str()).or(about["inference_model"].as_str());
    let mut samples = Samples::new(format!("prime:{id}"), model);
    if let Some(status) = about["status"].as_str().filter(|it| *it != "COMPLETED") {
        let error = Error::new(format!("evaluation {id} ended as {status:.50}"));
        samples.warnings.push(error.hint("rollouts that did not end are missing from its figures"));
    }
    for page in 1.. {
        let before = samples.list.len();
        let page = ask(&["samples", &format!("--page={page}"), &format!("--num={PAGE_SIZE}")])?;
        samples.add(&page, store).map_err(|it| it.at(&samples.origin, None))?;
        let has_all = page["total"].as_u64().is_some_and(|it| samples.list.len() as u64 >= it);
        if has_all || samples.list.len() == before {
            break;
        }
    }
    Ok(samples)
}

/// Gives what it prints.
fn prime(arguments: &[impl AsRef<std::ffi::OsStr>]) -> Result<String> {
    let mut command = Command::new("prime");
    command.args(arguments).stdin(Stdio::null());
    command.env("PRIME_DISABLE_VERSION_CHECK", "1").env_remove("FORCE_COLOR");
    let ran = command.output().context("cannot start `prime`").map_err(|it| it.hint(INSTALL))?;
    if !ran.status.success() {
        let said = Output::last_lines_in(&[ran.stdout, ran.stderr].concat());
        return Err(Error::new(format!("prime stopped ({}):{said}", ran.status)));
    }
    Ok(String::from_utf8_lossy(&ran.stdout).into_owned())
}
