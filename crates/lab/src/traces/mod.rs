//! Has models read finished trials. Each answer is committed as it comes, and is not asked for again.

mod excerpt;
mod labels;
mod reviewer;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use serde::Serialize;
use trialrun_analysis::{Story, Trajectory};
use trialrun_core::{
    Error, History, Model, Purpose, Reading, Result, Settings, Timestamp, TrialId, Usage,
};
use trialrun_engine::dataset::{Access, Use};
use trialrun_engine::{Asker, Engine, add_finding, check_clearance};
use trialrun_plumbing::{in_parallel, lock};
use trialrun_reading::Prompt;

/// So many failed calls in a row are the provider's fault, and no one trial's.
const MAX_FAILURES: usize = 3;

pub struct Job {
    /// The last run if there is none.
    pub run: Option<String>,
    /// All that have a score, if empty.
    pub trials: BTreeSet<u32>,
    pub labeller: Option<Model>,
    pub reviewer: Option<Model>,
    /// Its `budget_usd` is for all that was ever read of the run.
    pub settings: Settings,
    /// Under whose clearance held-out trials are read too.
    pub cleared: Option<String>,
    /// Asks again where an answer was malformed.
    pub retry: bool,
    /// Of the data in one prompt.
    pub prompt_bytes: usize,
    pub concurrency: usize,
}

/// What one command did.
#[derive(Debug, Default, Serialize)]
pub struct Tally {
    pub run: String,
    pub turns_labelled: usize,
    pub findings: usize,
    pub malformed_replies: usize,
    pub held_out_skipped: usize,
    /// Trials of which something is still to be asked.
    pub unfinished: usize,
    pub budget_spent: bool,
    pub errors: Vec<Error>,
    pub usage: Usage,
}

struct Reader<'a> {
    engine: &'a Engine,
    job: &'a Job,
    asker: Asker,
    failures: AtomicUsize,
    tally: Mutex<Tally>,
}

/// `on_trial` is told how many trials are dealt with, and of how many.
pub fn read(engine: &Engine, job: &Job, on_trial: &(dyn Fn(usize, usize) + Sync)) -> Result<Tally> {
    let store = &*engine.store;
    let run = store.run(job.run.as_deref())?;
    job.trials.iter().try_for_each(|it| run.slot(*it).map(drop))?;
    let mut models = job.labeller.iter().chain(&job.reviewer);
    models.try_for_each(|it| engine.check_model(it, &job.settings))?;
    let _lease = store
        .lease(&format!("traces of {}", run.id))
        .map_err(|it| it.hint("wait for it to end"))?;
    let run = store.run(Some(&run.id))?;
    let (mut spent_usd, mut scored) = (0.0, Vec::new());
    for trial in store.trials(&run.id, run.slots_from(1)) {
        let (slot, history) = trial?;
        history.readings.iter().for_each(|it| spent_usd += it.charged_usd);
        if history.score().is_some() && (job.trials.is_empty() || job.trials.contains(&slot.number))
        {
            scored.push((slot, history.readings.is_empty() && history.usage().calls > 0));
        }
    }
    let cleared = job.cleared.as_deref().map(|it| store.reviewer(it)).transpose()?;
    let (mut tally, mut ahead) = (Tally { run: run.id.clone(), ..Tally::default() }, Vec::new());
    for (slot, is_unread) in scored {
        match (&run.tasks[slot.task], &cleared) {
            (task, None) if task.held_out => tally.held_out_skipped += 1,
            (task, reviewer) => {
                reviewer.iter().try_for_each(|it| check_clearance(task, it))?;
                ahead.push((run.trial_id(slot), is_unread));
            }
        }
    }
    // What a budget reaches is then a fair sample.
    trialrun_stats::shuffle(&mut ahead, run.seed);
    let (asker, tally) = (engine.asker(&job.settings, spent_usd), tally.into());
    let reader = Reader { engine, job, asker, failures: 0.into(), tally };
    let done = AtomicUsize::new(0);
    in_parallel(ahead.iter(), job.concurrency.min(ahead.len()), |(id, is_unread)| {
        // Of thousands that will not be reached, none need be loaded.
        let is_left = engine.is_cancelled() || *is_unread && reader.must_stop();
        let outcome = if is_left { Ok(false) } else { reader.trial(id) };
        let mut tally = reader.tally();
        tally.unfinished += usize::from(!matches!(outcome, Ok(true)));
        tally.errors.extend(outcome.err().map(|it| it.during(format_args!("trial {id}"))));
        on_trial(done.fetch_add(1, Relaxed) + 1, ahead.len());
        true
    });
    let tally = std::mem::take(&mut *reader.tally());
    Ok(Tally { budget_spent: tally.unfinished > 0 && reader.asker.is_budget_spent(), ..tally })
}

