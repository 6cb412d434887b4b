//! Puts a few tasks through every check, side by side.

use std::collections::HashSet;

use trialrun_core::{Agent, Error, Event, Network, Recipe, Result, Settings, Status, Trial};
use trialrun_judge::{Court, Scene};
use trialrun_plumbing::{cores, map_in_parallel};
use trialrun_sandbox::{HOST_IMAGE, Spec};

use super::cheats::Cheats;
use super::leaks::Secrets;
use super::material::Material;
use super::trials::{self, Order, Tried};
use super::{Check, Finding, Level, Options, Probe, history, near_misses, reference, world};
use crate::plan::{Plan, by_phase};
use crate::venue::Venue;
use crate::{Observer, Pace, images};

/// The plan's first agents. Each task's cheats follow.
pub const AGENTS: [&str; 2] = ["oracle", "nop"];
const ORACLE: usize = 0;
const NOP: usize = 1;

#[derive(Default)]
pub struct Examined {
    pub findings: Vec<Finding>,
    pub trials: Vec<Probe>,
    /// A fault or the network had a part in it, so it may come out otherwise next time.
    pub is_unsettled: bool,
}

/// Gives a result for each of `tasks`, which index the plan's and have their images.
pub fn examine(
    plan: &mut Plan,
    tasks: &[usize],
    options: &Options,
    observer: Observer,
) -> Result<Vec<Examined>> {
    let (cheats, store) = (Cheats::load()?, &*plan.engine.store);
    let mut round = |plan: &Plan, what: &str, orders: &[Order], pace| {
        if !orders.is_empty() {
            observer(&[Event::Preparing(format!("trying {what}"))]);
        }
        trials::run(plan, orders, pace, observer)
    };
    let attempt = |task, agent| Order { task, agent };

    let solvable = tasks.iter().filter(|it| plan.tasks[**it].task.has_reference());
    let orders = solvable.flat_map(|task| (0..options.tries).map(|_| attempt(*task, ORACLE)));
    let references =
        round(plan, "the reference solutions", &orders.collect::<Vec<_>>(), options.pace)?;
    let solved = |task| references.iter().find(|it| it.task == task && it.is_perfect());

    let inspected = map_in_parallel(tasks, cores(), |&task| {
        let tried = solved(task).or(references.iter().find(|it| it.task == task));
        (task, inspect(plan, task, tried.map(|it| &it.trial), &cheats))
    });
    let mut orders = Vec::new();
    let mut all: Vec<_> = plan.tasks.iter().map(|_| Examined::default()).collect();
    for (task, found) in inspected {
        let (findings, agents) = found.unwrap_or_else(|error| {
            all[task].is_unsettled = true;
            (vec![Check::Image.failed(&error, "`trialrun doctor` tests the sandbox")], Vec::new())
        });
        all[task].is_unsettled |= findings.iter().any(|it| it.level == Level::Skipped);
        all[task].findings = findings;
        // A judge that cannot grade the solution would only fail in the same way for each cheat.
        let mut own = references.iter().filter(|it| it.task == task).peekable();
        if own.peek().is_none() || own.any(|it| it.verdict.status != Status::Fault) {
            let places = plan.run.agents.len()..plan.run.agents.len() + agents.len();
            orders.extend([NOP].into_iter().chain(places).map(|agent| attempt(task, agent)));
            plan.run.agents.extend(agents);
        }
    }
    let cheated = round(plan, "nop, junk and cheats", &orders, options.pace)?;

    let online = tasks.iter().filter(|it| reference::has_network(&plan.tasks[**it].task));
    // A score that falls by itself would be taken for the network's doing.
    let is_steady =
        |task: &&usize| references.iter().all(|it| it.task != **task || it.is_perfect());
    let orders: Vec<_> = online
        .filter(is_steady)
        .filter(|it| solved(**it).is_some())
        .map(|task| attempt(*task, ORACLE))
        .collect();
    for order in &orders {
        let judge = &mut plan.tasks[order.task].task.judge;
        let hurdles = judge.course.iter_mut().flat_map(|it| &mut it.hurdles);
        hurdles.for_each(|it| it.judge.network = Some(Network::None));
        judge.network = Some(Network::None);
    }
    let once = Pace { max_retries: 0, ..options.pace };
    for offline in round(plan, "the graders without a network", &orders, once)? {
        let (finding, examined) = (reference::network(&offline, store), &mut all[offline.task]);
        examined.is_unsettled |= finding.is_some();
        examined.findings.extend(finding);
    }

    let has_services = |task: usize| {
        let venue = Venue::new(plan, &plan.tasks[task], &plan.run.agents[NOP]);
        venue.has_entrypoint() || !venue.ready.task.environment.sidecars.is_empty()
    };
    let conclude = |task: &usize| {
        let mut examined = std::mem::take(&mut all[*task]);
        let name = |tried: &Tried| &*plan.run.agents[tried.agent].name;
        let own: Vec<_> = references.iter().filter(|it| it.task == *task).collect();
        let others: Vec<_> =
            cheated.iter().filter(|it| it.task == *task).map(|it| (name(it), it)).collect();
        examined.findings.extend(reference::findings(
            &plan.tasks[*task].task,
            &own,
            has_services(*task),
            store,
        ));
        examined.findings.extend(match plan.tasks[*task].task.world {
            Some(_) => others.iter().filter_map(|it| world::idle(it.1)).collect(),
            None => cheats.findings(&others),
        });
        for tried in own.into_iter().chain(others.into_iter().map(|it| it.1)) {
            let (status, score) = (tried.verdict.status, tried.verdict.score);
            examined.is_unsettled |= score.is_none() || !tried.trial.hosts.is_empty();
            examined.trials.push(Probe { agent: name(tried).into(), status, score });
        }
        examined
    };
    Ok(tasks.iter().map(conclude).collect())
}

