//! `improve`: the [search](crate::search) on real runs, kept in a folder.

mod bench;
mod proposer;

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trialrun_analysis::{Comparison, Winner};
use trialrun_core::{Agent, Digest, Error, Model, Result, Settings, Task, Timestamp};
use trialrun_engine::cluster_of;
use trialrun_engine::dataset::{Named, Use};

pub use self::bench::Change;
use self::bench::Workbench;
use crate::Lab;
use crate::edits::Editable;
use crate::lab::fingerprint;
use crate::records::{check_vacant, keep_folder, recall, record};
use crate::search::{BASELINE, Candidate, Gap, Member, Rules, Splits, Stop, search};

pub struct Job {
    pub agent: String,
    pub model: Option<Model>,
    pub tasks: Vec<Task>,
    pub proposer: Agent,
    pub rules: Rules,
    pub out: PathBuf,
}

/// What a search must keep to when it goes on.
#[derive(Serialize, Deserialize)]
struct Plan {
    /// Its runs are named after this.
    id: String,
    inputs: Value,
    training: Vec<String>,
    validation: Vec<String>,
    held_out: Vec<String>,
}

#[derive(Serialize)]
pub struct Report {
    pub id: String,
    /// Whether the held-out split showed `best` to be better than the baseline.
    pub improved: bool,
    /// The improved agent, or else the copy of the baseline.
    pub agent: PathBuf,
    /// The last candidate that validation kept.
    pub best: Option<usize>,
    /// The candidates that lead to it, first to last.
    pub lineage: Vec<usize>,
    pub stop: Stop,
    /// How many tasks: training, validation and held out.
    pub splits: [usize; 3],
    pub candidates: Vec<Row>,
    pub held_out: Option<Gap>,
    /// `compare` of the held-out run, while the store has it.
    pub comparison: Option<Comparison>,
    /// Other searches' final tests of this baseline on these tasks, which made this one stricter.
    pub earlier_tests: u32,
    /// Other runs and reveals in this store's log that touched the held-out tasks.
    pub other_held_out_uses: usize,
    pub trials: usize,
    /// Absent when it is unknown.
    pub cost_usd: Option<f64>,
    /// What was counted against the budget, and the proposer's part of that.
    pub charged_usd: f64,
    pub proposer_usd: f64,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub candidate: Candidate,
    #[serde(flatten)]
    pub change: Change,
    pub diff: Option<PathBuf>,
}

impl Job {
    fn folder_of(&self, agent: usize) -> PathBuf {
        self.out.join("candidates").join(agent.to_string())
    }

    fn splits(&self) -> Result<Splits> {
        let key = |it: Digest| u64::from_le_bytes(std::array::from_fn(|index| it.0[index]));
        let member = |task: &Task| Member {
            // Copies of a task under other names stay together too.
            identity: key(Digest::of_value(&(task.digest(), task.judge.digest()))),
            cluster: cluster_of(task).map(|it| key(Digest::of(it.as_bytes()))),
            is_held_out: task.is_held_out(),
        };
        Splits::new(&Vec::from_iter(self.tasks.iter().map(member)), self.rules.seed)
    }

    /// The one in the folder, if it is of this same job, or else a new one.
    fn plan(&self, baseline: &Agent, splits: &Splits, settings: &Settings) -> Result<Plan> {
        let inputs = json!({
            "agent": baseline.digest(),
            "tasks": fingerprint(&self.tasks),
            "proposer": self.proposer.digest(),
            "budget": self.rules.budget,
            "strategy": self.rules.strategy,
            "candidates": self.rules.max_candidates,
            "seed": self.rules.seed,
            // Another release may ask other questions of the same steps.
            "version": env!("CARGO_PKG_VERSION"),
            "settings": Settings { base_url: None, budget_usd: None, ..settings.clone() },
        });
        let path = self.out.join("plan.json");
        if let Some(plan) = recall::<Plan>(&path)? {
            let mut keys = inputs.as_object().into_iter().flat_map(|it| it.keys());
            return match keys.find(|it| inputs[*it] != plan.inputs[*it]) {
                None => Ok(plan),
                Some(key) => Err(Error::new(format!(
                    "the search in {} differs from this one in its {key}",
                    self.out.display()
                ))
                .hint("give the command that began it, or another --out")),
            };
        }
        check_vacant(&self.out)?;
        let id = format!("improve-{:.6}", Digest::of_value(&(&inputs, Timestamp::now())).short());
        let [training, validation, held_out] =
            [&splits.training, &splits.validation, &splits.held_out]
                .map(|split| split.iter().map(|it| self.tasks[*it].name.clone()).collect());
        let plan = Plan { id, inputs, training, validation, held_out };
        record(&path, &plan).map(|()| plan)
    }
}

