//! Trials that another harness ran and graded, as a run.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Map, Value};
use trialrun_core::{
    Agent, Digest, Env, Environment, Error, History, Judge, Method, Program, Range, Recipe, Result,
    Run, SCRATCH, Settings, Task, Timestamp, Trial, Verdict, Warning, Wave,
};
use trialrun_formats::harbor_job::JobAgent;
use trialrun_reading::claim;
use trialrun_store::Store;

use super::Imported;
use crate::Engine;
use crate::holdout::{Access, Named, Use};
use crate::plan::lock_task;
use crate::run::check_size;

/// With the harness's name and `)`, stands for the command of an agent that only it can launch.
const LAUNCHED_BY: &str = "(launched by ";

pub struct Report<'a> {
    /// The harness.
    pub by: &'static str,
    pub name: Option<&'a str>,
    pub started: Timestamp,
    /// As planned. There may be more.
    pub attempts: u32,
    pub score_range: Option<Range>,
    pub tasks: &'a [Task],
    /// At least one, in the order in which they began.
    pub trials: Vec<ReportedTrial<'a>>,
    pub warnings: Vec<Warning>,
}

pub struct ReportedTrial<'a> {
    /// Its place among the report's.
    pub task: usize,
    pub agent: &'a JobAgent,
    pub trial: &'a Trial,
    pub verdict: Option<Verdict>,
    /// A judge that the harness changed is another judge.
    pub judge_changes: Option<&'a Map<String, Value>>,
}

impl Report<'_> {
    pub fn add(self, engine: &Engine) -> Result<Imported> {
        let store = &*engine.store;
        let _turn = store.lease(&format!("made at {}", self.started))?;
        if let Some(run) = self.copy_in(store)? {
            let trials = run.size();
            return Ok(Imported { trials, run: run.id, is_new: false, warnings: Vec::new() });
        }
        let (id, _lease) = engine.claim_name(self.name)?;
        let (mut agents, mut cells) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for trial in &self.trials {
            let agent = agents.iter().position(|it| *it == trial.agent).unwrap_or_else(|| {
                agents.push(trial.agent);
                agents.len() - 1
            });
            cells.entry((trial.task, agent)).or_default().push(trial);
        }
        let attempts = cells.values().map(|it| it.len() as u32).fold(self.attempts, u32::max);
        let run = Run {
            id,
            created: self.started,
            version: env!("CARGO_PKG_VERSION").into(),
            tasks: self.tasks.iter().map(|it| lock_task(it, store)).collect::<Result<_>>()?,
            agents: named(&agents, self.by),
            waves: vec![Wave::even(self.tasks.len(), attempts)],
            seed: 0,
            settings: Settings {
                sandbox: Some(self.trials[0].trial.isolation.provider.clone()),
                score_range: self.score_range,
                ..Settings::default()
            },
        };
        check_size(&run)?;
        let mut histories = BTreeMap::new();
        for slot in run.slots() {
            let cell = cells.get(&(slot.task, slot.agent));
            let Some(found) = cell.and_then(|it| it.get(slot.attempt as usize - 1)) else {
                continue;
            };
            let own = run.tasks[slot.task].judge;
            let judge = Some(found.judge_changes.map_or(own, |it| Digest::of_value(&(own, it))));
            let verdicts = Vec::from_iter(found.verdict.clone().map(|it| Verdict { judge, ..it }));
            let mut trial = found.trial.clone();
            trial.claim = trial.last_message.as_deref().map(claim::by_rules);
            let history = History { tries: vec![trial], verdicts, ..History::default() };
            histories.insert(slot.number, history);
        }
        let held_out = run.tasks.iter().filter(|it| it.held_out).map(Named::from).collect();
        let users =
            run.agents.iter().map(|it| Named { name: it.name.clone(), digest: it.digest() });
        Use { agents: users.collect(), attempts, ..Use::new(Access::Run, &run.id, held_out) }
            .log(store)?;
        store.import_run(&run, Digest::of_value(&histories), |add| {
            histories.iter().try_for_each(|(number, history)| add(*number, history))
        })?;
        Ok(Imported { trials: run.size(), run: run.id, is_new: true, warnings: self.warnings })
    }

    /// The run that has these trials already, known by the instants at which they began. That also
    /// finds the run that a job was exported from.
    fn copy_in(&self, store: &Store) -> Result<Option<Run>> {
        for name in store.runs_created(self.started)? {
            let run = store.run(Some(&name))?;
            let histories = store.histories(&run)?;
            let tries = histories.iter().flat_map(|it| &it.tries).map(|it| it.started);
            let known: HashSet<_> =
                tries.chain(histories.iter().flat_map(|it| &it.verdicts).map(|it| it.at)).collect();
            match self.trials.iter().filter(|it| known.contains(&it.trial.started)).count() {
                0 => {}
                count if count == self.trials.len() => return Ok(Some(run)),
                _ => {
                    return Err(Error::new(format!(
                        "run `{name}` is this job, but the job has trials that it lacks"
                    ))
                    .hint(format!("to replace it, first run `trialrun gc --delete {name}`")));
                }
            }
        }
        Ok(None)
    }
}

/// Agents of one name are told apart by their models, and else by a number.
fn named(agents: &[&JobAgent], by: &str) -> Vec<Agent> {
    let mut taken = HashSet::new();
    let agent = |own: &&JobAgent| {
        let has_twin = agents.iter().any(|it| it.name == own.name && it.model != own.model);
        let model = own.model.as_ref().filter(|_| has_twin).map(|it| format!("@{it}"));
        let name = distinct(&format!("{}{}", own.name, model.unwrap_or_default()), &mut taken);
        let command = format!("{LAUNCHED_BY}{by})");
        let program = Program::Command { command, files: None, env: Env::new() };
        let mut agent = Agent { model: own.model.clone(), ..Agent::new(name, program) };
        agent.setup.settings = own.settings.clone();
        agent
    };
    agents.iter().map(agent).collect()
}

/// Neither another harness's agents nor the files that they left are here.
pub fn refuse_outsiders(agents: &[Agent]) -> Result<()> {
    for Agent { name, program, .. } in agents {
        if let Program::Command { command, .. } = program
            && let Some(by) = command.strip_prefix(LAUNCHED_BY).and_then(|it| it.strip_suffix(')'))
        {
            let message = format!("agent `{name}` ran in {by}, so it cannot be run or graded here");
            let hint = format!("resume or regrade its job with {by}, and import the result");
            return Err(Error::new(message).hint(hint));
        }
    }
    Ok(())
}

/// Stands for a task that is not at hand.
pub fn unknown_task(name: String, instruction: String) -> Task {
    let environment = Environment::on(Recipe::named(SCRATCH));
    Task::new(name, instruction, environment, Judge::new(Method::Script))
}

/// A name of bounded length that is not yet taken, and that `compare` can be given.
pub fn distinct(name: &str, taken: &mut HashSet<String>) -> String {
    let name = format!("{name:.200}").replace(|it: char| it.is_control() || it == ',', "_");
    let numbered = (2..).map(|number| format!("{name}#{number}"));
    let mut names = [name.clone()].into_iter().chain(numbered);
    names.find(|it| taken.insert(it.clone())).expect("there are more numbers than names")
}
