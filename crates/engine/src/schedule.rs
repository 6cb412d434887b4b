//! Which trial runs when, how many at once, and when a run gives up.

use std::sync::{Mutex, MutexGuard};

use trialrun_analysis::{Mark, task_places};
use trialrun_core::{Event, Slot};
use trialrun_plumbing::{cores, in_parallel};
use trialrun_sandbox::free_memory_mb;

use crate::admission::{Admission, Need};
use crate::holdout::told;
use crate::plan::Plan;
use crate::rules::{Referee, Streak, VerdictSummary, budget_spent};
use crate::stream::Emitter;
use crate::trial::{Driver, Job, Work};

/// A model-driven agent mostly waits, and a provider's limits are waited out in the gateway.
const WAITING_PER_CORE: usize = 4;
const MAX_WAITING: usize = 32;

/// What changes how fast a run goes, but not what it finds.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    pub concurrency: Option<usize>,
    pub max_retries: u32,
}

impl Plan<'_> {
    /// Announces the plan, then does the jobs: round by round of attempts, the tasks in a seeded
    /// order and the agents side by side, so that a run stopped at any point still compares.
    /// Under `--until-decided` it takes whole tasks instead, and stops when there is a winner.
    pub fn carry_out(&self, mut jobs: Vec<Job>, pace: Pace, emitter: &Emitter) {
        let (referee, first) = self.line_up(&mut jobs);
        emitter.emit(Event::Began { run: Box::new(self.run.clone()), trials: jobs.len() });
        let (later, referee) = (jobs.split_off(first), referee.map(Mutex::new));
        for jobs in [jobs, later] {
            self.work_through(jobs, pace, emitter, referee.as_ref());
        }
    }

    /// Puts the jobs in order. Also gives how many of them are to end before any other starts.
    pub(crate) fn line_up(&self, jobs: &mut [Job]) -> (Option<Referee>, usize) {
        let places = task_places(&self.run);
        // Grading stored trials again, or replaying them, stops for nothing.
        let is_fresh = |job: &Job| matches!(job.work, Work::Attempt { .. });
        let referee = Referee::of(&self.run).filter(|_| jobs.iter().any(is_fresh));
        let round = |slot: Slot| if referee.is_some() { 0 } else { slot.attempt };
        jobs.sort_by_key(|&Job { slot, .. }| (round(slot), places[slot.task], slot.number));
        let Some(mut referee) = referee else { return (None, 0) };
        jobs.iter().for_each(|job| referee.expect(job.slot.number));
        // A resumed run that was decided first mends the faults that its decision rests on.
        let used = referee.tasks_used(|slot| self.stored_mark(slot));
        (Some(referee), jobs.partition_point(|job| places[job.slot.task] < used))
    }

    /// A trial that cannot be read counts as pending, which only delays a decision.
    pub(crate) fn stored_mark(&self, slot: Slot) -> Mark {
        self.engine
            .store
            .history(&self.run.id, slot.number)
            .map_or(Mark::Pending, |it| Mark::of(&it))
    }

    fn work_through(
        &self,
        jobs: Vec<Job>,
        pace: Pace,
        emitter: &Emitter,
        referee: Option<&Mutex<Referee>>,
    ) {
        let (cores, is_given) = (cores(), pace.concurrency.is_some());
        let has_model = self.run.agents.iter().any(|agent| agent.model.is_some());
        let cap = pace.concurrency.unwrap_or_else(|| cap(cores, has_model));
        let threads = cap.min(jobs.len());
        let memory_mb = free_memory_mb().unwrap_or(u64::MAX);
        let admission = Admission::new(Need { memory_mb, cpus: cap as u64 });
        let jobs = jobs.into_iter().map(|job| match is_given {
            true => (Need::default(), job),
            false => (Need::of(&self.tasks[job.slot.task].task, cores), job),
        });
        let streak = Mutex::new(Streak::default());
        in_parallel(admission.admit(jobs), threads, |(_seat, Job { slot, work })| {
            if referee.is_some_and(|it| lock(it).is_decided_with(|slot| self.stored_mark(slot))) {
                return false;
            }
            if self.gateway.budget_spent() {
                emitter.halt(budget_spent());
            }
            if self.engine.is_cancelled() || emitter.is_halted() {
                return false;
            }
            let verdict =
                Driver { plan: self, emitter, slot, max_retries: pace.max_retries }.drive(work);
            let summary = VerdictSummary::of(&verdict);
            referee.iter().for_each(|it| lock(it).note(slot.number, summary));
            if let (true, Some(fault)) = (lock(&streak).extend(summary), &verdict.fault) {
                emitter.halt(Streak::explain(told(fault, &self.run.tasks[slot.task])));
            }
            true
        });
    }
}

/// How many processors the trials under way may declare between them.
pub fn cap(cores: usize, has_model: bool) -> usize {
    match has_model {
        true => (cores * WAITING_PER_CORE).min(MAX_WAITING.max(cores)),
        false => cores * 2,
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}
