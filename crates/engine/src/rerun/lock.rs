//! A lock as a file: the digests of a run's inputs, without their content.

use std::path::Path;

use serde::{Deserialize, Serialize};
use trialrun_core::{Agent, Digest, Error, LockedTask, Mount, Origin, Result, Run, Settings, Task};
use trialrun_store::Store;

use super::drift;
use crate::keep::portable;
use crate::plan::Ready;
use crate::{Engine, Observer, load_agents, load_tasks};

const FORMAT: u32 = 1;
const MAX_MIB: u64 = 256;

/// Of a run, or of some tasks or agents alone.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    pub trialrun_lock: u32,
    pub tasks: Vec<TaskLock>,
    pub agents: Vec<Agent>,
    /// Only a run's lock has these two.
    pub attempts: Option<u32>,
    pub seed: Option<u64>,
    /// Each task's own attempts, if some have fewer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub each: Vec<u32>,
    pub settings: Settings,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TaskLock {
    #[serde(flatten)]
    pub locked: LockedTask,
    pub solution: Digest,
    /// Where to look if the store lacks the task.
    pub source: String,
}

impl TaskLock {
    fn new(locked: LockedTask, task: &Task) -> Self {
        Self {
            locked,
            solution: Digest::of_value(&Vec::from_iter(task.solutions())),
            source: task.source.clone(),
        }
    }

    fn differences(&self, task: &Task) -> Vec<&'static str> {
        let parts = [
            ("task", self.locked.digest, task.digest()),
            ("judge", self.locked.judge, task.judge.digest()),
            ("solution", self.solution, Digest::of_value(&Vec::from_iter(task.solutions()))),
        ];
        parts.into_iter().filter(|it| it.1 != it.2).map(|it| it.0).collect()
    }

    fn find(&self, store: &Store) -> Result<Task, String> {
        let name = &self.locked.name;
        let stored = self.locked.load(store).ok();
        if let Some(task) =
            stored.filter(|it| self.differences(it).is_empty() && is_whole(it, store))
        {
            return Ok(task);
        }
        let missing = format!("task `{name}` is not in the store, and {}", self.source);
        let loaded = load_tasks(std::slice::from_ref(&self.source), store);
        let found = loaded.ok().and_then(|it| it.tasks.into_iter().find(|it| it.name == *name));
        let task = found.ok_or_else(|| format!("{missing} does not hold it"))?;
        match &self.differences(&task)[..] {
            [] => Ok(task),
            parts => Err(format!("{missing} has another {}", parts.join(" and "))),
        }
    }
}

impl Lock {
    fn new(tasks: Vec<TaskLock>, agents: Vec<Agent>, settings: Settings) -> Self {
        Self {
            trialrun_lock: FORMAT,
            tasks,
            agents,
            attempts: None,
            seed: None,
            each: Vec::new(),
            settings,
        }
    }

    pub fn of_run(run: Run, store: &Store) -> Result<Self> {
        let lock = |it: &LockedTask| Ok(TaskLock::new(it.clone(), &it.load(store)?));
        let tasks = run.tasks.iter().map(lock).collect::<Result<_>>()?;
        let (attempts, seed) = (Some(run.attempts()), Some(run.seed));
        let each = run.waves.last().map(|it| it.each.clone()).unwrap_or_default();
        let settings = Settings { replay_of: None, ..run.settings };
        Ok(Self { attempts, seed, each, ..Self::new(tasks, run.agents, settings) })
    }

    /// A stored run's lock, for a new run with these settings.
    pub fn to_run_again(name: &str, given: &Settings, store: &Store) -> Result<Self> {
        let mut run = store.run(Some(name))?;
        run.settings = super::regranted(&run, given, store)?;
        crate::keep::check_imported_agents(store, name, &run.agents, &run.settings.allow_env)?;
        Self::of_run(run, store)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let text = trialrun_formats::read_text_up_to(path, MAX_MIB)?;
        let hint = "`trialrun lock` writes one, and it is not to be edited";
        let unreadable = |error: serde_json::Error| {
            let error = trialrun_formats::experiment::json_error(&error, path);
            error.during("this is not a lock").hint(hint)
        };
        let whole: serde_json::Value = serde_json::from_str(&text).map_err(unreadable)?;
        if whole["trialrun_lock"].as_u64().is_some_and(|it| it > FORMAT.into()) {
            let error = Error::new("a newer trialrun wrote this lock");
            return Err(error.at(path.display(), None).hint("upgrade trialrun"));
        }
        let mut lock: Self = serde_json::from_str(&text).map_err(unreadable)?;
        let settings = &lock.settings;
        let amounts = [settings.max_cost_usd, settings.budget_usd].into_iter().flatten();
        let mut names = std::collections::HashSet::new();
        let tasks = lock.tasks.iter().map(|it| ("task", &it.locked.name));
        let mut all = tasks.chain(lock.agents.iter().map(|it| ("agent", &it.name)));
        if lock.attempts == Some(0)
            || amounts.into_iter().any(|it| it <= 0.0)
            || settings.replay_of.is_some()
            || !all.all(|it| !it.1.is_empty() && names.insert(it))
        {
            let error = Error::new("no run could have had this lock");
            return Err(error.at(path.display(), None).hint(hint));
        }
        let folder = std::path::absolute(path).unwrap_or_default().with_file_name("");
        for source in lock.sources() {
            if let Some(relative) = source.strip_prefix("./") {
                *source = folder.join(relative).display().to_string();
            }
        }
        Ok(lock)
    }

