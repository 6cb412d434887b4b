//! From prose to a comparison. Each call takes the workspace as far as it may go: drafted tasks,
//! evidence on them, a person's decision, and only then trials.

mod draft;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;
use trialrun_analysis::Comparison;
use trialrun_core::{Agent, Digest, Error, Model, Result, Task, Timestamp};
use trialrun_engine::check::{Finding, Options, Subjects};
use trialrun_engine::{Draft, load_tasks};

pub use self::draft::{Opinion, Spending};
use crate::Lab;
use crate::lab::fingerprint;
use crate::records::{check_vacant, keep, keep_folder, recall, record};

/// The shortest start of a digest that a decision may name.
const DIGEST_CHARS: usize = 12;

pub struct Recipe {
    pub prose: String,
    pub out: PathBuf,
    pub count: usize,
    pub drafter: Option<Model>,
    pub reviewer: Option<Model>,
    pub ruling: Option<Ruling>,
    /// The baseline and the candidate.
    pub agents: Option<[Agent; 2]>,
    pub attempts: u32,
}

pub struct Ruling {
    pub approves: bool,
    /// As the person typed it.
    pub digest: String,
    pub by: String,
    pub reason: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Decision {
    pub approved: bool,
    pub digest: Digest,
    pub by: String,
    pub at: Timestamp,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Evidence {
    pub task: String,
    pub drafted_by: Option<String>,
    /// By `check`.
    pub is_fit: bool,
    pub findings: Vec<Finding>,
    pub reviewed_by: String,
    /// Model-labelled.
    pub review: Opinion,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Unfit,
    AwaitingDecision,
    Rejected,
    Approved,
    Compared,
}

#[derive(Serialize)]
pub struct Workspace {
    pub state: State,
    pub tasks: PathBuf,
    /// Of the tasks as they are now.
    pub digest: Digest,
    pub evidence: Vec<Evidence>,
    /// The latest on that digest.
    pub decision: Option<Decision>,
    pub spending: Spending,
    pub comparison: Option<Comparison>,
}

impl Lab<'_> {
    pub fn recipe(&mut self, recipe: &Recipe) -> Result<Workspace> {
        let (out, folder) = (&recipe.out, recipe.out.join("tasks"));
        let place = std::path::absolute(out).unwrap_or(out.clone());
        let _lease = self.engine.store.lease(&format!("recipe {}", place.display()))?;
        self.draft_tasks(recipe)?;
        let sources = [Path::new(".").join(&folder).display().to_string()];
        let tasks = load_tasks(&sources, &self.engine.store).map_err(|mut it| it.remove(0))?.tasks;
        let digest = fingerprint(&tasks);
        let path = out.join(format!("evidence/{}.json", digest.short()));
        let are_fit = |all: &Vec<Evidence>| all.iter().all(|it| it.is_fit);
        // A check may have failed through the machine's fault, which no edit of the task mends.
        let evidence = match recall(&path)?.filter(are_fit) {
            Some(evidence) => evidence,
            None => self.examine(recipe, &sources, &tasks)?,
        };
        record(&path, &evidence)?;
        let is_fit = are_fit(&evidence);
        let decision = decide(recipe, digest, is_fit)?;
        let (spending, mut comparison) = (Spending::of(out)?, None);
        let state = match (decision.as_ref().map(|it| it.approved), recipe.agents.clone()) {
            (None, _) if !is_fit => State::Unfit,
            (None, _) => State::AwaitingDecision,
            (Some(false), _) => State::Rejected,
            (Some(true), None) => State::Approved,
            (Some(true), Some(agents)) => {
                let (attempts, spent) = (recipe.attempts, spending.charged_usd);
                comparison = Some(self.contest("recipe", tasks, agents, attempts, spent)?);
                record(&out.join("comparison.json"), &comparison)?;
                State::Compared
            }
        };
        Ok(Workspace { state, tasks: folder, digest, evidence, decision, spending, comparison })
    }

    fn draft_tasks(&mut self, recipe: &Recipe) -> Result<()> {
        let (out, source) = (&recipe.out, recipe.out.join("description.md"));
        if !source.exists() {
            check_vacant(out)?;
            self.engine.check_model(needed(&recipe.drafter)?, &self.settings)?;
            keep(&source, recipe.prose.as_bytes())?;
        } else if trialrun_formats::read_text(&source)? != recipe.prose {
            return Err(Error::new(format!("{} was made from another description", out.display()))
                .hint("give another --out"));
        }
        let mut earlier = Vec::new();
        for number in 1..=recipe.count {
            let folder = out.join(format!("tasks/task-{number}"));
            if !folder.exists() {
                self.tell(format!("drafting task {number} of {}", recipe.count));
                let question = json!({ "description": recipe.prose, "drafted_already": earlier });
                keep_folder(&folder, &self.draft(out, needed(&recipe.drafter)?, question)?)?;
            }
            let instruction = trialrun_formats::read_text(&folder.join("instruction.md"))?;
            earlier.push(format!("{instruction:.500}"));
        }
        Ok(())
    }

    fn examine(
        &mut self,
        recipe: &Recipe,
        sources: &[String],
        tasks: &[Task],
    ) -> Result<Vec<Evidence>> {
        let reviewer = needed(&recipe.reviewer)?;
        let subjects =
            Subjects::load(sources, &self.engine.store).map_err(|mut it| it.remove(0))?;
        let options =
            Options { tries: 3, use_cache: true, settings: self.settings.clone(), pace: self.pace };
        let mut reports = self.engine.check(subjects, &options, self.observer)?;
        let evidence = |task: &Task| {
            let report = reports.iter().position(|it| it.source == task.source);
            let report =
                reports.remove(report.ok_or_else(|| Error::new("a task was not checked"))?);
            let files = Draft::copy_of(task.source.as_ref())?;
            let files =
                BTreeMap::from_iter(files.texts().map(|it| (it.0, format!("{:.20000}", it.1))));
            let question =
                json!({ "description": recipe.prose, "files": files, "check": report.findings });
            let key = (fingerprint(std::slice::from_ref(task)), report.is_fit(), reviewer);
            let key = Digest::of_value(&key).short();
            let path = recipe.out.join(format!("evidence/reviews/{key}.json"));
            let review = match recall(&path)? {
                Some(review) => review,
                None => self.review(&recipe.out, reviewer, question)?,
            };
            record(&path, &review)?;
            Ok(Evidence {
                task: task.name.clone(),
                drafted_by: task
                    .metadata
                    .get("drafted_by")
                    .and_then(|it| Some(it.as_str()?.into())),
                is_fit: report.is_fit(),
                review,
                reviewed_by: reviewer.to_string(),
                findings: report.findings,
            })
        };
        tasks.iter().map(evidence).collect()
    }
}

fn needed(model: &Option<Model>) -> Result<&Model> {
    let missing = || Error::new("this step needs a model").hint("give --drafter PROVIDER/MODEL");
    model.as_ref().ok_or_else(missing)
}

/// Records the ruling, if there is one. None is ever overwritten.
fn decide(recipe: &Recipe, digest: Digest, is_fit: bool) -> Result<Option<Decision>> {
    let path = recipe.out.join("decisions.json");
    let mut all: Vec<Decision> = recall(&path)?.unwrap_or_default();
    if let Some(Ruling { approves, digest: named, by, reason }) = &recipe.ruling {
        if named.len() < DIGEST_CHARS || !digest.to_string().starts_with(named) {
            return Err(Error::new(format!(
                "`{named:.80}` is not the digest of the tasks as they are now"
            ))
            .hint("read them and their evidence again; this command shows it without a decision"));
        } else if *approves && !is_fit {
            return Err(Error::new("a task that fails `check` cannot be approved")
                .hint("mend it, or waive the check in its task.toml"));
        }
        let (by, reason) = (by.clone(), reason.clone());
        all.push(Decision { approved: *approves, digest, by, at: Timestamp::now(), reason });
        record(&path, &all)?;
    }
    Ok(all.into_iter().rfind(|it| it.digest == digest))
}
