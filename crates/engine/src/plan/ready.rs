//! A task with its images, and the lock that names them.

use std::collections::{BTreeSet, HashMap};

use trialrun_core::{
    Blobs, Context, Digest, Environment, Fault, Judge, LockedTask, Result, Settings, Task,
};
use trialrun_gateway::Gateway;
use trialrun_sandbox::Image;

use crate::stream::Emitter;
use crate::{Engine, images};

pub struct Ready {
    pub task: Task,
    pub image: Result<Image, Fault>,
    pub judge_image: Option<Result<Image, Fault>>,
    /// Those of the task's other environments, in their order: sidecars, and phases' judges.
    pub sidecar_images: Vec<Result<Image, Fault>>,
}

impl Ready {
    /// A task keeps the images of the lock in its place, if they are still here.
    pub(crate) fn all(
        engine: &Engine,
        tasks: Vec<Task>,
        locks: &[LockedTask],
        settings: &Settings,
        gateway: &Gateway,
        emitter: &Emitter,
    ) -> Result<Vec<Self>> {
        emitter.withhold(&tasks);
        let pins: Vec<_> =
            tasks.iter().enumerate().map(|(index, task)| pins(task, locks.get(index))).collect();
        let (provider, mut kept) = (engine.provider(settings)?, HashMap::new());
        for digest in pins.iter().flatten().flat_map(|it| it.1).collect::<BTreeSet<_>>() {
            // The machine's own folders may have changed under an image that lies on them.
            kept.extend(provider.image(digest)?.filter(|it| !it.on_host).map(|it| (digest, it)));
        }
        let mut wanted = Vec::new();
        for (task, pins) in tasks.iter().zip(&pins) {
            let missing = pins.iter().filter(|it| it.1.is_none_or(|pin| !kept.contains_key(&pin)));
            wanted.extend(missing.map(|it| (&*task.name, it.0)));
        }
        let built = images::build(engine, &wanted, settings, gateway, emitter)?;
        let image = |(environment, pin): (&Environment, Option<Digest>)| match pin
            .and_then(|it| kept.get(&it))
        {
            Some(kept) => Ok(kept.clone()),
            None => built[&environment.image.digest()].clone(),
        };
        let images: Vec<Vec<_>> =
            pins.into_iter().map(|it| it.into_iter().map(image).collect()).collect();
        Ok(tasks.into_iter().zip(images).map(|(task, images)| Self::of(task, images)).collect())
    }

    /// `images` are in the order of [`pins`].
    pub(crate) fn of(task: Task, mut images: Vec<Result<Image, Fault>>) -> Self {
        Self {
            image: images.remove(0),
            judge_image: task.judge.separate.is_some().then(|| images.remove(0)),
            sidecar_images: images,
            task,
        }
    }

    pub(crate) fn images(&self) -> impl Iterator<Item = &Result<Image, Fault>> {
        [&self.image].into_iter().chain(&self.judge_image).chain(&self.sidecar_images)
    }

    pub(crate) fn phase(&self, index: usize) -> Self {
        let count = |judge: &Judge| {
            judge.separate.as_ref().map_or(0, |it| it.environment.with_sidecars().count())
        };
        let (own, judges) = self.sidecar_images.split_at(self.task.environment.sidecars.len());
        let (task, before) =
            (self.task.phase(index), self.task.judges().take(index).map(count).sum());
        let mut judges = judges.iter().skip(before).take(count(&task.judge)).cloned();
        let judge_image = judges.next();
        let sidecar_images = own.iter().cloned().chain(judges).collect();
        Self { task, image: self.image.clone(), judge_image, sidecar_images }
    }

    pub(crate) fn lock(&self, blobs: &dyn Blobs) -> Result<LockedTask> {
        let digest = |image: &Result<Image, Fault>| image.as_ref().ok().map(Image::digest);
        Ok(LockedTask {
            image: digest(&self.image),
            judge_image: self.judge_image.as_ref().and_then(digest),
            sidecar_images: self.sidecar_images.iter().map(digest).collect(),
            ..lock_task(&self.task, blobs)?
        })
    }
}

/// The agent's environment, a separate judge's, then all others, each with its locked image.
pub fn pins<'a>(
    task: &'a Task,
    lock: Option<&LockedTask>,
) -> Vec<(&'a Environment, Option<Digest>)> {
    let judges = task.judge.separate.as_ref().map(|it| &it.environment);
    let same_judge = lock.filter(|it| it.judge == task.judge.digest());
    let mut pins = vec![(&task.environment, lock.and_then(|it| it.image))];
    pins.extend(judges.map(|it| (it, same_judge.and_then(|it| it.judge_image))));
    let is_other = |it: &&Environment| judges.is_none_or(|judges| !std::ptr::eq(*it, judges));
    for (place, environment) in task.environments().skip(1).filter(is_other).enumerate() {
        let lock = if place < task.environment.sidecars.len() { lock } else { same_judge };
        pins.push((environment, lock.and_then(|it| *it.sidecar_images.get(place)?)));
    }
    pins
}

/// Tasks that share one are not independent.
pub fn cluster_of(task: &Task) -> Option<&str> {
    ["cluster", "template"].iter().find_map(|key| task.metadata.get(*key)?.as_str())
}

/// Without its images.
pub fn lock_task(task: &Task, blobs: &dyn Blobs) -> Result<LockedTask> {
    Ok(LockedTask {
        name: task.name.clone(),
        held_out: task.is_held_out(),
        review_only: task.is_review_only(),
        cluster: cluster_of(task).map(String::from),
        record: blobs.put(&serde_json::to_vec(task).context("cannot store a task")?)?,
        digest: task.digest(),
        judge: task.judge.digest(),
        image: None,
        judge_image: None,
        sidecar_images: Vec::new(),
    })
}