impl Lab<'_> {
    pub fn improve(&mut self, job: &Job) -> Result<Report> {
        let (engine, model, splits) = (self.engine, job.model.as_ref(), job.splits()?);
        let given = Editable::load(&job.agent, model, engine)?;
        self.check_job(job, &given, &splits)?;
        let place = std::path::absolute(&job.out).unwrap_or(job.out.clone());
        let _lease = engine.store.lease(&format!("improve {}", place.display()))?;
        let Plan { id, .. } = job.plan(&given.agent, &splits, &self.settings)?;
        if !job.folder_of(BASELINE).exists() {
            keep_folder(&job.folder_of(BASELINE), &given.draft)?;
        }
        let origin = job.out.join("steps/0.json");
        let baseline = Editable::in_folder(&job.folder_of(BASELINE), model, engine)?.agent.digest();
        let baseline = recall(&origin)?.unwrap_or(baseline);
        record(&origin, &baseline)?;

        let changes = vec![Change { digest: Some(baseline), ..Change::default() }];
        let (steps, is_estimated, held_out_run, earlier_tests) = Default::default();
        let mut bench = Workbench {
            lab: self,
            job,
            id: &id,
            steps,
            changes,
            is_estimated,
            held_out_run,
            earlier_tests,
        };
        let found = search(&mut bench, &splits, job.rules)?;
        let run = bench.held_out_run.clone().unwrap_or_default();
        let comparison =
            engine.store.has_run(&run)?.then(|| bench.lab.compare(&run)).transpose()?;
        // The report shows this comparison, and never claims more than it does.
        let agrees = |it: &Comparison| it.winner == Some(Winner::B) && !it.missing_could_change;
        let was_confirmed = job.out.join("agent").exists();
        let improved = found.is_gain && comparison.as_ref().map_or(was_confirmed, agrees);
        let agent = job.out.join(if improved { "agent" } else { "candidates/0" });
        if !agent.exists() {
            keep_folder(&agent, &bench.load(found.best)?.draft)?;
        }

        let best = Some(found.best).filter(|it| *it != BASELINE);
        let parent =
            |it: &usize| Some(found.candidates[it - 1].parent).filter(|it| *it != BASELINE);
        let mut lineage = Vec::from_iter(std::iter::successors(best, parent));
        lineage.reverse();
        let row = |(candidate, change): (Candidate, &Change)| Row {
            diff: change.digest.map(|_| job.folder_of(candidate.number).with_extension("diff")),
            candidate,
            change: change.clone(),
        };
        let held_out: HashSet<_> =
            splits.held_out.iter().map(|it| job.tasks[*it].digest()).collect();
        let touches = |it: &Use| it.tasks.iter().any(|it: &Named| held_out.contains(&it.digest));
        let uses =
            Use::all(&engine.store)?.into_iter().filter(|it| it.subject != run && touches(it));
        let report = Report {
            improved,
            agent,
            best,
            lineage,
            stop: found.stop,
            splits: [splits.training.len(), splits.validation.len(), splits.held_out.len()],
            candidates: found.candidates.into_iter().zip(&bench.changes[1..]).map(row).collect(),
            held_out: found.held_out,
            comparison,
            earlier_tests: bench.earlier_tests,
            other_held_out_uses: BTreeSet::from_iter(uses.map(|it| it.subject)).len(),
            trials: found.spent.trials,
            cost_usd: (!bench.is_estimated && given.agent.model.is_some())
                .then_some(found.spent.usd),
            charged_usd: found.spent.usd,
            proposer_usd: found.spent.proposer_usd,
            id: id.clone(),
        };
        record(&job.out.join("report.json"), &report).map(|()| report)
    }

    /// Refuses what would go wrong later, before anything is spent or written.
    fn check_job(&self, job: &Job, given: &Editable, splits: &Splits) -> Result<()> {
        let name = &given.agent.name;
        if given.names().is_empty() {
            return Err(Error::new(format!("`{name}` has no prompt, skills or memory to edit"))
                .hint("give an agent such as `tool-loop`, or a folder with an agent.toml"));
        }
        if given.agent.model.is_none() && job.rules.budget.trials.is_none() {
            return Err(Error::new(format!("`{name}` has no model, so what it costs is unknown"))
                .hint("give --trials N, or -m PROVIDER/MODEL if it calls one"));
        }
        if let Some(task) = job.tasks.iter().find(|it| it.is_review_only()) {
            return Err(Error::new(format!(
                "task `{}` is review-only, so it proves no gain",
                task.name
            ))
            .hint("leave it out with --exclude"));
        }
        let folders = [job.out.as_path(), job.agent.as_ref()].map(std::path::absolute);
        if given.agent.files().is_some()
            && let [Ok(out), Ok(agent)] = folders
            && out.starts_with(agent)
        {
            return Err(Error::new(
                "--out is inside the agent's folder, so it would change the agent",
            )
            .hint("give a folder beside it"));
        }
        job.rules.budget.check(splits)?;
        let mut models = given.agent.models().chain(job.proposer.models());
        models.try_for_each(|it| self.engine.check_model(it, &self.settings))?;
        self.engine.check_fit(self.request("", job.tasks.clone(), vec![given.agent.clone()]))?;
        let brief = proposer::task(self.engine, 0, given, &[], Vec::new())?;
        let request = proposer::request(self, "", &job.proposer, brief, job.rules.budget.usd);
        self.engine.check_fit(request).map_err(|it| it.during("the proposer cannot run"))
    }
}