impl Reader<'_> {
    fn tally(&self) -> MutexGuard<'_, Tally> {
        lock(&self.tally)
    }

    fn must_stop(&self) -> bool {
        self.engine.is_cancelled()
            || self.asker.is_budget_spent()
            || self.failures.load(Relaxed) >= MAX_FAILURES
    }

    /// Whether nothing is left to ask of it.
    fn trial(&self, id: &TrialId) -> Result<bool> {
        let (store, job) = (&*self.engine.store, self.job);
        let story = Story::load(store, id)?;
        let Some(trial) = story.history.tries.last() else { return Ok(true) };
        let trajectory = Trajectory::load(store, trial)?;
        let mut questions = Vec::new();
        if let Some(model) = &job.labeller {
            let known =
                self.answers(&story.history, model, Purpose::Labels).flat_map(|it| &it.labels);
            let known = known.filter(|it| it.1.is_some() || !job.retry).map(|it| *it.0);
            let known = BTreeSet::from_iter(known);
            let asked =
                labels::questions(&story, &trajectory, |it| !known.contains(&it), job.prompt_bytes);
            questions.extend(asked.into_iter().map(|it| (model, Purpose::Labels, it)));
        }
        // A copy from a baseline is reviewed in its own run.
        if let Some(model) = job.reviewer.as_ref().filter(|_| trial.reused_from.is_none())
            && self
                .answers(&story.history, model, Purpose::Review)
                .all(|it| job.retry && it.problem.is_some())
        {
            let prompt = reviewer::question(self.engine, &story, &trajectory, job.prompt_bytes)?;
            questions.push((model, Purpose::Review, (Vec::new(), prompt)));
        }
        let task = &story.run.tasks[story.slot.task];
        for (place, (model, purpose, (turns, prompt))) in questions.iter().enumerate() {
            if self.must_stop() {
                return Ok(false);
            }
            if task.held_out && place == 0 {
                let used =
                    Use::new(Access::Review, &format!("{id}, sent to a model"), vec![task.into()]);
                Use { user: job.cleared.clone(), ..used }.log(store)?;
            }
            if !self.ask(&story, model, *purpose, turns, prompt)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn answers<'a>(
        &self,
        history: &'a History,
        model: &Model,
        purpose: Purpose,
    ) -> impl Iterator<Item = &'a Reading> {
        let model = model.to_string();
        history.answers(purpose).filter(move |it| it.model == model)
    }

    /// False if the budget refused the call.
    fn ask(
        &self,
        story: &Story,
        model: &Model,
        purpose: Purpose,
        turns: &[usize],
        prompt: &Prompt,
    ) -> Result<bool> {
        let (store, id) = (&*self.engine.store, story.run.trial_id(story.slot));
        let asked = self.asker.ask(model, prompt)?;
        let (mut labels, mut finding) = (BTreeMap::new(), None);
        let problem = match (&asked.answer, purpose) {
            (Err(error), _) => Some(error.message.clone()),
            (Ok(reply), Purpose::Labels) => {
                let problem;
                (labels, problem) = labels::read(reply, turns);
                problem
            }
            (Ok(reply), Purpose::Review) => {
                reviewer::read(reply).map(|it| finding = Some(it)).err().map(|it| it.message)
            }
        };
        let reading = Reading {
            at: Timestamp::now(),
            model: model.to_string(),
            purpose,
            of_try: story.history.tries.len(),
            answered: asked.answer.is_ok(),
            labels,
            problem,
            usage: asked.usage,
            charged_usd: asked.charged_usd,
        };
        let (has_finding, paid) = (finding.is_some(), reading.clone());
        match finding {
            Some(remark) => add_finding(store, &id, &reading.model, remark, Some(paid))?,
            None if paid.answered || paid.usage.calls > 0 || paid.charged_usd > 0.0 => {
                store.add_readings(&id.run, &[(id.number, paid)], &[])?;
            }
            None => {}
        }
        let mut tally = self.tally();
        tally.usage += reading.usage;
        tally.turns_labelled += reading.labels.values().flatten().count();
        tally.findings += usize::from(has_finding);
        tally.malformed_replies += usize::from(reading.answered && reading.problem.is_some());
        let Err(error) = asked.answer else {
            self.failures.store(0, Relaxed);
            return Ok(true);
        };
        if self.asker.is_budget_spent() {
            return Ok(false);
        }
        self.failures.fetch_add(1, Relaxed);
        Err(error)
    }
}
