//! Lets trials start as the machine has room for them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Condvar, Mutex, PoisonError};

use trialrun_core::Task;
use trialrun_plumbing::lock;

/// What an environment that declares no memory is taken to need.
const GUESS_MB: u64 = 512;

/// How far down the queue a trial that fits is looked for.
const LOOK_AHEAD: usize = 256;

#[derive(Debug, Clone, Copy, Default)]
pub struct Need {
    pub memory_mb: u64,
    pub cpus: u64,
}

impl Need {
    /// For its sidecars and a separate judge too. No trial can use more than the machine's `cores`.
    pub fn of(task: &Task, cores: usize) -> Self {
        let limits = || task.environments().map(|it| it.limits);
        let memory_mb =
            limits().map(|it| it.memory_mb.unwrap_or(GUESS_MB)).fold(0, u64::saturating_add);
        let cpus = limits().filter_map(|it| it.cpus).sum::<f64>().ceil() as u64;
        Self { memory_mb, cpus: cpus.clamp(1, cores as u64) }
    }

    fn and(self, other: &Self) -> Self {
        let memory_mb = self.memory_mb.saturating_add(other.memory_mb);
        Self { memory_mb, cpus: self.cpus + other.cpus }
    }

    fn fits(self, room: Self) -> bool {
        self.memory_mb <= room.memory_mb && self.cpus <= room.cpus
    }
}

pub struct Admission {
    room: Need,
    /// By their place in the queue.
    running: Mutex<BTreeMap<usize, Need>>,
    freed: Condvar,
}

/// Held while a trial runs.
pub struct Seat<'a>(&'a Admission, usize);

impl Admission {
    pub fn new(room: Need) -> Self {
        Self { room, running: Mutex::default(), freed: Condvar::new() }
    }

    /// For trials that come one at a time: a seat if there is room now.
    pub fn seat(&self, need: Need) -> Option<Seat<'_>> {
        let mut running = lock(&self.running);
        let place = running.keys().next_back().map_or(0, |last| last + 1);
        choose(self.room, &running, [(place, need)].into_iter())?;
        running.insert(place, need);
        Some(Seat(self, place))
    }

    pub fn has_room(&self, need: Need) -> bool {
        let running = lock(&self.running);
        choose(self.room, &running, [(usize::MAX, need)].into_iter()).is_some()
    }

    /// Gives each item once there is room for it, waiting until then.
    pub fn admit<T>(
        &self,
        items: impl Iterator<Item = (Need, T)>,
    ) -> impl Iterator<Item = (Seat<'_>, T)> {
        let (mut items, mut queue) = (items.enumerate(), VecDeque::new());
        std::iter::from_fn(move || {
            queue.extend(items.by_ref().take(LOOK_AHEAD - queue.len()));
            queue.front()?;
            let mut running = lock(&self.running);
            let chosen = loop {
                match choose(self.room, &running, queue.iter().map(|it| (it.0, it.1.0))) {
                    Some(chosen) => break chosen,
                    None => {
                        running = self.freed.wait(running).unwrap_or_else(PoisonError::into_inner)
                    }
                }
            };
            let (place, (need, item)) = queue.remove(chosen)?;
            running.insert(place, need);
            Some((Seat(self, place), item))
        })
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        lock(&self.0.running).remove(&self.1);
        self.0.freed.notify_all();
    }
}

/// The first in the queue if it fits, or has the machine to itself. Others may overtake it only
/// with room that it will not need, so that it waits for none but those ahead of it.
fn choose(
    room: Need,
    running: &BTreeMap<usize, Need>,
    mut queue: impl Iterator<Item = (usize, Need)>,
) -> Option<usize> {
    let (place, first) = queue.next()?;
    let used = running.values().fold(Need::default(), Need::and);
    if running.is_empty() || used.and(&first).fits(room) {
        return Some(0);
    }
    let reserved = running.range(place..).map(|it| it.1).fold(first, Need::and);
    let may_overtake = |need: Need| [used, reserved].iter().all(|it| need.and(it).fits(room));
    queue.position(|it| may_overtake(it.1)).map(|index| index + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The places of the trials that start together, round by round, if all take equally long.
    fn rounds(needs: &[(u64, u64)]) -> Vec<Vec<usize>> {
        let need = |&(memory_mb, cpus)| Need { memory_mb, cpus };
        let mut queue: Vec<_> = needs.iter().map(need).enumerate().collect();
        let round = || {
            let mut running = BTreeMap::new();
            while let Some(index) = choose(need(&(10, 4)), &running, queue.iter().copied()) {
                running.extend([queue.remove(index)]);
            }
            (!running.is_empty()).then(|| running.into_keys().collect())
        };
        std::iter::from_fn(round).collect()
    }

    #[test]
    fn small_trials_run_beside_large_ones_up_to_the_cap() {
        let needs = [(6, 1), (6, 1), (1, 1), (1, 1), (1, 1), (1, 1), (1, 2), (1, 2)];
        assert_eq!(rounds(&needs), [vec![0, 2, 3, 4], vec![1, 5, 6], vec![7]]);
    }

    #[test]
    fn a_large_trial_is_not_starved_and_one_too_large_runs_alone() {
        let needs = [(2, 1), (9, 1), (1, 1), (1, 1), (1, 1), (99, 1), (1, 1)];
        assert_eq!(rounds(&needs), [vec![0, 2], vec![1, 3], vec![4], vec![5], vec![6]]);
    }

    #[test]
    fn a_waiting_trial_starts_when_a_seat_is_given_up() {
        let need = Need { memory_mb: 1, cpus: 1 };
        let admission = Admission::new(need);
        let mut admitted = admission.admit([(need, 'a'), (need, 'b')].into_iter());
        let first = admitted.next();
        std::thread::scope(|scope| {
            let rest = scope.spawn(|| admitted.map(|it| it.1).collect::<String>());
            drop(first);
            assert_eq!(rest.join().unwrap(), "b");
        });
    }
}
