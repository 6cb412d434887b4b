//! Work on several threads. Not `rayon`, whose pool fails when an agent has left no room for one.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// For what a panic elsewhere does not leave half done.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Calls `work` on each item, from so many threads, until it says to stop.
pub fn in_parallel<T: Send>(
    items: impl Iterator<Item = T> + Send,
    threads: usize,
    work: impl Fn(T) -> bool + Sync,
) {
    let items = Mutex::new(items);
    let next = || items.lock().ok()?.next();
    let drain = || while next().is_some_and(&work) {};
    thread::scope(|scope| {
        // If the system has no more threads to give, those that it gave do all the work.
        (1..threads).all(|_| thread::Builder::new().spawn_scoped(scope, drain).is_ok());
        drain();
    });
}

/// On at most so many threads. The results are in the items' order.
pub fn map_in_parallel<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    map: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let mut results = Vec::from_iter(items.iter().map(|_| None::<R>));
    in_parallel(items.iter().zip(&mut results), threads.min(items.len()), |(item, result)| {
        *result = Some(map(item));
        true
    });
    results.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_keep_their_order_on_any_number_of_threads() {
        let items = Vec::from_iter(0..500_u32);
        for threads in [0, 1, 7] {
            let doubled = super::map_in_parallel(&items, threads, |it| it * 2);
            assert_eq!(doubled, Vec::from_iter((0..1000).step_by(2)));
        }
    }
}
