//! Resuming, locks, baselines, experiment files and dry runs, and what outlives a crash.

mod baseline;
mod budgets;
mod crashes;
mod dry_run;
mod experiments;
mod locks;
mod processes;
mod resume;
mod settings;

use std::fs::{self, File};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use trialrun_core::History;
use trialrun_scripted::{Answer, Request, Server, Tokens};
use trialrun_store::Store;

use crate::support::{Project, Ran};

/// Far longer than anything takes, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(60);

/// A command under way. It is killed if the test ends first.
pub struct Running<'a> {
    project: &'a Project,
    child: Child,
    log: tempfile::NamedTempFile,
}

impl<'a> Running<'a> {
    pub fn start(project: &'a Project, line: &str) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let stderr = File::create(log.path()).unwrap();
        let child = project.command(line).stdout(Stdio::null()).stderr(stderr).spawn().unwrap();
        Self { project, child, log }
    }

    pub fn said(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn is_over(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn stop(mut self, signal: Signal) -> Ran {
        if !self.is_over() {
            self.signal(signal);
        }
        self.finish()
    }

    /// Waits for it. None, if a signal ended it.
    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the command ends", || self.is_over());
        self.child.wait().unwrap().code()
    }

    pub fn finish(mut self) -> Ran {
        self.exit_code();
        let (status, stderr) = (self.child.wait().unwrap(), self.said().into_bytes());
        self.project.finish(std::process::Output { status, stdout: Vec::new(), stderr })
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    within(PATIENCE, what, holds);
}

#[track_caller]
pub fn within(patience: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < patience, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn store(project: &Project) -> Store {
    Store::open(&project.path(".trialrun")).unwrap()
}

/// None, if the run has not been recorded.
pub fn histories(project: &Project, run: &str) -> Vec<History> {
    let store = Store::create(&project.path(".trialrun")).unwrap();
    match store.has_run(run).unwrap() {
        true => store.histories(&store.run(Some(run)).unwrap()).unwrap(),
        false => Vec::new(),
    }
}

/// One field of each trial.
pub fn column(results: &Value, field: &str) -> Vec<Value> {
    results["trials"].as_array().unwrap().iter().map(|trial| trial[field].clone()).collect()
}

/// With so many plain tasks, named t0, t1 and so on.
fn with_tasks(count: usize) -> Project {
    let project = Project::new();
    (0..count).for_each(|number| drop(project.task(&format!("t{number}"))));
    project
}

/// `openai/m` and `openai/other` are at this server, and cost a dollar a million tokens.
fn with_model(project: Project, server: &Server) -> Project {
    let prices =
        ["m", "other"].map(|it| format!("prices.'openai/{it}' = {{ input = 1, output = 1 }}\n"));
    project.write("trialrun.toml", format!("base_url = '{}'\n{}", server.url(), prices.concat()));
    project.env("OPENAI_API_KEY", "not-a-real-key")
}

/// Solves a plain task in two calls of five cents each.
pub fn solving(request: &Request) -> Answer {
    let answer = match request.tool_results.is_empty() {
        true => Answer::shell(request, "echo 42 >/app/out.txt"),
        false => Answer::text("Done."),
    };
    answer.usage(Tokens::new(49_000, 1000))
}
