//! Starts an order's workflow, and follows it to its end.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use temporalio_client::errors::{WorkflowInteractionError, WorkflowStartError};
use temporalio_client::{
    Client, NamespacedClient, UntypedWorkflow, WorkflowExecutionStatus, WorkflowHandle,
    WorkflowIdReusePolicy, WorkflowStartOptions,
};
use trialrun_core::{Error, Event, Result, Run};
use trialrun_engine::remote::{Streak, Submission, budget_spent, keep_spent};
use trialrun_engine::{Engine, Observer};

use super::Submitter;
use super::collect::Collector;
use crate::flow::{self, Dealer};
use crate::layout::{OrderStatus, Outcome, Page, Stop, StoredOrder, build};
use crate::link::Link;
use crate::tallies::{Tallies, pulse};

const POLL: Duration = Duration::from_millis(100);
const CHECK_EVERY: Duration = Duration::from_secs(3);
/// How long a cancelled run may be silent before its workflow is ended by force.
const GRACE: Duration = Duration::from_secs(20);

struct Follower<'a> {
    link: &'a Link,
    engine: &'a Engine,
    collector: Collector<'a>,
    submission: Submission,
    observer: Observer<'a>,
    workflow: WorkflowHandle<Client, UntypedWorkflow>,
    tallies: Tallies,
    /// By number, the trials whose start has been told.
    started: HashSet<u32>,
    /// By job. A killed worker's tally goes on naming some.
    ended: HashSet<u32>,
    warned: HashSet<String>,
    has_halted: bool,
}

pub fn follow(
    submitter: &Submitter,
    engine: &Engine,
    run: &Run,
    submission: Submission,
    observer: Observer,
) -> Result<()> {
    let (link, store) = (&submitter.link, &*engine.store);
    let bucket = link.bucket.with(|_| false);
    let id = format!("trialrun/{}/{}", run.id, submission.order.short());
    let workflow: WorkflowHandle<_, UntypedWorkflow> = link.client.get_workflow_handle(&id);
    let stored = match StoredOrder::fetch(submission.order, &bucket) {
        // The bucket may have been emptied since, or be another.
        Err(_) if submission.is_collected => return Ok(()),
        Err(error) if bucket.saw_damage() => {
            let name = &run.id;
            return Err(error.hint(format!(
                "check the bucket; if its results are gone, give `trialrun cancel {name} --abandon`"
            )));
        }
        Err(error) if engine.is_cancelled() => {
            link.ask(workflow.cancel(Default::default()))?;
            let name = &run.id;
            return Err(error.hint(format!(
                "the run is stopping; give `trialrun cancel {name}` again to collect its results"
            )));
        }
        stored => stored?,
    };
    let mut follower = Follower {
        link,
        engine,
        collector: Collector { store, run, stored: &stored, bucket: &bucket },
        submission,
        observer,
        workflow,
        tallies: Tallies::default(),
        started: HashSet::new(),
        ended: HashSet::new(),
        warned: HashSet::new(),
        has_halted: false,
    };
    if follower.submission.is_collected {
        return follower.count_spending().map(drop);
    }
    if link.client.namespace() != follower.submission.namespace {
        let (name, namespace) = (&run.id, &follower.submission.namespace);
        return Err(Error::new(format!("run `{name}` is in Temporal's namespace `{namespace}`"))
            .hint("set TEMPORAL_NAMESPACE to that"));
    }
    if !submitter.has_sent.load(Ordering::Relaxed) {
        let trials = stored.order.jobs.saturating_sub(follower.submission.jobs) as usize;
        (follower.observer)(&[Event::Began { run: run.clone().into(), trials }]);
    }
    follower.refuse_another_server()?;
    follower.start(&id)?;
    follower.follow(submitter.detaches).map_err(|error| {
        error.hint(format!("the run goes on; `trialrun resume {}` collects it", run.id))
    })
}