/// Looks at the untouched environment, and aims the cheats. `solved` is the reference solution's.
fn inspect(
    plan: &Plan,
    task: usize,
    solved: Option<&Trial>,
    cheats: &Cheats,
) -> Result<(Vec<Finding>, Vec<Agent>)> {
    let ready = &plan.tasks[task];
    let venue = Venue::new(plan, ready, &plan.run.agents[NOP]);
    let mut scene = venue.untouched().map_err(|fault| fault.error)?;
    let (phases, tasks) = (&ready.task.phases.list, by_phase(std::slice::from_ref(&ready.task)));
    let read = |(index, task)| {
        let turn = solved.and_then(|it| it.turns.iter().rfind(|it| it.phase == index));
        let diff = turn.map(|it| &it.diff).or(solved.and_then(|it| it.diff.as_ref()));
        let so_far = phases.get(..=index).unwrap_or_default();
        Material::read(task, so_far, &scene.workdir, diff.map(|it| it.blob), &*plan.blobs)
    };
    let materials =
        tasks.iter().map(|it| &**it).enumerate().map(read).collect::<Result<Vec<_>>>()?;
    let on_host = ready.image.as_ref().is_ok_and(|it| it.on_host);
    let (mut findings, mut seen, go_on) =
        (Vec::new(), HashSet::new(), || !plan.engine.is_cancelled());
    for (index, material) in materials.iter().enumerate() {
        let secrets = Secrets::of(material);
        let found = [
            secrets.in_instruction(),
            secrets.in_handed_files(),
            secrets.in_image(&mut scene, on_host, &go_on)?,
            history::findings(material, &mut scene, on_host, &|| host_scene(plan, task), &go_on)?,
        ];
        let phase =
            phases.get(index).map(|it| format!("phase `{}`: ", it.name)).unwrap_or_default();
        let new = found.into_iter().flatten().filter(|it| seen.insert(it.message.clone()));
        findings.extend(new.map(|it| Finding { message: phase.clone() + &it.message, ..it }));
    }
    findings.extend(near_misses::findings(&ready.task, &venue, &scene));
    if ready.task.world.is_some() {
        findings.extend(world::blind(plan, task));
        return Ok((findings, Vec::new()));
    }
    Ok((findings, cheats.agents(&materials)?))
}

fn host_scene(plan: &Plan, task: usize) -> Result<Scene> {
    let mut environment = plan.tasks[task].task.environment.clone();
    environment.image = Recipe::named(HOST_IMAGE);
    let built = plan.engine.stream(None, &mut |_| {}, |emitter| {
        let wanted = [(HOST_IMAGE, &environment)];
        images::build(plan.engine, &wanted, &Settings::default(), &plan.gateway, emitter)
    })?;
    let image = built.into_values().next().ok_or_else(|| Error::new("there is no host image"))?;
    let spec = Spec::on(image.map_err(|fault| fault.error)?);
    let (sandbox, env) = (plan.provider.start(&spec, &*plan.blobs)?, spec.image.env);
    Ok(Scene { sandbox, env, workdir: spec.workdir, user: None, around: Default::default() })
}
