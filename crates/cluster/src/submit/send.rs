//! Puts a plan in the bucket.

use std::collections::{BTreeSet, HashMap};

use temporalio_client::NamespacedClient;
use trialrun_core::{Digest, Error, Result, Run, Slot, Timestamp};
use trialrun_engine::remote::{Image, PlanToSend, Submission};

use super::Submitter;
use super::collect::judged;
use crate::bucket::Bucket;
use crate::bundle::{Bundle, key, send_blob};
use crate::layout::{JOBS_IN_A_LIST, Job, Order, Race, build};
use crate::tallies::each;

pub fn send(submitter: &Submitter, plan: &PlanToSend) -> Result<Submission> {
    let (link, run, engine) = (&submitter.link, plan.run(), plan.engine());
    let (bucket, store, none) = (&link.bucket, &*engine.store, &BTreeSet::new());
    let go_on = || match engine.is_cancelled() {
        true => Err(Error::new("interrupted before the first trial")),
        false => Ok(()),
    };

    let wanted = BTreeSet::from_iter(plan.slots.iter().map(|it| it.task));
    let mut sent_tasks = each(Vec::from_iter(wanted), |task| Ok((task, plan.sent_task(task)?)))?;
    let mut installs = plan.installs();
    let images = sent_tasks.iter_mut().flat_map(|it| it.1.0.images.iter_mut().flatten());
    send_images(images.chain(installs.iter_mut().flatten()).collect(), plan, bucket, &go_on)?;
    let mut sent = vec![None; run.tasks.len()];
    for (task, sent_task) in each(sent_tasks, |(task, (sent_task, blobs))| {
        go_on()?;
        Ok((task, Bundle::pack(&sent_task, &blobs, store, bucket)?.send(bucket)?))
    })? {
        sent[task] = Some(sent_task);
    }

    let job = |slot: &Slot| {
        go_on()?;
        let past = plan.past(*slot)?.map(|(past, blobs)| {
            Ok((Bundle::pack(&past, &blobs, store, bucket)?.send(bucket)?, judged(&past)))
        });
        let Slot { number, task, agent, attempt } = *slot;
        Ok(Job { number, task, agent, attempt, past: past.transpose()? })
    };
    let lists = each(plan.slots.chunks(JOBS_IN_A_LIST).collect(), |slots| {
        let jobs = slots.iter().map(job).collect::<Result<Vec<_>>>()?;
        Bundle::pack(&jobs, none, store, bucket)?.send(bucket)
    })?;

    let mut whole = run.clone();
    whole.settings.agent_origins.clear();
    let bare = Run { tasks: Vec::new(), waves: Vec::new(), ..whole.clone() };
    let race = plan.is_race.then(|| {
        Bundle::pack(&Race { run: whole, settled: plan.settled() }, none, store, bucket)?
            .send(bucket)
    });
    let order = Order {
        build: build(),
        sent: Timestamp::now(),
        run: bare,
        sent_tasks: sent,
        installs,
        lists,
        jobs: plan.slots.len() as u32,
        first: plan.first as u32,
        at_once: plan.pace.concurrency.map(|it| it.try_into().unwrap_or(u32::MAX)),
        max_retries: plan.pace.max_retries,
        patience_sec: submitter.patience_sec,
        spent_usd: plan.spent_usd(),
        race: race.transpose()?,
    };
    Ok(Submission {
        address: link.address.clone(),
        namespace: link.client.namespace(),
        bucket: bucket.url.clone(),
        order: Bundle::pack(&order, &plan.agents_blobs()?, store, bucket)?.send(bucket)?,
        is_started: false,
        pages: 0,
        jobs: 0,
        unsettled: BTreeSet::new(),
        earlier: Submission::of(store, run)?.map(Submission::into_unsettled).unwrap_or_default(),
        is_collected: false,
    })
}

/// Sends each layer that the bucket lacks, and names every layer by its archive's digest.
fn send_images(
    images: Vec<&mut Image>,
    plan: &PlanToSend,
    bucket: &Bucket,
    go_on: &(dyn Fn() -> Result<()> + Sync),
) -> Result<()> {
    let store = &*plan.engine().store;
    let layers = BTreeSet::from_iter(images.iter().flat_map(|it| it.layers.iter().copied()));
    let archives = each(Vec::from_iter(layers), |layer| {
        go_on()?;
        let memo = Digest::of_value(&("archive of layer", layer));
        if let Some(archive) = store.memo(memo)?
            && bucket.has(&key(archive))?
        {
            return Ok((layer, archive));
        }
        plan.announce(format!("sending layer {}", layer.short()));
        let archive = send_blob(bucket, store.folder(), |out| plan.pack_layer(layer, out))?;
        store.keep_memo(memo, &archive).map(|()| (layer, archive))
    })?;
    let archives = HashMap::<_, _>::from_iter(archives);
    for image in images {
        // An overlay takes no folder twice, and the upper of two equal layers hides the lower.
        for layer in std::mem::take(&mut image.layers) {
            image.layers.retain(|it| *it != archives[&layer]);
            image.layers.push(archives[&layer]);
        }
    }
    Ok(())
}
