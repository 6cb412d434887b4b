//! A locked plan, taken apart into what can travel.

use std::collections::BTreeSet;
use std::io::Write;

use serde::{Deserialize, Serialize};
use trialrun_core::{Digest, Error, Event, Fault, History, LockedTask, Result, Run, Slot, Task};
use trialrun_sandbox::{Image, Native};
use trialrun_store::Store;

use super::{Cluster, VerdictSummary};
use crate::keep::references;
use crate::plan::Plan;
use crate::stream::Emitter;
use crate::trial::Job;
use crate::{Engine, Pace};

/// The only provider whose images are ours to move.
pub(super) const PROVIDER: &str = "native";

/// The trials that a cluster is to run.
pub struct PlanToSend<'a> {
    plan: &'a Plan<'a>,
    emitter: &'a Emitter<'a>,
    native: Native,
    histories: &'a [History],
    /// In the order in which they are to start.
    pub slots: Vec<Slot>,
    /// So many are to end before any later one starts.
    pub first: usize,
    pub is_race: bool,
    pub pace: Pace,
}

/// One task, as a worker needs it.
#[derive(Clone, Serialize, Deserialize)]
pub struct SentTask {
    pub locked: LockedTask,
    /// The agent's, a separate judge's, then all others.
    pub images: Vec<Result<Image, Fault>>,
}

impl Plan<'_> {
    pub(crate) fn send(
        &self,
        cluster: &dyn Cluster,
        mut jobs: Vec<Job>,
        histories: &[History],
        pace: Pace,
        emitter: &Emitter,
    ) -> Result<()> {
        for ready in &self.tasks {
            if ready.images().flatten().any(|it| it.on_host) {
                let name = &ready.task.name;
                return Err(Error::new(format!(
                    "task `{name}` runs on the `host` image, which is this machine's own"
                ))
                .hint("give workers a real one, such as --image-alias host=debian:bookworm-slim"));
            }
        }
        let (mut referee, first) = self.line_up(&mut jobs);
        let began = Event::Began { run: self.run.clone().into(), trials: jobs.len() };
        let is_decided =
            referee.as_mut().is_some_and(|it| it.is_decided_with(|it| self.stored_mark(it)));
        if is_decided || jobs.is_empty() || self.gateway.budget_spent() {
            // No trial would start, so no worker need be waited for.
            self.carry_out(jobs, pace, emitter);
            return Ok(());
        }
        let to_send = PlanToSend {
            plan: self,
            emitter,
            native: Native::new(&self.engine.machine.sandbox_options)?,
            histories,
            slots: jobs.iter().map(|it| it.slot).collect(),
            first,
            is_race: referee.is_some(),
            pace,
        };
        let (submission, store) = (cluster.send(&to_send)?, &self.engine.store);
        // Results are filed by their numbers, so the plan that gives those must be stored first.
        store.record(&self.run.id, std::slice::from_ref(&began))?;
        submission.keep(store, &self.run)?;
        emitter.emit(began);
        Ok(())
    }
}

impl PlanToSend<'_> {
    pub fn run(&self) -> &Run {
        &self.plan.run
    }

    pub fn engine(&self) -> &Engine {
        self.plan.engine
    }

    pub fn spent_usd(&self) -> f64 {
        self.plan.gateway.spent_usd()
    }

    pub fn announce(&self, step: String) {
        self.emitter.emit(Event::Preparing(step));
    }

    /// With the blobs that it names.
    pub fn sent_task(&self, task: usize) -> Result<(SentTask, BTreeSet<Digest>)> {
        let (ready, locked) = (&self.plan.tasks[task], self.run().tasks[task].clone());
        let mut blobs = references::of_task(&ready.task, self.store())?;
        blobs.insert(locked.record);
        Ok((SentTask { locked, images: ready.images().cloned().collect() }, blobs))
    }

    pub fn agents_blobs(&self) -> Result<BTreeSet<Digest>> {
        references::named_by(&self.run().agents, self.store())
    }

    /// Each agent's program. A sandbox is shown only the top layer, so the rest stays here.
    pub fn installs(&self) -> Vec<Option<Image>> {
        let top = |image: &Image| Image::bare(Vec::from_iter(image.layers.last().copied()));
        self.run().agents.iter().map(|it| self.plan.installed.image(it).map(top)).collect()
    }

    /// What the trial goes on from, if anything, with the blobs that this names.
    pub fn past(&self, slot: Slot) -> Result<Option<(History, BTreeSet<Digest>)>> {
        let History { tries, verdicts, .. } = self.histories[slot.number as usize - 1].clone();
        let past = History { tries, verdicts, ..History::default() };
        if past == History::default() {
            return Ok(None);
        }
        references::of_history(&past, self.store()).map(|blobs| Some((past, blobs)))
    }

    /// By number, the trials that have a verdict and are not to be run.
    pub fn settled(&self) -> Vec<(u32, VerdictSummary)> {
        let sent: BTreeSet<_> = self.slots.iter().map(|it| it.number).collect();
        let others = (1..).zip(self.histories).filter(|it| !sent.contains(&it.0));
        others
            .filter_map(|(number, it)| Some((number, VerdictSummary::of(it.verdicts.last()?))))
            .collect()
    }

    pub fn pack_layer(&self, layer: Digest, out: &mut dyn Write) -> Result<()> {
        self.native.pack_layer(layer, out)
    }

    fn store(&self) -> &Store {
        &self.plan.engine.store
    }
}

/// Refuses what cannot be run elsewhere, before anything is built.
pub(crate) fn check_portable(engine: &Engine, run: &Run, tasks: &[Task]) -> Result<()> {
    if let Some(mount) = run.settings.mounts.first() {
        return Err(Error::new(format!("workers cannot mount this machine's {}", mount.source))
            .hint("put those files in the task's image, or give --local"));
    }
    for task in tasks {
        if task.is_held_out() || engine.store.is_held_out(task.digest())? {
            let name = &task.name;
            return Err(Error::new(format!(
                "task `{name}` is held out, so it stays in this store"
            ))
            .hint("whoever reads the bucket would see it unlogged; give --local"));
        }
    }
    match engine.chosen(&run.settings)?.name {
        PROVIDER => Ok(()),
        other => Err(Error::new(format!("the images of the sandbox `{other}` cannot travel"))
            .hint("submit from a Linux machine on which --sandbox native works")),
    }
}