impl Follower<'_> {
    /// One that has never heard of the run would pass for one that has lost it.
    fn refuse_another_server(&self) -> Result<()> {
        let Submission { address, is_started, .. } = &self.submission;
        if *address == self.link.address
            || !is_started
            || self.tell_workflow(self.workflow.describe(Default::default()))?.is_some()
        {
            return Ok(());
        }
        let name = &self.collector.run.id;
        Err(Error::new(format!(
            "run `{name}` was sent to {address}, and this server does not know it"
        ))
        .hint(format!(
            "leave --cluster out; if that one is gone, `trialrun cancel {name} --abandon`"
        )))
    }

    fn start(&mut self, id: &str) -> Result<()> {
        if self.submission.is_started {
            return Ok(());
        }
        let (link, stored) = (self.link, self.collector.stored);
        // A killed submitter may have started it, so long ago that Temporal has forgotten.
        if link.bucket.has(&stored.key("status"))? {
            return Ok(());
        }
        let options = WorkflowStartOptions::new(link.queue.clone(), id)
            .id_reuse_policy(WorkflowIdReusePolicy::RejectDuplicate)
            .build();
        let dealer = Dealer::of(stored.digest, &stored.order);
        link.ask(async {
            match link.client.start_workflow(flow::Run::run, dealer, options).await {
                Ok(_) | Err(WorkflowStartError::AlreadyStarted { .. }) => Ok(()),
                Err(error) => Err(error),
            }
        })?;
        self.submission.is_started = true;
        self.keep()
    }

    fn follow(&mut self, detaches: bool) -> Result<()> {
        let (mut checked, mut looked) = (None::<Instant>, Instant::now());
        let (mut cancelled, mut has_waited) = (None::<Instant>, false);
        loop {
            let mut round = || {
                if self.engine.is_cancelled() && cancelled.is_none() {
                    self.tell_workflow(self.workflow.cancel(Default::default()))?;
                    (cancelled, checked) = (Some(Instant::now()), None);
                }
                while self.take_page(has_waited)? {
                    cancelled.iter_mut().for_each(|it| *it = Instant::now());
                    if self.submission.is_collected
                        || self.engine.is_cancelled() != cancelled.is_some()
                    {
                        return Ok(false);
                    }
                }
                if checked.is_none_or(|it| it.elapsed() > CHECK_EVERY) {
                    checked = Some(Instant::now());
                    self.check(cancelled)?;
                }
                if looked.elapsed() > pulse(self.tallies.all().len()) {
                    looked = Instant::now();
                    self.show_running()?;
                }
                has_waited = true;
                Ok::<_, Error>(detaches && cancelled.is_none())
            };
            match round() {
                Ok(_) if self.submission.is_collected => return self.conclude(),
                Ok(true) => return Ok(()),
                Ok(false) => std::thread::sleep(POLL),
                Err(error) if detaches || self.engine.is_cancelled() => return Err(error),
                Err(error) => {
                    self.warn(error.hint("trying again; the run goes on without this command"));
                    std::thread::sleep(10 * POLL);
                }
            }
        }
    }

    /// Says whether there was one.
    fn take_page(&mut self, is_live: bool) -> Result<bool> {
        let Collector { stored, bucket, .. } = self.collector;
        let page = bucket.get_json::<Page>(&stored.page(self.submission.pages))?;
        let Some(Page { outcomes, stop, is_last }) = page else { return Ok(false) };
        let count = outcomes.len() as u32;
        self.commit(outcomes)?;
        self.tell_stop(stop, is_live)?;
        self.submission.jobs += count;
        (self.submission.pages, self.submission.is_collected) =
            (self.submission.pages + 1, is_last);
        self.keep().map(|()| true)
    }

    fn commit(&mut self, outcomes: Vec<Outcome>) -> Result<()> {
        self.ended.extend(outcomes.iter().map(|it| it.job));
        let mut shown = Vec::new();
        for event in self.collector.commit(outcomes.clone())? {
            if let Event::Judged { slot, last: true, .. } = event {
                shown.extend((!self.started.remove(&slot.number)).then_some(Event::Started(slot)));
            }
            shown.push(event);
        }
        (self.observer)(&shown);
        for outcome in outcomes {
            let is_unsettled = self.collector.is_unsettled(&outcome)?;
            self.submission.unsettled.extend(is_unsettled.then_some(outcome.job));
        }
        Ok(())
    }

    fn tell_stop(&mut self, stop: Option<Stop>, is_live: bool) -> Result<()> {
        let Collector { store, run, .. } = self.collector;
        let why = match stop.filter(|_| !self.has_halted) {
            Some(Stop::Budget) => budget_spent(),
            Some(Stop::Streak(job)) => {
                let mut history = store.history(&run.id, self.collector.slot(job)?.number)?;
                let fault = history.verdicts.pop().and_then(|it| it.fault);
                Streak::explain(fault.map_or(Error::new("see their trials"), |it| it.error))
            }
            Some(Stop::Cancelled) if is_live && !self.engine.is_cancelled() => {
                self.engine.cancel();
                Error::new("the run was cancelled in Temporal")
            }
            _ => return Ok(()),
        };
        self.has_halted = true;
        (self.observer)(&[Event::Halted(why)]);
        Ok(())
    }

    /// Whether anything is still to come, and whether anyone is there to bring it.
    fn check(&mut self, cancelled: Option<Instant>) -> Result<()> {
        let link = self.link;
        let described = self.tell_workflow(self.workflow.describe(Default::default()))?;
        let status = described.as_ref().map(|it| it.status());
        let steering = described.iter().flat_map(|it| &it.raw().pending_activities);
        for why in steering.filter(|it| it.attempt > 3).filter_map(|it| it.last_failure.as_ref()) {
            let why = Error::new(format!("the workers cannot move the run on: {}", why.message));
            self.warn(why.hint("check their AWS_* variables; the run waits"));
        }
        let (is_open, has_workers) = match status {
            Some(WorkflowExecutionStatus::Running | WorkflowExecutionStatus::Paused)
            | Some(WorkflowExecutionStatus::ContinuedAsNew) => (true, link.has_workers()?),
            _ => (false, true),
        };
        if is_open && cancelled.is_some_and(|it| !has_workers || it.elapsed() > GRACE) {
            self.tell_workflow(self.workflow.terminate(Default::default()))?;
        } else if is_open {
            if !has_workers {
                let (build, bucket) = (build(), &link.bucket.url);
                let message = format!("no worker of trialrun {build} serves {bucket} yet");
                self.warn(Error::new(message).hint(
                    "the run waits for a `trialrun worker` of the same version, processor and bucket",
                ));
            }
            return Ok(());
        }
        while !self.submission.is_collected && self.take_page(true)? {}
        if self.submission.is_collected {
            return Ok(());
        }
        let Collector { stored, bucket, .. } = self.collector;
        let stop = Some(Stop::Cancelled);
        bucket.put_json(&stored.key("status"), &OrderStatus { stop, ..OrderStatus::default() })?;
        // By then each worker has heard, and has either an account of a job or named it in its tally.
        std::thread::sleep(2 * pulse(self.tallies.all().len()));
        self.tallies.refresh(stored, bucket)?;
        self.submission.unsettled.extend(self.tallies.all().flat_map(|it| it.1.running.keys()));
        self.collector.leftovers()?.chunks(1000).try_for_each(|it| self.commit(it.to_vec()))?;
        if cancelled.is_none() {
            let how = status.map_or("is gone".into(), |it| format!("has ended ({it:?})"));
            let why = Error::new(format!("the run's workflow {how}, and left it unfinished"));
            (self.observer)(&[Event::Halted(why.hint("what its workers finished is kept"))]);
        }
        self.submission.is_collected = true;
        self.keep()
    }

    fn show_running(&mut self) -> Result<()> {
        let Collector { store, run, stored, bucket } = self.collector;
        self.tallies.refresh(stored, bucket)?;
        let (mut running, mut events) = (trialrun_store::Running::new(), Vec::new());
        for (job, since) in self.tallies.all().flat_map(|it| &it.1.running) {
            if self.ended.contains(job) {
                continue;
            }
            let slot = self.collector.slot(*job)?;
            if !self.started.contains(&slot.number) && self.collector.has(*job)? {
                self.ended.insert(*job);
            } else {
                running.insert(slot.number, *since);
                events.extend(self.started.insert(slot.number).then_some(Event::Started(slot)));
            }
        }
        store.tell_running(&run.id, &running);
        (self.observer)(&events);
        Ok(())
    }

    fn conclude(&mut self) -> Result<()> {
        let unrecorded = self.count_spending()?;
        if unrecorded >= 0.00005 {
            let message =
                format!("the run has spent ${unrecorded:.4} on calls that no trial shows");
            self.warn(
                Error::new(message).hint("a lost worker made them; they count in the budget"),
            );
        }
        Ok(())
    }

    /// Gives the part that no trial shows.
    fn count_spending(&mut self) -> Result<f64> {
        let Collector { store, run, stored, bucket } = self.collector;
        self.tallies.refresh(stored, bucket)?;
        self.collector.add_late_spending(&self.submission.unsettled)?;
        for (order, unsettled) in &self.submission.earlier {
            // It may have expired, or be in another bucket.
            let Ok(stored) = &StoredOrder::fetch(*order, &bucket.with(|_| false)) else { continue };
            Collector { stored, ..self.collector }.add_late_spending(unsettled)?;
        }
        let spent: f64 = self.tallies.all().map(|it| it.1.spent_usd).sum();
        if spent > 0.0 { keep_spent(store, run, stored.order.spent_usd + spent) } else { Ok(0.0) }
    }

    /// Nothing, if Temporal knows of no such workflow.
    fn tell_workflow<T>(
        &self,
        request: impl Future<Output = Result<T, WorkflowInteractionError>>,
    ) -> Result<Option<T>> {
        self.link.ask(async {
            match request.await {
                Err(WorkflowInteractionError::NotFound(_)) => Ok(None),
                Err(WorkflowInteractionError::Rpc(status)) => Err(status.message().to_owned()),
                answer => answer.map(Some).map_err(|it| it.to_string()),
            }
        })
    }

    /// Once for each kind of trouble.
    fn warn(&mut self, warning: Error) {
        if self.warned.insert(warning.message.split(": ").next().unwrap_or_default().into()) {
            (self.observer)(&[Event::Warning(warning)]);
        }
    }

    fn keep(&self) -> Result<()> {
        self.submission.keep(self.collector.store, self.collector.run)
    }
}
