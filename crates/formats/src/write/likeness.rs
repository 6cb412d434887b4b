//! Whether two tasks have the same settings. Files and images are copied, so they are left aside.

use serde_json::{Value, json};
use trialrun_core::{Environment, Judge, Method, Recipe, Task};

/// The dotted path to it, without the names of variables.
pub fn first_difference(one: &Task, other: &Task) -> Option<String> {
    difference(&settings(one), &settings(other)).map(|path| path.trim_matches('.').into())
}

fn difference(one: &Value, other: &Value) -> Option<String> {
    match (one, other) {
        _ if one == other => None,
        (Value::Object(one), Value::Object(other)) => {
            let found = one.iter().find_map(|(key, value)| {
                let below = difference(value, other.get(key)?)?;
                Some(if key == "env" { ".env".into() } else { format!(".{key}{below}") })
            });
            Some(found.unwrap_or_default())
        }
        (Value::Array(one), Value::Array(other)) => {
            Some(one.iter().zip(other).find_map(|it| difference(it.0, it.1)).unwrap_or_default())
        }
        _ => Some(String::new()),
    }
}

fn settings(task: &Task) -> Value {
    let (is_held_out, mut task) = (task.is_held_out(), task.clone());
    task.agent_network = Some(task.agent_network().clone());
    task.instruction = task.instruction.trim().into();
    (task.name, task.source, task.metadata) = Default::default();
    for phase in &mut task.phases.list {
        (phase.name, phase.files) = Default::default();
        phase.instruction = phase.instruction.trim().into();
        phase.network.take_if(|it| Some(&*it) == task.agent_network.as_ref());
    }
    let solutions = Vec::from_iter(task.solutions().map(|it| json!([it.entry, it.env])));
    (task.solution, task.later_solutions) = Default::default();
    bare_judge(&mut task.judge, &task.environment);
    bare_environment(&mut task.environment);
    let mut all = json!(task);
    (all["solution"], all["visibility"]) = (solutions.into(), is_held_out.into());
    all
}

fn bare_judge(judge: &mut Judge, agents: &Environment) {
    if let Some(mut course) = judge.course.take() {
        course.hurdles.iter_mut().for_each(|it| bare_judge(&mut it.judge, agents));
        let scoring = std::mem::take(&mut judge.scoring);
        *judge = Judge { scoring, course: Some(course), ..Judge::new(Method::Script) };
    }
    judge.files = None;
    let place = judge.separate.as_ref().map_or(agents, |it| &it.environment);
    judge.network.take_if(|it| *it == place.network);
    if let Some(separate) = &mut judge.separate {
        separate.include.retain(|it| it != "/logs/artifacts");
        for globs in [&mut separate.include, &mut separate.exclude] {
            globs.sort();
            globs.dedup();
        }
        separate.max_bytes = separate.max_bytes.div_ceil(1 << 20);
        bare_environment(&mut separate.environment);
    }
}

fn bare_environment(environment: &mut Environment) {
    environment.image = Recipe::named("");
    environment.sidecars.sort_by(|one, other| one.name.cmp(&other.name));
    environment.sidecars.iter_mut().for_each(|it| it.environment.image = Recipe::named(""));
    if environment.sidecars.is_empty() {
        environment.service.networks.clear();
    }
}
