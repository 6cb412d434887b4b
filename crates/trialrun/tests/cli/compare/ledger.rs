//! Runs written straight into the store, for results that would take long to come by honestly.

use trialrun_core::{
    Cause, Digest, Ended, Error, Event, LockedTask, Run, Slot, Status, Trial, Verdict, Wave,
};
use trialrun_store::Store;

use crate::support::Project;

pub struct Ledger {
    pub project: Project,
    pub store: Store,
    real: Run,
}

impl Ledger {
    /// Starts with one real run, which later plans are modelled on.
    pub fn new() -> Self {
        let project = Project::new();
        project.task("one");
        project.run("run tasks -a nop --name real").expect(0);
        let store = Store::open(&project.path(".trialrun")).unwrap();
        Self { real: store.run(None).unwrap(), project, store }
    }

    pub fn plan(&self, name: &str, agents: &[&str], tasks: usize, attempts: u32) -> Run {
        let task = |number| {
            let name = format!("t{number}");
            LockedTask { digest: Digest::of_value(&name), name, ..self.real.tasks[0].clone() }
        };
        let agent = |name: &&str| trialrun_core::Agent {
            name: name.to_string(),
            ..self.real.agents[0].clone()
        };
        Run {
            id: name.into(),
            tasks: (0..tasks).map(task).collect(),
            agents: agents.iter().map(agent).collect(),
            waves: vec![Wave::even(tasks, attempts)],
            ..self.real.clone()
        }
    }

    pub fn record(&self, run: &Run, mut verdict: impl FnMut(Slot) -> Verdict) {
        self.record_tries(run, |slot| {
            (Trial { ended: Some(Ended::Finished), ..Trial::default() }, verdict(slot))
        });
    }

    pub fn record_tries(&self, run: &Run, mut outcome: impl FnMut(Slot) -> (Trial, Verdict)) {
        let mut events = vec![Event::Began { run: run.clone().into(), trials: run.size() }];
        for slot in run.slots() {
            let (trial, verdict) = outcome(slot);
            if verdict.status != Status::Pending {
                events.push(Event::Judged {
                    slot,
                    trial: Some(trial.into()),
                    verdict: verdict.into(),
                    last: true,
                });
            }
        }
        self.store.record(&run.id, &events).unwrap();
    }
}

pub fn passes(passed: bool) -> Verdict {
    Verdict { status: Status::Scored, score: Some(f64::from(passed)), ..Verdict::default() }
}

pub fn fault() -> Verdict {
    Cause::Provider.fault(Error::new("overloaded")).into()
}
