//! Runs on several workers, against a real Temporal server and a real S3 server.

mod chaos;
mod collecting;
mod control;
mod errors;
mod inputs;
mod kinds;
mod model;
mod outages;
mod relay;
mod secrets;
mod servers;
mod tls;

use std::collections::BTreeSet;
use std::process::Command;

use crate::runs::{Running, eventually};
use crate::support::{Project, TaskFolder};
use model::Model;
use servers::Servers;

/// Bash and a few programs: a Debian image would take most of these tests' time to move.
const SMALL: &str = "small";

/// A project with a cache of its own, which is set to use the cluster.
fn machine(servers: &Servers) -> Project {
    let project = Project::new();
    let cache = project.path("cache");
    let prices = "prices.'openai/m' = { input = 1, output = 1 }\n";
    project.write("trialrun.toml", prices);
    let project = project.env("TRIALRUN_CACHE", cache.display());
    servers.env.iter().fold(project, |project, (name, value)| project.env(name, value))
}

/// The one machine that has the tasks and the image. It has no key.
fn submitter(servers: &Servers) -> Project {
    let project = machine(servers).env("TRIALRUN_WORKER_PATIENCE_SEC", 60);
    let script = "mkdir -p root/tmp && cd root && set -- /bin/{bash,cat,env,mkdir,sh,sleep}
        cp --parents \"$@\" $(ldd \"$@\" | grep -o '/[^ ]* (' | tr -d '(' | sort -u) .
        tar -cf ../small.tar .";
    let made = Command::new("bash").args(["-ec", script]).current_dir(project.path("")).status();
    assert!(made.unwrap().success());
    project.run(&format!("image import small.tar {SMALL}")).expect(0);
    project
}

fn task<'a>(project: &'a Project, name: &str) -> TaskFolder<'a> {
    let settings = format!("environment.docker_image = '{SMALL}'\nagent.timeout_sec = 600");
    project.task(name).set(&settings)
}

struct Worker<'a> {
    name: &'static str,
    process: Running<'a>,
}

impl<'a> Worker<'a> {
    /// Returns once it is ready.
    fn start(machine: &'a Project, name: &'static str, slots: usize) -> Self {
        let mut process = Running::start(machine, &format!("worker --name {name} -n {slots}"));
        let is_ready = |it: &Running| it.said().contains(&format!("worker {name} is ready"));
        eventually("the worker is ready", || is_ready(&process) || process.is_over());
        assert!(is_ready(&process), "{}", process.said());
        Self { name, process }
    }

    /// The trials of run `r` that it has logged, each with `started` or its status.
    fn log(&self) -> Vec<(usize, String)> {
        let entry = |line: &str| {
            let (number, what) = line.strip_prefix("r/")?.split_once(": ")?;
            Some((number.parse().ok()?, what.into())).filter(|_| !what.starts_with("fetching"))
        };
        self.process.said().lines().filter_map(entry).collect()
    }

    fn started(&self) -> usize {
        self.log().iter().filter(|it| it.1 == "started").count()
    }

    fn finished(&self) -> BTreeSet<usize> {
        self.log().into_iter().filter(|it| it.1 != "started").map(|it| it.0).collect()
    }

    fn under_way(&self) -> BTreeSet<usize> {
        let mut open = BTreeSet::new();
        for (number, what) in self.log() {
            if what == "started" {
                open.insert(number)
            } else {
                open.remove(&number)
            };
        }
        open
    }
}

/// A failed test shows what its workers said.
impl Drop for Worker<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let said = self.process.said();
            let last = Vec::from_iter(said.lines().rev().take(40));
            let last = Vec::from_iter(last.into_iter().rev());
            eprintln!("--- worker {}\n{}", self.name, last.join("\n"));
        }
    }
}
