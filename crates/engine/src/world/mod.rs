//! Opens a task's world, away from any agent, and judges what was done in it.

pub(crate) mod door;
mod forks;
pub(crate) mod journal;
mod series;
mod treatment;

use std::time::{Duration, Instant};

use trialrun_core::world::{Scenario, Simulation};
use trialrun_core::{Blobs, Cause, Context, Digest, Error, Fault, Result, Settings, Task, Verdict};
use trialrun_sandbox::{Command, Content, Folder, Spec};
use trialrun_worlds::{Judgement, Opener, Process, Program, World};

pub use self::forks::{Draw, draw, world_task};
pub use self::series::Series;
pub use self::treatment::{TREATMENTS, treatment};
use crate::plan::{Plan, Purpose, Ready};
use crate::trial::postponed;
use crate::venue::Venue;
use crate::{Engine, Observer, Request};

/// Where a world's program finds the task's tests.
const FOLDER: &str = "/world";
const ERRORS: &str = "/tmp/world-errors";

pub fn scenario_of(task: &Task) -> Result<&Scenario> {
    task.world.as_deref().ok_or_else(|| {
        Error::new(format!("task `{}` has no world", task.name))
            .hint("[trialrun.world] in task.toml gives it one")
    })
}

fn open_builtin(name: &str, scenario: &Scenario) -> Result<Box<dyn World>> {
    let builtin = trialrun_worlds::builtin(name)?;
    let known = |wanted: &&str| builtin.profiles.iter().any(|it| it.0 == *wanted);
    let profile = scenario.profile.as_deref().filter(known);
    let profile = profile.ok_or_else(|| Error::new(format!("`{name}` has no such profile")))?;
    (builtin.open)(profile, scenario.seed)
}

/// Refuses a built-in world that is no longer the one that the task was locked with.
pub(crate) fn check_version(task: &Task) -> Result<()> {
    let Some(Simulation::Builtin { name, version }) = task.world.as_ref().map(|it| &it.simulation)
    else {
        return Ok(());
    };
    let now = trialrun_worlds::builtin(name)?.version;
    (now == *version).then_some(()).ok_or_else(|| {
        Error::new(format!("this is for version {version} of `{name}`, and trialrun has {now}"))
            .at(&task.source, None)
            .hint("read the task from its folder again, in a new run")
    })
}

impl Ready {
    /// As agents play it.
    pub(crate) fn open_world(&self, plan: &Plan) -> Result<Box<dyn World>> {
        self.open_world_with(plan, None)
    }

    /// `mended` takes the place of a program's files.
    fn open_world_with(&self, plan: &Plan, mended: Option<Digest>) -> Result<Box<dyn World>> {
        let (task, scenario) = (&self.task, scenario_of(&self.task)?);
        let (command, files) = match &scenario.simulation {
            Simulation::Builtin { name, .. } => return open_builtin(name, scenario),
            Simulation::Program { command, files } => (command, mended.or(*files)),
        };
        // It is the task's code, so it gets a sandbox of its own, with no way in or out.
        let folder = |files| Folder { at: FOLDER.into(), content: Content::Shared(files) };
        let image = self.image.clone().map_err(|fault| fault.error)?;
        let (folders, limits) = (Vec::from_iter(files.map(folder)), task.environment.limits);
        let spec = Spec { folders, limits, ..Spec::on(image) };
        let mut sandbox = plan.provider.start(&spec, &*plan.blobs)?;
        let (home, mut env) =
            (if files.is_some() { FOLDER } else { &spec.workdir }, spec.image.env);
        // The order of a Python set would else differ from one replay to the next.
        env.extend(
            [("PYTHONHASHSEED", "0"), ("PYTHONUNBUFFERED", "1")]
                .map(|it| (it.0.into(), it.1.into())),
        );
        let script = format!("exec 2>{ERRORS}\n{command}");
        let talk = sandbox.attach(&Command::new(["/bin/sh", "-c", &script], &env, home), None)?;
        let last_words = move || {
            let (tail, began) =
                (Command::new(["tail", "-c", "1000", ERRORS], &env, "/"), Instant::now());
            let exit = sandbox.run(&tail, &mut || began.elapsed().as_secs() < 5);
            exit.map(|it| it.output.text()).unwrap_or_default()
        };
        let process = Process {
            input: Box::new(talk.input),
            output: Box::new(talk.output),
            last_words: Box::new(last_words),
            patience: Duration::try_from_secs_f64(task.judge.timeout_sec).unwrap_or(Duration::MAX),
            cancelled: plan.engine.machine.cancelled.clone(),
        };
        Ok(Box::new(Program::open(process, scenario)?))
    }
}

/// One that the world could not evaluate has its 0 already.
pub(crate) fn scored(verdict: Verdict, task: &Task, settings: &Settings) -> Verdict {
    match verdict.score {
        Some(_) => verdict,
        None => trialrun_judge::score(verdict, task, settings),
    }
}

impl Venue<'_> {
    /// By the judge's own copy of the world, so that `regrade` takes up a mended evaluation.
    pub(crate) fn replay_episode(&self, log: Option<Digest>) -> Verdict {
        let (plan, ready, task) = (self.plan, self.ready, &self.ready.task);
        let judged = || -> Result<Verdict, Fault> {
            let log =
                log.ok_or_else(|| Cause::Judge.fault(Error::new("the trial has no action log")))?;
            let (log, open) =
                (plan.blobs.get(log)?, || ready.open_world_with(plan, task.judge.files));
            let Judgement { verdict, timeline } =
                trialrun_worlds::judge(scenario_of(task)?, &open, &log)
                    .map_err(|it| Cause::Judge.fault(it))?;
            let keep =
                |it| plan.blobs.put(&serde_json::to_vec(&it).context("cannot store a timeline")?);
            let verdict = Verdict { timeline: timeline.map(keep).transpose()?, ..verdict };
            Ok(scored(verdict, task, &plan.run.settings))
        };
        let verdict = judged().unwrap_or_else(Verdict::from);
        // An interruption breaks a world's program as a bug would.
        match plan.engine.is_cancelled() {
            true => postponed("stopped before it was judged"),
            false => Verdict { judge: Some(task.judge.digest()), ..verdict },
        }
    }
}

impl Engine {
    /// Lets `work` open the task's world. No run is recorded.
    pub fn with_world<T: Send>(
        &self,
        task: &Task,
        settings: Settings,
        observer: Observer,
        work: impl FnOnce(&Scenario, Opener) -> Result<T> + Send,
    ) -> Result<T> {
        let scenario = scenario_of(task)?;
        if let Simulation::Builtin { name, .. } = &scenario.simulation {
            return work(scenario, &|| open_builtin(name, scenario));
        }
        let (tasks, agents, each) = (vec![task.clone()], Vec::new(), Vec::new());
        let request = Request { name: None, tasks, agents, attempts: 1, each, seed: 0, settings };
        let (run, tasks) = request.into_run("world".into())?;
        let plan = self.stream(None, observer, |emitter| {
            Plan::new(self, run, tasks, Purpose::Inspect, 0.0, emitter)
        })?;
        work(scenario, &|| plan.tasks[0].open_world(&plan))
    }
}
