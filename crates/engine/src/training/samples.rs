//! The samples of an evaluation by verifiers, as a run.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use trialrun_core::{Error, Result, Task};
use trialrun_formats::samples::{SampleTask, Samples};
use trialrun_store::Store;

use super::Package;
use crate::keep::reported::{Report, ReportedTrial, distinct, unknown_task};
use crate::keep::{Imported, JobOptions};
use crate::{Engine, load_tasks};

/// What an evaluation set out to do. Whatever has no sample is pending.
#[derive(Default)]
pub(super) struct Planned {
    pub tasks: Vec<Task>,
    pub attempts: u32,
}

pub fn import_samples(engine: &Engine, samples: Samples, options: &JobOptions) -> Result<Imported> {
    import_planned(engine, samples, options, Planned::default())
}

pub(super) fn import_planned(
    engine: &Engine,
    samples: Samples,
    options: &JobOptions,
    planned: Planned,
) -> Result<Imported> {
    let Samples { origin, mut list, mut warnings, .. } = samples;
    list.sort_by_key(|it| it.trial.started);
    let first = list.first().ok_or_else(|| Error::new("there are no samples").at(origin, None))?;
    let (store, started) = (&*engine.store, first.trial.started);
    let known = options.tasks.as_deref().map_or(Ok(Vec::new()), |it| tasks_in(it, store))?;
    let identity = |it: &Task| (it.name.clone(), Some((it.digest(), it.judge.digest())));
    let known: HashMap<_, _> = known.iter().map(|it| (identity(it), it)).collect();
    let (mut tasks, mut places, mut lost) = (Vec::new(), HashMap::new(), Vec::new());
    let mut names = HashSet::new();
    for named in BTreeSet::from_iter(list.iter().map(|it| &it.task)) {
        let mut task = match known.get(&(named.name.clone(), named.digests)) {
            Some(task) => (*task).clone(),
            None => {
                lost.push(&named.name);
                placeholder(named, store)?
            }
        };
        task.name = distinct(&task.name, &mut names);
        places.insert(named, tasks.len());
        tasks.push(task);
    }
    tasks.extend(planned.tasks.into_iter().filter(|it| !names.contains(&it.name)));
    let refusals = Vec::from_iter(list.iter().filter_map(|it| it.refusal.as_ref()));
    warnings.extend(refusals.first().map(|said| {
        let count = refusals.len();
        Error::new(format!("{count} of the rollouts got no answer from the model: {said:.400}"))
            .hint("they were graded as they stood; check the endpoint before you train on it")
    }));
    warnings.extend(lost.first().map(|first| {
        Error::new(format!(
            "{} of the tasks, such as `{first:.100}`, are not at hand as they were evaluated, so \
             they pair only with other samples",
            lost.len()
        ))
        .hint("delete this run, and import it with --tasks and the exported environment")
    }));
    let trials = list.iter().map(|it| ReportedTrial {
        task: places[&it.task],
        agent: &it.agent,
        trial: &it.trial,
        verdict: Some(it.verdict(options.score_range)),
        judge_changes: None,
    });
    let report = Report {
        by: "verifiers",
        name: options.name.as_deref(),
        started,
        attempts: planned.attempts,
        score_range: options.score_range,
        tasks: &tasks,
        trials: trials.collect(),
        warnings,
    };
    report.add(engine)
}

fn tasks_in(place: &Path, store: &Store) -> Result<Vec<Task>> {
    let sources = match Package::is_at(place) {
        true => Package::open(place)?.sources(None),
        false => vec![place.display().to_string()],
    };
    load_tasks(&sources, store).map(|it| it.tasks).map_err(|mut errors| errors.remove(0))
}

/// It is held out if the task that it stands for has since become so.
fn placeholder(named: &SampleTask, store: &Store) -> Result<Task> {
    let identity = named.digests.map_or(named.key.clone(), |it| format!("{} {}", it.0, it.1));
    let instruction = format!("The samples do not hold this task, only its key: {identity:.200}");
    let mut task = unknown_task(named.name.clone(), instruction);
    task.metadata.extend(named.cluster.clone().map(|it| ("cluster".into(), it.into())));
    if named.digests.map_or(Ok(false), |it| store.is_held_out(it.0))? {
        task.hold_out();
    }
    Ok(task)
}
