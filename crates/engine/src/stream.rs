//! The one event stream: workers emit, the ledger commits in groups, and then the observer hears.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use trialrun_core::{Event, Result, Task, Timestamp};
use trialrun_plumbing::lock;
use trialrun_store::Running;

use crate::Engine;
use crate::rerun::Meters;
use crate::world::journal::Journals;

pub use trialrun_plumbing::{cores, in_parallel};

/// How long an event waits for others to share its commit.
const GATHERING: Duration = Duration::from_millis(50);

/// Hears each group of events once it is safely stored.
pub type Observer<'a> = &'a mut dyn FnMut(&[Event]);

pub struct Emitter<'a> {
    sender: Sender<Event>,
    halted: &'a AtomicBool,
    pub meters: &'a Meters,
    pub journals: &'a Journals,
    held_out: Mutex<HashSet<String>>,
}

impl Emitter<'_> {
    pub fn emit(&self, event: Event) {
        self.sender.send(event).expect("the dispatcher outlives every emitter");
    }

    /// From here on, the build steps of those that are held out are not told.
    pub fn withhold(&self, tasks: &[Task]) {
        let names = tasks.iter().filter(|it| it.is_held_out()).map(|it| it.name.clone());
        lock(&self.held_out).extend(names);
    }

    pub fn building(&self, task: &str, step: &str) {
        let held_out = lock(&self.held_out);
        let step = if held_out.contains(task) { "a held-out step" } else { step };
        self.emit(Event::Preparing(format!("building {task}: {step}")));
    }

    /// No more trials are started. Only the first reason is told.
    pub fn halt(&self, why: trialrun_core::Warning) {
        if !self.halted.swap(true, Ordering::Relaxed) {
            self.emit(Event::Halted(why));
        }
    }

    pub fn is_halted(&self) -> bool {
        self.halted.load(Ordering::Relaxed)
    }
}

impl Engine {
    /// Runs `work` while its events are recorded under `run`, or not at all if that is absent.
    pub(crate) fn stream<T: Send>(
        &self,
        run: Option<&str>,
        observer: Observer,
        work: impl FnOnce(&Emitter) -> Result<T> + Send,
    ) -> Result<T> {
        let (halted, (sender, receiver)) = (AtomicBool::new(false), mpsc::channel());
        let (meters, journals) = (Meters::default(), &Journals::new(run.is_some()));
        let emitter = Emitter {
            sender,
            halted: &halted,
            meters: &meters,
            journals,
            held_out: Mutex::default(),
        };
        std::thread::scope(|scope| {
            let worker = scope.spawn(move || work(&emitter));
            // Events that could not be stored stay here, in case room is found before the end.
            let (mut group, mut stored) = (Vec::new(), Ok(()));
            let mut running = Running::new();
            while let Ok(first) = receiver.recv() {
                group.push(first);
                let until = Instant::now() + GATHERING;
                let next =
                    || receiver.recv_timeout(until.checked_duration_since(Instant::now())?).ok();
                group.extend(std::iter::from_fn(next));
                stored = run.map_or(Ok(()), |run| self.store.record(run, &group));
                match &stored {
                    Ok(()) => {
                        if let Some(run) = run.filter(|_| follow(&mut running, &group)) {
                            self.store.tell_running(run, &running);
                        }
                        meters.forget(&group);
                        journals.forget(&group);
                        observer(&std::mem::take(&mut group));
                    }
                    Err(_) => halted.store(true, Ordering::Relaxed),
                }
            }
            let worked = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            stored
                .map_err(|error| {
                    error.hint("check that the disk has room; the trials stored so far are safe")
                })
                .and(worked)
        })
    }
}

/// Says whether any trial began or ended.
fn follow(running: &mut Running, events: &[Event]) -> bool {
    let before = running.clone();
    for event in events {
        match event {
            Event::Started(slot) => running.insert(slot.number, Timestamp::now()),
            Event::Judged { slot, last: true, .. } => running.remove(&slot.number),
            _ => None,
        };
    }
    *running != before
}
