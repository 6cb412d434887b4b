//! Runs are the command line's own, each in a process of its own: `trialrun cancel` signals
//! whichever process writes a run, and that must not be the workbench.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use trialrun_core::{Context, Error, Result};
use trialrun_gateway::is_provider_key;
use trialrun_plumbing::lock;

use crate::workbench::Options;

const LOG_LINES: usize = 200;
/// Enough for any list of errors. Results are read from the store.
const MAX_ANSWER_BYTES: u64 = 4 << 20;

pub struct Jobs {
    program: PathBuf,
    store: PathBuf,
    /// Typed into a page, by variable. They go to each process's environment, and nowhere else.
    keys: Mutex<BTreeMap<String, String>>,
    /// The newest of each run.
    jobs: Mutex<HashMap<String, Arc<Mutex<Job>>>>,
    revision: Arc<AtomicU64>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Job {
    pub has_ended: bool,
    /// The end of what a terminal would have shown.
    pub log: VecDeque<String>,
    pub errors: Vec<Error>,
}

#[derive(Deserialize)]
struct Refusal {
    errors: Vec<Error>,
}

impl Jobs {
    pub fn new(options: &Options) -> Self {
        let (keys, jobs, revision) = Default::default();
        Self {
            program: options.program.clone(),
            store: options.store.clone(),
            keys,
            jobs,
            revision,
        }
    }

    /// With no value, the key is forgotten.
    pub fn keep_key(&self, name: &str, value: Option<&str>) -> Result<()> {
        if !is_provider_key(name) {
            return Err(Error::new("that is not the variable of any provider's key")
                .hint("name one such as ANTHROPIC_API_KEY"));
        }
        if value.is_some_and(|it| !it.chars().all(|it| it.is_ascii_graphic())) {
            return Err(
                Error::new("a key has no spaces or special characters").hint("paste it again")
            );
        }
        match value {
            Some(value) => lock(&self.keys).insert(name.into(), value.into()),
            None => lock(&self.keys).remove(name),
        };
        Ok(())
    }

    pub fn key_names(&self) -> Vec<String> {
        lock(&self.keys).keys().cloned().collect()
    }

    pub fn get(&self, run: &str) -> Option<Job> {
        lock(&self.jobs).get(run).map(|it| lock(it).clone())
    }

    /// The runs whose processes have not ended.
    pub fn under_way(&self) -> BTreeSet<String> {
        lock(&self.jobs).iter().filter(|it| !lock(it.1).has_ended).map(|it| it.0.clone()).collect()
    }

    pub fn revision(&self) -> u64 {
        self.revision.load(Ordering::Relaxed)
    }

    /// What a quick command prints with `--json`.
    pub fn ask<T: DeserializeOwned>(&self, arguments: &[String]) -> Result<T, Vec<Error>> {
        let output = self.command(arguments).output().context("cannot start trialrun");
        let output = output.map_err(|it| vec![it])?;
        serde_json::from_slice(&output.stdout)
            .map_err(|_| errors(&output.stdout, &String::from_utf8_lossy(&output.stderr)))
    }

    /// It goes on whatever becomes of the request.
    pub fn start(&self, run: &str, arguments: &[String]) -> Result<()> {
        let mut jobs = lock(&self.jobs);
        if jobs.get(run).is_some_and(|it| !lock(it).has_ended) {
            return Err(Error::new(format!("run `{run}` is under way")).hint("wait, or cancel it"));
        }
        let mut child = self.command(arguments).spawn().context("cannot start trialrun")?;
        let (job, revision) = (Arc::new(Mutex::new(Job::default())), self.revision.clone());
        jobs.insert(run.into(), job.clone());
        revision.fetch_add(1, Ordering::Relaxed);
        let (mut stdout, stderr) = child.stdout.take().zip(child.stderr.take()).expect("piped");
        let answer = std::thread::spawn(move || {
            let mut answer = Vec::new();
            let _ = stdout.by_ref().take(MAX_ANSWER_BYTES).read_to_end(&mut answer);
            let _ = io::copy(&mut stdout, &mut io::sink());
            answer
        });
        std::thread::spawn(move || {
            for line in BufReader::new(stderr).split(b'\n').map_while(Result::ok) {
                let log = &mut lock(&job).log;
                log.push_back(format!("{:.400}", String::from_utf8_lossy(&line)));
                log.drain(..log.len().saturating_sub(LOG_LINES));
                revision.fetch_add(1, Ordering::Relaxed);
            }
            let (status, answer) = (child.wait(), answer.join().unwrap_or_default());
            let mut job = lock(&job);
            // A run that leaves faults or pending trials fails too, but prints its results.
            let has_results = !answer.is_empty() && !answer.starts_with(br#"{"errors""#);
            if !has_results && !status.is_ok_and(|it| it.success()) {
                job.errors = errors(&answer, &job.log.make_contiguous().join("\n"));
            }
            job.has_ended = true;
            revision.fetch_add(1, Ordering::Relaxed);
        });
        Ok(())
    }

    fn command(&self, arguments: &[String]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(["--json", "--store"]).arg(&self.store).args(arguments);
        command.envs(&*lock(&self.keys));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

/// A command that printed none either did not parse its arguments, or was killed.
fn errors(answer: &[u8], log: &str) -> Vec<Error> {
    let said = log.lines().find_map(|it| it.strip_prefix("error: "));
    match serde_json::from_slice::<Refusal>(answer) {
        Ok(refusal) => refusal.errors,
        Err(_) => vec![Error::new(said.unwrap_or("the process ended without a result"))],
    }
}
