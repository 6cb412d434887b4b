//! A run as a job folder that Harbor's viewer opens.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use trialrun_analysis::{Brief, Results, Shared};
use trialrun_core::{
    Agent, Context, Digest, Error, Exception, History, Log, Metrics, Result, Run, Slot, Status,
    Timestamp, Usage, Verdict,
};
use trialrun_formats::harbor_job::exception_of;
use trialrun_plumbing::whole;
use trialrun_store::Store;

use crate::keep::trajectory;
use crate::veiled_trials;

/// One agent's trials, as Harbor sums them up.
#[derive(Default, Serialize)]
struct Tally {
    n_trials: usize,
    n_errors: usize,
    metrics: Vec<Value>,
    reward_stats: BTreeMap<String, BTreeMap<String, Vec<String>>>,
    exception_stats: BTreeMap<String, Vec<String>>,
}

/// The folder appears whole or not at all. Gives how many trials it has: those with a verdict.
pub fn export_job(store: &Store, run: &Run, folder: &Path) -> Result<usize> {
    if whole::is_taken(folder) {
        let error = Error::new("there is something here already").at(folder.display(), None);
        return Err(error.hint("name a new folder for the job, such as jobs/NAME"));
    }
    whole::folder(folder, |draft| write_job(store, run, draft))
}

fn write_job(store: &Store, run: &Run, folder: &Path) -> Result<usize> {
    let (mut results, mut shared) =
        (Results { run: run.clone(), trials: Vec::new() }, Shared::default());
    let mut tallies: Vec<_> = run.agents.iter().map(|_| Tally::default()).collect();
    let (mut written, mut finished) = (0, run.created);
    for trial in veiled_trials(store, run, run.slots_from(1)) {
        let (slot, history) = trial?;
        results.trials.push((slot, Brief::of(&history, &mut shared)));
        let Some(verdict) = history.verdicts.last().filter(|it| it.status != Status::Pending)
        else {
            continue;
        };
        let trial = Exported::new(run, slot, &history, verdict);
        trial.write(store, &folder.join(&trial.name))?;
        trial.count(&mut tallies[slot.agent]);
        (written, finished) = (written + 1, finished.max(verdict.at));
    }
    for (tally, summary) in tallies.iter_mut().zip(results.summary()) {
        tally.metrics.extend(summary.mean.map(|mean| json!({ "mean": mean })));
    }
    let mut stats = spent(results.trials.iter().map(|it| it.1.usage).sum());
    stats["n_completed_trials"] = written.into();
    stats["n_pending_trials"] = (run.size() - written).into();
    stats["n_errored_trials"] = tallies.iter().map(|it| it.n_errors).sum::<usize>().into();
    let key = |agent: &Agent| match &agent.model {
        Some(model) => format!("{}__{}__adhoc", agent.name, model.name),
        None => format!("{}__adhoc", agent.name),
    };
    stats["evals"] = json!(BTreeMap::from_iter(run.agents.iter().map(key).zip(tallies)));
    let config = json!({
        "job_name": run.id,
        "n_attempts": run.attempts(),
        "agents": Vec::from_iter(run.agents.iter().map(agent_config)),
        "tasks": Vec::from_iter(run.tasks.iter().map(|it| json!({ "path": it.name }))),
    });
    let result = json!({
        "id": uuid(run, 0),
        "started_at": run.created,
        "finished_at": finished,
        "n_total_trials": run.size(),
        "stats": stats,
    });
    write(&folder.join("config.json"), format!("{config:#}"))?;
    write(&folder.join("result.json"), format!("{result:#}")).map(|()| written)
}

struct Exported<'a> {
    run: &'a Run,
    slot: Slot,
    history: &'a History,
    verdict: &'a Verdict,
    name: String,
    rewards: Option<Metrics>,
    exception: Option<Exception>,
}

impl<'a> Exported<'a> {
    fn new(run: &'a Run, slot: Slot, history: &'a History, verdict: &'a Verdict) -> Self {
        let task = run.tasks[slot.task].name.rsplit('/').next().unwrap_or_default();
        let name = format!("{:.32}__{:07}", file_name(task), slot.number);
        // Harbor knows no range, gate, suspect or reviewer, so `reward` is the score.
        let rewards = verdict.score.map(|score| {
            let earned =
                verdict.metrics.clone().into_iter().filter(|_| verdict.status == Status::Scored);
            earned.chain([("reward".into(), score)]).collect()
        });
        let exception = exception_of(history.tries.last(), verdict);
        Self { run, slot, history, verdict, name, rewards, exception }
    }

