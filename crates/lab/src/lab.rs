//! What every experiment here is made of: ordinary runs.

use std::io::Read;
use std::path::Path;

use trialrun_analysis::{CompareOptions, Comparison, Results, compare};
use trialrun_core::{Agent, Blobs, Context, Digest, Error, Event, Result, Settings, Task};
use trialrun_engine::rerun::Changes;
use trialrun_engine::{Engine, Observer, Pace, Request};

pub struct Lab<'a> {
    pub engine: &'a Engine,
    /// Its `budget_usd` is for all that is done.
    pub settings: Settings,
    pub pace: Pace,
    pub observer: Observer<'a>,
}

impl Lab<'_> {
    pub(crate) fn request(&self, name: &str, tasks: Vec<Task>, agents: Vec<Agent>) -> Request {
        let (name, settings) = (Some(name.into()), self.settings.clone());
        Request { name, tasks, agents, attempts: 1, each: Vec::new(), seed: 0, settings }
    }

    /// Finishes the run of that name if there is one, so that nothing is ever drawn twice.
    pub(crate) fn run(
        &mut self,
        request: Request,
        on_begun: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Results> {
        let (name, store) = (request.name.clone().unwrap_or_default(), &self.engine.store);
        let (observer, mut noted) = (&mut self.observer, Ok(()));
        let mut observer = |events: &[Event]| {
            if events.iter().any(|it| matches!(it, Event::Began { .. })) {
                noted = on_begun();
            }
            observer(events);
        };
        if store.has_run(&name)? {
            // These two may have been put right since it stopped.
            let Settings { budget_usd, base_url, .. } = request.settings;
            let settings = Settings { budget_usd, base_url, ..Settings::default() };
            let changes = Changes { locked: true, settings, ..Changes::default() };
            self.engine.resume(&name, changes, self.pace, &mut observer)?;
        } else {
            self.engine.run(request, self.pace, &mut observer)?;
        }
        noted?;
        match self.engine.is_cancelled() {
            true => Err(Error::new("interrupted").hint("the same command goes on from here")),
            false => Results::load(store, Some(&name)),
        }
    }

    /// Of a run's two agents.
    pub(crate) fn compare(&self, run: &str) -> Result<Comparison> {
        Ok(compare(&self.engine.store, Some(run), None, &CompareOptions::default())?.remove(0))
    }

    /// Both agents on the same tasks, side by side. Asking again gives the same run.
    pub(crate) fn contest(
        &mut self,
        kind: &str,
        tasks: Vec<Task>,
        agents: [Agent; 2],
        attempts: u32,
        spent_usd: f64,
    ) -> Result<Comparison> {
        let limits = Settings { budget_usd: None, base_url: None, ..self.settings.clone() };
        let inputs = (fingerprint(&tasks), agents.each_ref().map(Agent::digest), attempts, limits);
        let name = format!("{kind}-{}", Digest::of_value(&inputs).short());
        let named = ["baseline", "candidate"].into_iter().zip(agents);
        let agents = named.map(|(name, agent)| Agent { name: name.into(), ..agent }).collect();
        let mut request = Request { attempts, ..self.request(&name, tasks, agents) };
        request.settings.budget_usd = self.settings.budget_usd.map(|it| (it - spent_usd).max(0.0));
        self.run(request, &mut || Ok(()))?;
        self.compare(&name)
    }

    pub(crate) fn tell(&mut self, news: String) {
        (self.observer)(&[Event::Preparing(news)]);
    }
}

/// Of all that the tasks are, wherever they lie.
pub(crate) fn fingerprint(tasks: &[Task]) -> Digest {
    let parts = |it: &Task| {
        let solutions = Vec::from_iter(it.solutions());
        Digest::of_value(&(&it.name, it.digest(), it.judge.digest(), solutions, &it.metadata))
    };
    Digest::of_value(&Vec::from_iter(tasks.iter().map(parts)))
}

/// A regular file of a stored archive.
pub(crate) fn file_in(engine: &Engine, archive: Digest, name: &str) -> Result<Option<String>> {
    const MAX_BYTES: u64 = 32 << 20;
    let action = format!("cannot read {name}");
    for entry in tar::Archive::new(engine.store.open(archive)?).entries().context(&action)? {
        let (entry, mut bytes) = (entry.context(&action)?, Vec::new());
        if entry.header().entry_type().is_file()
            && entry.path().is_ok_and(|it| *it == *Path::new(name))
        {
            entry.take(MAX_BYTES).read_to_end(&mut bytes).context(&action)?;
            return Ok(Some(String::from_utf8_lossy(&bytes).into()));
        }
    }
    Ok(None)
}
