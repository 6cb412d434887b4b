//! A new run.

use trialrun_core::{Agent, Error, Result, Run, Settings, Task, Timestamp, Usage, Wave};
use trialrun_store::Lease;

use crate::plan::{Plan, Purpose};
use crate::trial::{Job, Work};
use crate::{Engine, Observer, Pace};

const MAX_TRIALS: usize = 10_000_000;
const MAX_NAME_CHARS: usize = 100;

pub struct Request {
    pub name: Option<String>,
    pub tasks: Vec<Task>,
    pub agents: Vec<Agent>,
    pub attempts: u32,
    pub seed: u64,
    pub settings: Settings,
}

impl Request {
    /// The run, with its tasks still to be locked, and those tasks.
    pub(crate) fn into_run(self, id: String) -> Result<(Run, Vec<Task>)> {
        let Self { tasks, agents, attempts, seed, settings, .. } = self;
        let (created, version) = (Timestamp::now(), env!("CARGO_PKG_VERSION").into());
        let waves = vec![Wave { tasks: tasks.len(), attempts }];
        let run = Run { id, created, version, tasks: Vec::new(), agents, waves, seed, settings };
        if run.size() > MAX_TRIALS {
            return Err(Error::new(format!(
                "this would be {} trials, and a run holds at most {MAX_TRIALS}",
                run.size()
            ))
            .hint("give a smaller -k"));
        }
        Ok((run, tasks))
    }
}

impl Engine {
    /// Gives the run's id.
    pub fn run(&self, request: Request, pace: Pace, observer: Observer) -> Result<String> {
        let (id, _lease) = self.claim_name(request.name.as_deref())?;
        let (run, tasks) = request.into_run(id.clone())?;
        self.stream(Some(&id), observer, |emitter| {
            let plan = Plan::new(self, run, tasks, Purpose::Attempt, 0.0, emitter)?;
            let job =
                |slot| Job { slot, work: Work::Attempt { spent: Usage::default(), replay: None } };
            if self.is_cancelled() {
                return Err(Error::new("interrupted before the first trial"));
            }
            plan.carry_out(plan.run.slots().into_iter().map(job).collect(), pace, emitter);
            Ok(())
        })?;
        Ok(id)
    }

    /// The given name, or one made of the time in UTC.
    pub(crate) fn claim_name(&self, name: Option<&str>) -> Result<(String, Lease)> {
        let claim = |name: String| {
            let lease = self.store.lease(&name)?;
            match self.store.has_run(&name)? {
                true => Err(Error::new(format!("there is already a run `{name}`"))
                    .hint("give another --name")),
                false => Ok((name, lease)),
            }
        };
        let Some(name) = name else {
            let time = Timestamp::now().strftime("%Y%m%d-%H%M%S").to_string();
            return (2..1000).fold(claim(time.clone()), |claimed, count| {
                claimed.or_else(|_| claim(format!("{time}-{count}")))
            });
        };
        let is_plain = name.chars().all(|it| it.is_alphanumeric() || "._-+".contains(it));
        if !is_plain
            || !name.starts_with(char::is_alphanumeric)
            || name.chars().count() > MAX_NAME_CHARS
        {
            return Err(Error::new(format!("a run cannot be named `{name:.120}`"))
                .hint(format!("use up to {MAX_NAME_CHARS} letters, digits and . _ - +, starting with a letter or digit")));
        }
        claim(name.to_owned())
    }
}
