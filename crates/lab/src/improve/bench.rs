//! The real bench. Each of the search's questions is one run, and its answer is written down, so a
//! search that starts again gets the same answers at no cost until it reaches new ground.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::json;
use trialrun_analysis::{Brief, Results};
use trialrun_core::{Agent, Cause, Digest, Error, Result, Slot, Task, TrialId};
use trialrun_engine::Request;
use trialrun_engine::dataset::freeze;
use trialrun_engine::rerun::spent_usd;
use trialrun_store::{Entry, Store};

use super::{Job, proposer};
use crate::Lab;
use crate::edits::Editable;
use crate::records::{keep, keep_folder, recall, record};
use crate::search::{Ask, BASELINE, Batch, Bench, Offer, Order, Outcome, Proposal, Stage};

const EARLIER_TESTS: &str = "steps/earlier-tests.json";

#[derive(Serialize, Deserialize)]
struct Step<T> {
    /// Some call's cost is unknown, and was charged by its size.
    is_estimated: bool,
    answer: T,
}

/// In the store's register, so that searching again until a gain shows does not pay.
#[derive(Serialize, Deserialize)]
struct FinalTest {
    run: String,
    baseline: Digest,
    tasks: BTreeSet<Digest>,
}

impl FinalTest {
    const KIND: &str = "final test";

    /// Registers it, and counts those before it that it repeats.
    fn enter(store: &Store, run: &str, baseline: &Agent, tasks: &[Task]) -> Result<u32> {
        let (baseline, tasks) = (baseline.digest(), tasks.iter().map(Task::digest).collect());
        let own = Self { run: run.into(), baseline, tasks };
        store.register(&Entry::new(Self::KIND, run, &own), &[])?;
        let all: Vec<Self> = store.entries(Self::KIND)?;
        let is_repeated = |it: &&Self| it.baseline == baseline && !it.tasks.is_disjoint(&own.tasks);
        Ok(all.iter().take_while(|it| it.run != run).filter(is_repeated).count() as u32)
    }
}

/// What a proposal came to.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Change {
    /// In the proposer's words.
    pub summary: String,
    pub refusal: Option<String>,
    pub digest: Option<Digest>,
}

pub struct Workbench<'a, 'b> {
    pub lab: &'a mut Lab<'b>,
    pub job: &'a Job,
    pub id: &'a str,
    pub steps: usize,
    /// By agent.
    pub changes: Vec<Change>,
    pub is_estimated: bool,
    pub held_out_run: Option<String>,
    pub earlier_tests: u32,
}

impl Workbench<'_, '_> {
    fn run_name(&self, step: usize) -> String {
        format!("{}-{step}", self.id)
    }

    fn step_file(&self) -> PathBuf {
        self.job.out.join(format!("steps/{}.json", self.steps))
    }

    pub fn load(&self, number: usize) -> Result<Editable> {
        let folder = self.job.folder_of(number);
        let mut loaded = Editable::in_folder(&folder, self.job.model.as_ref(), self.lab.engine)?;
        if Some(loaded.agent.digest()) != self.changes[number].digest {
            return Err(Error::new(format!("{} has changed since it was tried", folder.display()))
                .hint("put it back as it was, or give another --out"));
        }
        loaded.agent.name =
            if number == BASELINE { "baseline".into() } else { format!("candidate-{number}") };
        Ok(loaded)
    }

