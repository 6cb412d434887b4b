//! The machine that has the ledger.

mod collect;
mod follow;
mod send;

use std::sync::atomic::{AtomicBool, Ordering};

use trialrun_core::{Error, Result, Run};
use trialrun_engine::remote::{Cluster, PlanToSend, Submission};
use trialrun_engine::{Engine, Observer};

use crate::link::{Link, Target};

const PATIENCE: &str = "TRIALRUN_WORKER_PATIENCE_SEC";

pub struct Submitter {
    link: Link,
    patience_sec: u32,
    /// It collects what is there, and waits for no more.
    detaches: bool,
    has_sent: AtomicBool,
}

impl Submitter {
    /// A run can be stopped while the bucket is out.
    pub fn connect(target: &Target, detaches: bool, only_cancels: bool) -> Result<Self> {
        let given = (target.lookup)(PATIENCE).filter(|it| !it.trim().is_empty());
        let patience_sec = given.map_or(Ok(60), |it| it.trim().parse()).ok();
        let patience_sec =
            patience_sec.filter(|it| (3..=86_400).contains(it)).ok_or_else(|| {
                Error::new(format!("{PATIENCE} is not a time"))
                    .hint("give whole seconds, from 3 to 86400")
            })?;
        let link = Link::open(target)?;
        if !only_cancels {
            link.bucket.check()?;
        }
        Ok(Self { link, patience_sec, detaches, has_sent: false.into() })
    }
}

impl Cluster for Submitter {
    fn send(&self, to_send: &PlanToSend) -> Result<Submission> {
        send::send(self, to_send).inspect(|_| self.has_sent.store(true, Ordering::Relaxed))
    }

    fn collect(&self, engine: &Engine, run: &Run, observer: Observer) -> Result<()> {
        let Some(submission) = Submission::of(&engine.store, run)? else { return Ok(()) };
        follow::follow(self, engine, run, submission, observer)
    }
}
