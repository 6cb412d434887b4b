//! Which processors a sandbox runs on, so that its programs count as many as its task has.

use std::sync::{Arc, Mutex};

use rustix::thread::{CpuSet, sched_getaffinity};
use trialrun_core::Limits;

use super::limits::Limit;

/// Each processor that this process may use, after how many sandboxes are on it.
#[derive(Clone)]
pub struct Processors(Arc<Mutex<Vec<(usize, usize)>>>);

/// Given back when dropped.
pub struct Share {
    pub ids: Vec<usize>,
    of: Processors,
}

impl Processors {
    pub fn find() -> Self {
        let allowed = sched_getaffinity(None).unwrap_or_else(|_| CpuSet::new());
        let mut ids: Vec<_> = (0..CpuSet::MAX_CPU).filter(|id| allowed.is_set(*id)).collect();
        // Harnesses that run side by side start from different ones.
        let first = (std::process::id() as usize).checked_rem(ids.len());
        ids.rotate_left(first.unwrap_or(0));
        Self::of(ids)
    }

    fn of(ids: Vec<usize>) -> Self {
        Self(Arc::new(Mutex::new(ids.into_iter().map(|id| (0, id)).collect())))
    }

    /// The least used, and none if the task declares no `cpus`.
    pub fn share(&self, limits: &Limits) -> Share {
        let count = Limit::Cpus.declared_in(limits).unwrap_or(0) as usize;
        let mut all = self.0.lock().expect("nothing panics under this lock");
        all.sort_by_key(|it| it.0);
        let take = |(users, id): &mut (usize, usize)| {
            *users += 1;
            *id
        };
        let mut ids: Vec<_> = all.iter_mut().take(count).map(take).collect();
        ids.sort_unstable();
        Share { ids, of: self.clone() }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let Ok(mut all) = self.of.0.lock() else { return };
        all.iter_mut().filter(|it| self.ids.contains(&it.1)).for_each(|it| it.0 -= 1);
    }
}

/// As the kernel lists processors: `0-2,5`.
pub fn listed(ids: &[usize]) -> String {
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    ids.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(",") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sandboxes_get_the_least_used_processors() {
        let processors = Processors::of(vec![0, 1, 2, 5]);
        let share = |cpus| processors.share(&Limits { cpus, ..Limits::default() });
        let (first, second) = (share(Some(1.5)), share(Some(0.5)));
        assert_eq!([&first.ids[..], &second.ids, &share(None).ids], [&[0, 1][..], &[2], &[]]);
        drop(first);
        assert_eq!(listed(&share(Some(3.0)).ids), "0-1,5\n");
        assert_eq!(listed(&share(Some(64.0)).ids), "0-2,5\n");
    }
}