    /// The answer that was written down, or else a new one.
    fn step<T: Serialize + serde::de::DeserializeOwned>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<(Results, T)>,
    ) -> Result<T> {
        self.steps += 1;
        let step = match recall(&self.step_file())? {
            Some(step) => step,
            None => {
                let (results, answer) = work(self)?;
                let mut usages =
                    results.trials.iter().flat_map(|it| [it.1.usage, it.1.judge_usage()]);
                let is_estimated = usages.any(|it| it.calls > 0 && it.cost_usd.is_none());
                let step = Step { is_estimated, answer };
                record(&self.step_file(), &step)?;
                step
            }
        };
        self.is_estimated |= step.is_estimated;
        Ok(step.answer)
    }

    fn run_anew(&mut self, order: &Order) -> Result<(Results, Batch)> {
        let (name, store) = (self.run_name(self.steps), &*self.lab.engine.store);
        let agents = order.agents.iter().map(|it| Ok(self.load(*it)?.agent));
        let agents: Vec<Agent> = agents.collect::<Result<_>>()?;
        let mut tasks = Vec::from_iter(order.tasks.iter().map(|it| self.job.tasks[*it].clone()));
        let (seal, is_final) = (self.job.out.join("steps/held-out"), order.stage == Stage::HeldOut);
        if is_final {
            if seal.exists() && !store.has_run(&name)? {
                return Err(Error::new(format!(
                    "the held-out split was used by run `{name}`, which is gone"
                ))
                .hint("a search uses it once; import that run, or give its --store"));
            }
            // From here the engine's own rules apply: frozen agents, a logged use, only figures.
            tasks.iter_mut().for_each(Task::hold_out);
            agents.iter().try_for_each(|it| freeze(store, it.clone()).map(drop))?;
            let earlier = FinalTest::enter(store, &name, &agents[0], &tasks)?;
            record(&self.job.out.join(EARLIER_TESTS), &earlier)?;
        }
        let request = self.lab.request(&name, tasks, agents);
        let mut request =
            Request { attempts: order.attempts, seed: self.job.rules.seed, ..request };
        request.settings.budget_usd = order.max_usd;
        let mut on_begun = || if is_final { keep(&seal, name.as_bytes()) } else { Ok(()) };
        let results = self.lab.run(request, &mut on_begun)?;
        let usd = spent_usd(store, &name)?;
        let is_cut_short = !results.is_complete() && is_used_up(order.max_usd, usd);
        let missing = results.trials.iter().filter(|it| it.1.score.is_none()).count();
        // A candidate that cannot run is only a bad candidate.
        let is_own_doing = order.stage == Stage::Screen
            && results.faults().iter().all(|it| it.fault.cause == Cause::Image);
        if missing * 4 > results.trials.len() && !is_cut_short && !is_own_doing {
            return Err(stuck(&results));
        }
        let outcome = |(slot, brief): &(Slot, Brief)| {
            let usage = brief.usage;
            Outcome {
                agent: order.agents[slot.agent],
                task: order.tasks[slot.task],
                trial: (self.steps, slot.number),
                score: brief.score,
                usd: [usage, brief.judge_usage()].iter().flat_map(|it| it.cost_usd).sum(),
                tokens: (usage.input_tokens + usage.output_tokens) as f64,
                tool_calls: brief.tool_calls.unwrap_or(0) as f64,
            }
        };
        let mut outcomes = Vec::from_iter(results.trials.iter().map(outcome));
        // What no trial shows, or shows as unknown, is shared out among them.
        let unshown = (usd - outcomes.iter().map(|it| it.usd).sum::<f64>()) / outcomes.len() as f64;
        outcomes.iter_mut().for_each(|it| it.usd += unshown.max(0.0));
        Ok((results, Batch { outcomes, usd, is_cut_short }))
    }

    fn propose_anew(&mut self, ask: &Ask) -> Result<(Results, (Proposal, Change))> {
        let (name, engine) = (self.run_name(self.steps), self.lab.engine);
        let trial = |it: &Outcome| TrialId { run: self.run_name(it.trial.0), number: it.trial.1 };
        let tried = ask.tried.iter().map(|it| {
            let Change { summary, refusal, .. } = &self.changes[it.number];
            json!({ "summary": summary, "refused": refusal, "training_gain": it.training_gain })
        });
        let (parent, failures) =
            (self.load(ask.parent)?, Vec::from_iter(ask.failures.iter().map(trial)));
        let task = proposer::task(engine, ask.number, &parent, &failures, tried.collect())?;
        let request = proposer::request(self.lab, &name, &self.job.proposer, task, ask.max_usd);
        let results = self.lab.run(request, &mut || Ok(()))?;
        let usd = spent_usd(&engine.store, &name)?;
        if !results.is_complete() && !is_used_up(ask.max_usd, usd) {
            return Err(stuck(&results));
        }
        let (mut change, mut offer) = (Change::default(), Offer::Done);
        let edited =
            proposer::answer(engine, &engine.store.history(&name, 1)?)?.and_then(|answer| {
                change.summary = format!("{:.200}", answer.summary);
                answer.edits.map(|it| parent.edited(&it)).transpose()
            });
        match edited {
            Ok(None) => {}
            Ok(Some((draft, diff))) => {
                let folder = self.job.folder_of(ask.number);
                // A kill may have left it, before its step was written down.
                let _ = fs::remove_dir_all(&folder);
                keep_folder(&folder, &draft)?;
                keep(&folder.with_extension("diff"), diff.as_bytes())?;
                let made = Editable::in_folder(&folder, self.job.model.as_ref(), engine)?;
                (offer, change.digest) = (Offer::Made, Some(made.agent.digest()));
            }
            Err(error) => (offer, change.refusal) = (Offer::Refused, Some(error.message)),
        }
        if offer != Offer::Done {
            let about = change
                .refusal
                .as_ref()
                .map_or(change.summary.clone(), |it| format!("refused: {it}"));
            self.lab.tell(format!("candidate {}: {about}", ask.number));
        }
        Ok((results, (Proposal { offer, usd }, change)))
    }
}

impl Bench for Workbench<'_, '_> {
    fn run(&mut self, order: &Order) -> Result<Batch> {
        let batch = self.step(|this| this.run_anew(order))?;
        if order.stage == Stage::HeldOut {
            self.held_out_run = Some(self.run_name(self.steps));
            self.earlier_tests = recall(&self.job.out.join(EARLIER_TESTS))?.unwrap_or_default();
        }
        Ok(batch)
    }

    fn propose(&mut self, ask: &Ask) -> Result<Proposal> {
        let (proposal, change) = self.step(|this| this.propose_anew(ask))?;
        self.changes.push(change);
        Ok(proposal)
    }

    fn earlier_tests(&self) -> u32 {
        self.earlier_tests
    }
}

fn is_used_up(max_usd: Option<f64>, usd: f64) -> bool {
    max_usd.is_some_and(|it| usd >= it * (1.0 - 1e-9))
}

fn stuck(results: &Results) -> Error {
    let run = &results.run.id;
    Error::new(format!("too many trials of run `{run}` have no score")).hint(format!(
        "`trialrun show {run}` says why; once that is mended, the same command goes on from here"
    ))
}
