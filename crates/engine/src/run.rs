//! A new run.

use trialrun_core::{
    Agent, Error, History, LockedTask, Result, Run, Settings, Task, Timestamp, Warning, Wave,
};
use trialrun_store::{Lease, Store};

use crate::plan::{Plan, Purpose};
use crate::rerun::{Baseline, check_pins};
use crate::{Engine, Observer, Pace};

pub(crate) const MAX_TRIALS: usize = 10_000_000;
const MAX_NAME_CHARS: usize = 100;

#[derive(Clone)]
pub struct Request {
    pub name: Option<String>,
    pub tasks: Vec<Task>,
    pub agents: Vec<Agent>,
    pub attempts: u32,
    /// As [`Wave::each`].
    pub each: Vec<u32>,
    pub seed: u64,
    pub settings: Settings,
}

/// What a new run takes over from earlier ones.
#[derive(Default)]
pub struct Grounds {
    /// The locks of the request's tasks, in their order, if they are to be held to them.
    pub tasks: Vec<LockedTask>,
    /// Those of its agents that a run has pinned.
    pub agents: Vec<Agent>,
    pub baseline: Option<Baseline>,
}

impl Request {
    /// Gives each task as many attempts as it asks for.
    pub fn take_default_attempts(&mut self) {
        let asked = |task: &Task| {
            let asked = task.metadata.get("default_attempts").and_then(|it| it.as_u64());
            asked.unwrap_or(1).max(1).try_into().unwrap_or(u32::MAX)
        };
        let each: Vec<u32> = self.tasks.iter().map(asked).collect();
        self.attempts = each.iter().copied().max().unwrap_or(1);
        self.each = if each.iter().all(|it| *it == self.attempts) { Vec::new() } else { each };
    }

    /// Drops the review-only tasks that no model could review, so that the others can still run.
    pub fn leave_out_unreviewable(&mut self) -> Option<Warning> {
        let is_kept = |task: &Task| {
            !task.is_review_only() || trialrun_judge::check(task, &self.settings).is_ok()
        };
        let (kept, left): (Vec<_>, Vec<_>) = self.tasks.drain(..).partition(is_kept);
        if kept.is_empty() || self.settings.judge_model.is_some() {
            self.tasks = [kept, left].concat();
            return None;
        }
        self.tasks = kept;
        let names = Vec::from_iter(left.iter().map(|it| &*it.name)).join(", ");
        (!left.is_empty()).then(|| {
            Error::new(format!("review-only tasks are left out, and get no score: {names:.400}"))
                .hint("to have a model review them, give --judge-model PROVIDER/MODEL")
        })
    }

    /// The run, with its tasks still to be locked, and those tasks.
    pub(crate) fn into_run(self, id: String) -> Result<(Run, Vec<Task>)> {
        let Self { tasks, agents, attempts, each, seed, settings, .. } = self;
        let (created, version) = (Timestamp::now(), env!("CARGO_PKG_VERSION").into());
        let waves = vec![Wave { tasks: tasks.len(), attempts, each }];
        let run = Run { id, created, version, tasks: Vec::new(), agents, waves, seed, settings };
        check_size(&run)?;
        Ok((run, tasks))
    }
}

pub(crate) fn check_size(run: &Run) -> Result<()> {
    if run.size() <= MAX_TRIALS {
        return Ok(());
    }
    let size = run.size();
    Err(Error::new(format!("this would be {size} trials, and a run holds at most {MAX_TRIALS}"))
        .hint("give a smaller -k"))
}

pub(crate) fn check_shape(run: &Run) -> Result<()> {
    let agents = run.agents.len();
    if run.settings.until_decided && agents != 2 {
        let message =
            format!("--until-decided compares exactly two agents, and this run has {agents}");
        return Err(Error::new(message).hint("give two, or leave --until-decided out"));
    }
    check_size(run)
}

/// The rule for a run's name, and for either half of a dataset's.
pub(crate) fn check_plain(name: &str) -> Result<()> {
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|it| it.is_alphanumeric() || "._-+".contains(it))
        && name.chars().count() <= MAX_NAME_CHARS;
    is_plain.then_some(()).ok_or_else(|| {
        Error::new(format!("a run cannot be named `{name:.120}`")).hint(format!(
            "a name is up to {MAX_NAME_CHARS} letters, digits and . _ - +, starting with a letter or digit"
        ))
    })
}

pub(crate) fn check_name(name: &str, store: &Store) -> Result<()> {
    check_plain(name)?;
    match store.has_run(name)? {
        true => Err(Error::new(format!("there is already a run `{name}`"))
            .hint(format!("give another --name, or go on with `trialrun resume {name}`"))),
        false => Ok(()),
    }
}

impl Engine {
    /// Gives the run's id.
    pub fn run(&self, request: Request, pace: Pace, observer: Observer) -> Result<String> {
        self.run_on(request, &Grounds::default(), pace, observer)
    }

    pub fn run_on(
        &self,
        request: Request,
        grounds: &Grounds,
        pace: Pace,
        observer: Observer,
    ) -> Result<String> {
        let (id, _lease) = self.claim_name(request.name.as_deref())?;
        let (mut run, tasks) = request.into_run(id.clone())?;
        grounds.baseline.iter().try_for_each(|it| it.join(&mut run, &self.store))?;
        check_shape(&run)?;
        run.tasks = grounds.tasks.clone();
        self.stream(Some(&id), observer, |emitter| {
            let plan = Plan::new(self, run, tasks, Purpose::Attempt, 0.0, emitter)?;
            check_pins(&plan, &grounds.tasks, &grounds.agents)?;
            let histories = vec![History::default(); plan.run.size()];
            plan.complete(histories, |_| true, grounds.baseline.as_ref(), pace, emitter)
        })?;
        self.collect_leased(&id, observer)?;
        Ok(id)
    }

    /// The given name, or one made of the time in UTC.
    pub(crate) fn claim_name(&self, name: Option<&str>) -> Result<(String, Lease)> {
        let claim = |name: String| {
            let lease = self.store.lease(&name)?;
            check_name(&name, &self.store).map(|()| (name, lease))
        };
        let Some(name) = name else {
            let time = Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string();
            return (2..1000).fold(claim(time.clone()), |claimed, count| {
                claimed.or_else(|_| claim(format!("{time}-{count}")))
            });
        };
        claim(name.to_owned())
    }
}
