//! Stops the process that is writing a run.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use trialrun_core::{Context, Error, Result};
use trialrun_store::Store;

const PATIENCE: Duration = Duration::from_secs(60);

/// Gives the process once it has let go of the run, or nothing if no process had it.
pub fn cancel(store: &Store, run: &str) -> Result<Option<i32>> {
    let Some(holder) = store.holder(run)? else { return store.run(Some(run)).map(|_| None) };
    // The handle is taken first, so that the process that was checked is the one that is signalled.
    let handle = |process| pidfd_open(Pid::from_raw(process)?, PidfdFlags::empty()).ok();
    let found = holder.process.filter(|it| *it > 0).and_then(|it| Some((it, handle(it)?)));
    let Some((process, handle)) = found.filter(|it| has_open(it.0, &holder.file)) else {
        return Err(Error::new(format!(
            "run `{run}` is being written by a process that cannot be reached from here"
        ))
        .hint("cancel it as the user, and in the container, that started it"));
    };
    pidfd_send_signal(handle, Signal::TERM)
        .context(format_args!("cannot stop process {process}"))?;
    let began = Instant::now();
    while store.holder(run)?.is_some_and(|it| it.process == Some(process)) {
        if began.elapsed() > PATIENCE {
            return Err(Error::new(format!(
                "process {process} was told to stop, and still has the run"
            ))
            .hint("cancel again to end it at once; the trials stored so far are safe"));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(Some(process))
}

fn has_open(process: i32, file: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).map(|it| (it.dev(), it.ino())).ok();
    let mut open = fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
    identity(file).is_some_and(|wanted| open.any(|it| identity(&it.path()) == Some(wanted)))
}
