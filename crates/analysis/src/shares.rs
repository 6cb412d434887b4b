//! Reading on every core.

use std::panic::resume_unwind;

use trialrun_core::Result;
use trialrun_store::Store;

/// Gives each thread a share of at least `least` items to work on.
pub(crate) fn in_shares<T: Send>(
    store: &Store,
    items: &mut [T],
    least: usize,
    work: impl Fn(&Store, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let cores = trialrun_plumbing::cores();
    let size = items.len().div_ceil(cores).max(least);
    if size >= items.len() {
        return work(store, items);
    }
    // A store reads one thing at a time, so each thread opens its own.
    let work = &|share: &mut [T]| work(&Store::open(store.folder())?, share);
    std::thread::scope(|scope| {
        let threads = items.chunks_mut(size).map(|share| scope.spawn(move || work(share)));
        let threads = Vec::from_iter(threads);
        threads.into_iter().try_for_each(|it| it.join().unwrap_or_else(|it| resume_unwind(it)))
    })
}
