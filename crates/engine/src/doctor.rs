//! Whether this machine can run trials, found out by running one.

use std::path::Path;

use serde::Serialize;
use trialrun_core::{Error, Event, Isolation, Limits, Result, Settings};

use crate::{Engine, Pace, Request, load_agents, load_tasks};

const PROBE: &str = "builtin:smoke/write-script";

/// Kernel settings that keep ordinary users from making user namespaces: each with the value that
/// does so and one that does not.
const BLOCKERS: [(&str, &str, &str); 3] = [
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
];

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    /// Trials run, but some tasks or agents will not.
    Limited,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub name: &'static str,
    pub health: Health,
    pub detail: String,
    pub fix: Option<String>,
}

impl Finding {
    fn new(name: &'static str, otherwise: Health, found: Result<String>) -> Self {
        match found {
            Ok(detail) => Self { name, health: Health::Ok, detail, fix: None },
            Err(error) => {
                Self { name, health: otherwise, detail: error.to_string(), fix: error.hint }
            }
        }
    }
}

impl Engine {
    /// This engine's own store is to be a scratch one. `runs` is what the real one holds, if it exists.
    pub fn examine(&self, store: &Path, runs: Option<Result<usize>>) -> Vec<Finding> {
        let isolation = self.probe().map_err(with_fix);
        let ran = isolation.as_ref().map(|it| format!("a trial ran on {it}"));
        let mut findings = vec![Finding::new("sandbox", Health::Failed, ran.map_err(Clone::clone))];
        let fallback = self.chosen(&Settings::default()).ok().and_then(|it| it.warning.clone());
        let shortfalls =
            fallback.map(with_fix).into_iter().chain(isolation.iter().flat_map(shortfalls));
        findings.extend(shortfalls.map(|it| Finding::new("sandbox", Health::Limited, Err(it))));
        let runs = runs
            .unwrap_or(Ok(0))
            .and_then(|count| Ok(format!("{}; runs so far: {count}", writable(store)?)));
        findings.push(Finding::new("store", Health::Failed, runs));
        findings.push(Finding::new(
            "cache",
            Health::Failed,
            writable(&self.machine.sandbox_options.cache),
        ));
        let has_key = |it: &&trialrun_gateway::Provider| {
            it.keys.iter().any(|key| {
                (self.machine.gateway.lookup)(key).is_some_and(|it| !it.trim().is_empty())
            })
        };
        let keyed: Vec<_> =
            trialrun_gateway::providers().iter().filter(has_key).map(|it| &*it.name).collect();
        let keys = match keyed.is_empty() {
            true => Err(Error::new(
                "no provider's key is set; `oracle`, `nop` and local models need none",
            )
            .hint("put a key in .env; `trialrun init` writes an example")),
            false => Ok(format!("set for {}", keyed.join(", "))),
        };
        findings.push(Finding::new("keys", Health::Limited, keys));
        findings
    }

    fn probe(&self) -> Result<Isolation> {
        let mut tasks =
            load_tasks(&[PROBE.into()], &self.store).map_err(|mut errors| errors.remove(0))?.tasks;
        tasks[0].environment.limits =
            Limits { cpus: Some(1.0), memory_mb: Some(256), ..Limits::default() };
        let (agents, _) = load_agents(&["builtin:oracle".into()], &[], &*self.store)?;
        let request = Request {
            name: None,
            tasks,
            agents,
            attempts: 1,
            each: Vec::new(),
            seed: 0,
            settings: Settings::default(),
        };
        let mut outcome = Err(Error::new("the trial did not end"));
        self.run(request, Pace { concurrency: None, max_retries: 0 }, &mut |events| {
            for event in events {
                let Event::Judged { trial: Some(trial), verdict, .. } = event else { continue };
                outcome = match (&verdict.fault, verdict.score) {
                    (Some(fault), _) => Err(fault.error.clone()),
                    (_, Some(1.0)) => Ok(trial.isolation.clone()),
                    _ => Err(Error::new(format!("the reference solution of {PROBE} did not pass"))
                        .hint("the `host` image needs bash and coreutils")),
                };
            }
        })?;
        outcome
    }
}

fn shortfalls(isolation: &Isolation) -> Vec<Error> {
    let Isolation { provider, not_enforced, watched, .. } = isolation;
    if not_enforced.iter().any(|it| it == "grading") {
        let error = Error::new(format!("{provider} does not isolate {}", not_enforced.join(", ")));
        return vec![error.hint("for scores that an agent cannot forge, run on Linux")];
    }
    let describe = |(name, how): (&String, &str)| {
        match &**name {
        "users" => Error::new("a sandbox has no user but root, so `chown`, `su` and many packages fail")
            .hint("install uidmap, and run: sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 $USER"),
        _ => Error::new(format!("a task's limit on {name} is {how}; each trial records that"))
            .hint("start trialrun with `systemd-run --user --scope -p Delegate=yes`"),
    }
    };
    let watched = watched.iter().map(|it| (it, "only watched, not held by the kernel"));
    not_enforced.iter().map(|it| (it, "not enforced")).chain(watched).map(describe).collect()
}

fn with_fix(error: Error) -> Error {
    let is_set = |name: &str, value| {
        std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/")))
            .is_ok_and(|it| it.trim() == value)
    };
    match BLOCKERS.iter().find(|(name, blocking, _)| is_set(name, *blocking)) {
        Some((name, _, open)) => error.hint(format!("sudo sysctl -w {name}={open}")),
        None if error.message.contains("sandbox is not available") || error.message.contains("cannot mount") => error.hint(
            "use Linux 5.14 or later, outside a container or in a privileged one, with TRIALRUN_CACHE on a local disk",
        ),
        None => error,
    }
}

/// Tries the folder, or the nearest above it if it is still to be made.
fn writable(folder: &Path) -> Result<String> {
    let nearest = folder.ancestors().find(|it| it.exists()).unwrap_or(".".as_ref());
    tempfile::tempfile_in(nearest).map(|_| folder.display().to_string()).map_err(|error| {
        Error::new(format!("cannot write in {}: {}", nearest.display(), error.kind()))
            .hint("change its permissions, or name another folder")
    })
}
