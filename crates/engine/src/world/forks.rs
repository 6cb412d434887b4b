//! New world tasks: draws of a world, and branches of an episode.

use std::path::Path;

use serde_json::json;
use trialrun_core::world::{Fork, Scenario, Simulation};
use trialrun_core::{Blobs, Error, Result, Settings, Task, TrialId};
use trialrun_store::Store;
use trialrun_worlds::Twist;

use super::scenario_of;
use crate::{BUILTIN, Engine, Observer, load_tasks};

/// Enough for the longest profile.
const BUILTIN_ACTIONS: u32 = 2000;

/// `source` is a built-in world's name, or one task that has a world.
pub fn world_task(source: &str, store: &Store) -> Result<Task, Vec<Error>> {
    let name = source.strip_prefix(BUILTIN).unwrap_or(source);
    let builtin = match trialrun_worlds::builtin(name) {
        Ok(builtin) => builtin,
        Err(error) if !source.contains(['/', '@', ':']) && !Path::new(source).exists() => {
            return Err(vec![error]);
        }
        Err(_) => {
            let tasks = load_tasks(&[source.into()], store)?.tasks;
            let many = |all: Vec<_>| {
                Error::new(format!("`{source}` holds {} tasks", all.len())).hint("name one of them")
            };
            let [task] = <[Task; 1]>::try_from(tasks).map_err(|it| vec![many(it)])?;
            return scenario_of(&task)
                .and(refuse_held_out(&task))
                .map(|()| task)
                .map_err(|it| vec![it]);
        }
    };
    let settings = format!(
        "[metadata]\nworld = '{name}'\n[agent]\ntimeout_sec = 1800\n[trialrun.world]\nname = '{name}'\n\
         max_actions = {BUILTIN_ACTIONS}\n\
         [environment]\ndocker_image = 'host'\nworkdir = '/app'\nnetwork_mode = 'no-network'\n"
    );
    let files = [("task.toml", settings.as_bytes()), ("instruction.md", builtin.brief.as_bytes())];
    trialrun_formats::load_embedded_task(&format!("{BUILTIN}{name}"), &files, store)
}

fn refuse_held_out(task: &Task) -> Result<()> {
    (!task.is_held_out()).then_some(()).ok_or_else(|| {
        Error::new(format!("task `{}` is held out", task.name))
            .hint("to play, copy or fork its world would give that away")
    })
}

/// What is to differ from a task's own scenario.
#[derive(Default)]
pub struct Draw {
    pub profile: Option<String>,
    pub seed: Option<u64>,
    pub until: Option<f64>,
    pub max_actions: Option<u32>,
}

pub fn draw(task: &Task, draw: Draw) -> Result<Task> {
    let (old, mut task) = (scenario_of(task)?, task.clone());
    if !old.opening.is_empty() && (draw.seed.is_some() || draw.profile.is_some()) {
        return Err(Error::new("a branch has one seed and one profile, which its opening needs")
            .hint("give the task that it came from"));
    }
    if let (Simulation::Builtin { name, .. }, Some(wanted)) = (&old.simulation, &draw.profile) {
        let known = Vec::from_iter(trialrun_worlds::builtin(name)?.profiles.iter().map(|it| it.0));
        if !known.contains(&&**wanted) {
            return Err(Error::new(format!("`{name}` has no profile `{wanted}`"))
                .hint(format!("it has: {}", known.join(", "))));
        }
    }
    let scenario = Scenario {
        profile: draw.profile.or(old.profile.clone()),
        seed: draw.seed.unwrap_or(old.seed),
        until: draw.until.or(old.until),
        max_actions: draw.max_actions.unwrap_or(old.max_actions),
        ..old.clone()
    };
    task.metadata.extend(scenario.profile.iter().map(|it| ("profile".into(), json!(it))));
    Ok(Task { world: Some(scenario.into()), ..task })
}

impl Engine {
    /// For each step, a task that begins where the trial then was, and then with `twists`.
    pub fn branch(
        &self,
        id: &TrialId,
        steps: &[usize],
        twists: &[Twist],
        settings: Settings,
        observer: Observer,
    ) -> Result<Vec<Task>> {
        let run = self.store.run(Some(&id.run))?;
        let locked = &run.tasks[run.slot(id.number)?.task];
        let mut task = locked.load(&*self.store)?;
        crate::holdout::mark(&mut task, &self.store)?;
        refuse_held_out(&task)?;
        scenario_of(&task)?;
        let log = self.store.history(&id.run, id.number)?.tries.pop().and_then(|it| it.episode);
        let log = log.ok_or_else(|| {
            Error::new(format!("trial {id} has no action log")).hint("`trialrun resume` runs it")
        })?;
        let log = self.store.get(log)?;
        // After a regrade, the judge's files are the ones that were last shown to replay it.
        if let Some(Simulation::Program { files, .. }) =
            task.world.as_mut().map(|it| &mut it.simulation)
        {
            *files = task.judge.files;
        }
        let fork = |step: usize, scenario: Scenario| {
            let mut ancestry = trialrun_analysis::ancestry(&task);
            let (trial, digest) = (id.to_string(), locked.digest.short());
            let twists = twists.iter().map(ToString::to_string).collect();
            ancestry.push(Fork { trial, task: task.name.clone(), digest, step, twists });
            let mut metadata = task.metadata.clone();
            // Branches of one scenario are no independent samples.
            let cluster = locked.cluster.as_ref().unwrap_or(&task.name);
            metadata
                .extend([(Fork::KEY.into(), json!(ancestry)), ("cluster".into(), json!(cluster))]);
            Task { metadata, world: Some(scenario.into()), ..task.clone() }
        };
        let settings = crate::regrade::amended(run.clone(), settings).settings;
        self.with_world(
            &task,
            Settings { judge_model: None, ..settings },
            observer,
            |scenario, open| {
                let one =
                    |step: &usize| trialrun_worlds::branch(scenario, open, &log, *step, twists);
                steps.iter().map(|step| Ok(fork(*step, one(step)?))).collect()
            },
        )
    }
}