    fn count(&self, tally: &mut Tally) {
        tally.n_trials += usize::from(self.rewards.is_some());
        for (key, value) in self.rewards.iter().flatten() {
            let values = tally.reward_stats.entry(key.clone()).or_default();
            values.entry(format!("{value:?}")).or_default().push(self.name.clone());
        }
        if let Some(exception) = &self.exception {
            tally.n_errors += 1;
            tally
                .exception_stats
                .entry(exception.kind.clone())
                .or_default()
                .push(self.name.clone());
        }
    }

    fn write(&self, store: &Store, folder: &Path) -> Result<()> {
        let result = self.result();
        write(&folder.join("config.json"), format!("{:#}", result["config"]))?;
        write(&folder.join("result.json"), format!("{result:#}"))?;
        if let Some(steps) = trajectory(store, self.run, self.slot, self.history)? {
            write(&folder.join("agent/trajectory.json"), steps.to_string())?;
        }
        let copy = |log: Option<Log>, name: &str| {
            log.map_or(Ok(()), |log| write(&folder.join(name), log.text(store)?))
        };
        let agent = file_name(&self.run.agents[self.slot.agent].name);
        copy(self.history.tries.last().and_then(|it| it.log), &format!("agent/{agent:.100}.txt"))?;
        copy(self.verdict.output, "verifier/test-stdout.txt")
    }

    fn result(&self) -> Value {
        let (task, agent) = (&self.run.tasks[self.slot.task], &self.run.agents[self.slot.agent]);
        let trial = self.history.tries.last();
        let (started, timing) =
            trial.map_or((self.verdict.at, Default::default()), |it| (it.started, it.timing));
        let acting = after(started, timing.start_ms);
        let judging = after(acting, timing.agent_ms + timing.capture_ms);
        let span = |from, length| json!({ "started_at": from, "finished_at": after(from, length) });
        let has_acted = trial.is_some_and(|it| it.ended.is_some());
        let version = agent.setup.install.as_ref().map(|it| json!(it.version));
        let version =
            version.or(agent.setup.settings.get("version").filter(|it| it.is_string()).cloned());
        json!({
            "id": uuid(self.run, self.slot.number),
            "task_name": task.name,
            "trial_name": self.name,
            "trial_uri": format!("trialrun:{}", self.run.trial_id(self.slot)),
            "task_id": { "path": task.name },
            "task_checksum": Digest::of_value(&(task.digest, task.judge)),
            "config": {
                "task": { "path": task.name },
                "trial_name": self.name,
                "agent": agent_config(agent),
                "job_id": uuid(self.run, 0),
            },
            "agent_info": {
                "name": agent.name,
                "version": version.unwrap_or_else(|| agent.digest().short().into()),
                "model_info": agent.model,
            },
            "agent_result": has_acted.then(|| spent(self.history.usage())),
            "verifier_result": self.rewards.as_ref().map(|it| json!({ "rewards": it })),
            "exception_info": self.exception.as_ref().map(|it| json!({
                "exception_type": it.kind,
                "exception_message": it.message,
                "exception_traceback": "",
                "occurred_at": judging,
            })),
            "started_at": started,
            "finished_at": after(judging, timing.judge_ms),
            "environment_setup": span(started, timing.start_ms),
            "agent_execution": has_acted.then(|| span(acting, timing.agent_ms)),
            "verifier": self.rewards.is_some().then(|| span(judging, timing.judge_ms)),
        })
    }
}

fn agent_config(agent: &Agent) -> Value {
    json!({ "name": agent.name, "model_name": agent.model.as_ref().map(ToString::to_string) })
}

/// Counts that are too low are not given.
fn spent(usage: Usage) -> Value {
    let known = |count: u64| Some(count).filter(|_| usage.calls > 0 && usage.unmetered_calls == 0);
    json!({
        "n_input_tokens": known(usage.input_tokens),
        "n_cache_tokens": known(usage.cached_tokens),
        "n_output_tokens": known(usage.output_tokens),
        "cost_usd": usage.cost_usd,
    })
}

fn after(time: Timestamp, milliseconds: f64) -> Timestamp {
    let length = Duration::try_from_secs_f64(milliseconds / 1000.0).unwrap_or_default();
    time.checked_add(length).unwrap_or(time)
}

/// The same in each export. Number 0 is the job's.
fn uuid(run: &Run, number: u32) -> String {
    let hex = Digest::of_value(&(run.created, number)).to_string();
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-")
}

fn file_name(name: &str) -> String {
    name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_")
}

fn write(path: &Path, text: String) -> Result<()> {
    let write =
        || fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, text));
    write().context(format_args!("cannot write {}", path.display()))
}