    /// Sources under `folder` are named from there, so that the lock can move with them.
    pub fn relative_to(mut self, folder: &Path) -> Self {
        for source in self.sources() {
            if let Ok(rest) = Path::new(source).strip_prefix(folder) {
                *source = format!("./{}", rest.display());
            }
        }
        self
    }

    fn sources(&mut self) -> impl Iterator<Item = &mut String> {
        let agents = self.settings.agent_origins.values_mut().map(|it| &mut it.source);
        let mounts = self.settings.mounts.iter_mut().map(|it| &mut it.source);
        self.tasks.iter_mut().map(|it| &mut it.source).chain(agents).chain(mounts)
    }

    /// `given` may say where the locked folders are now.
    pub fn find_mounts(&self, given: &[Mount]) -> Result<Vec<Mount>> {
        let now = super::mounts_now(&self.settings.mounts, given)?;
        let lines = drift::of_mounts(&self.settings.mounts, &now);
        let hint = "put the files back as they were, or run without --locked";
        drift::refuse("this machine lacks what the lock names", &lines, hint).map(|()| now)
    }

    /// Brings every file that the lock names into the store, and gives its tasks.
    pub fn gather(&self, store: &Store) -> Result<Vec<Task>> {
        let (mut tasks, mut missing) = (Vec::new(), Vec::new());
        for task in &self.tasks {
            task.find(store).map_or_else(|why| missing.push(why), |it| tasks.push(it));
        }
        let has_files =
            |agent: &Agent| agent.files().is_none_or(|it| store.has_blob(it) == Ok(true));
        for agent in self.agents.iter().filter(|it| !has_files(it)) {
            let origin = self.settings.agent_origins.get(&agent.name);
            // Reading it stores its files, which are then known by their digest or not at all.
            let read = |Origin { source, .. }: &Origin| {
                load_agents(std::slice::from_ref(source), agent.model.as_slice(), store).is_ok()
            };
            if !(origin.is_some_and(read) && has_files(agent)) {
                let source = origin.map(|it| format!(", nor at {}", it.source)).unwrap_or_default();
                missing.push(format!(
                    "the files of agent `{}` are not in the store{source}",
                    agent.name
                ));
            }
        }
        let hint = "restore the sources, or `trialrun import` an archive of a run that used them";
        drift::refuse("this machine lacks what the lock names", &missing, hint).map(|()| tasks)
    }
}

fn is_whole(task: &Task, store: &Store) -> bool {
    portable::folders(task).all(|it| store.has_blob(it) == Ok(true))
}

impl Engine {
    /// Builds the tasks' images, and keeps all that the lock names in the store.
    pub fn lock(
        &self,
        tasks: Vec<Task>,
        agents: Vec<Agent>,
        settings: Settings,
        observer: Observer,
    ) -> Result<Lock> {
        let gateway = self.gateway(&settings, 0.0);
        let ready = match tasks.is_empty() {
            true => Vec::new(),
            false => self.stream(None, observer, |emitter| {
                Ready::all(self, tasks, &[], &settings, &gateway, emitter)
            })?,
        };
        let lock = |ready: &Ready| {
            let locked = ready.lock(&*self.store)?;
            if let Some(fault) = drift::first_fault(ready) {
                let action = format!("cannot lock the image of `{}`", locked.name);
                return Err(crate::holdout::told(fault, &locked).during(action));
            }
            Ok(TaskLock::new(locked, &ready.task))
        };
        let lock = Lock::new(ready.iter().map(lock).collect::<Result<_>>()?, agents, settings);
        // Small blobs are saved by the next commit.
        self.store.keep_memo(Digest::of_value(&lock), &"locked")?;
        Ok(lock)
    }
}
