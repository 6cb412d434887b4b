//! Stops the process that is writing a run.

use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal};
use trialrun_core::{Context, Error, Result};
use trialrun_store::Store;

use crate::remote::Submission;

const PATIENCE: Duration = Duration::from_secs(60);

/// Gives the process once it has let go of the run, or nothing if no process had it.
pub fn cancel(store: &Store, run: &str) -> Result<Option<i32>> {
    let Some(holder) = store.holder(run)? else { return store.run(Some(run)).map(|_| None) };
    let found = holder.process.filter(|it| *it > 0);
    // SIGTERM would end a cluster's submitter, and leave its run going.
    let is_away = store.has_run(run)? && Submission::open(store, &store.run(Some(run))?)?.is_some();
    let signal = if is_away { Signal::INT } else { Signal::TERM };
    let stopped =
        found.and_then(Pid::from_raw).and_then(|it| stop_if_holding(it, &holder.file, signal));
    let Some((process, stopped)) = found.zip(stopped) else {
        return Err(Error::new(format!(
            "run `{run}` is being written by a process that cannot be reached from here"
        ))
        .hint("cancel it as the user, and in the container, that started it"));
    };
    stopped.context(format_args!("cannot stop process {process}"))?;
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

#[cfg(target_os = "linux")]
fn stop_if_holding(pid: Pid, file: &Path, signal: Signal) -> Option<rustix::io::Result<()>> {
    use std::os::unix::fs::MetadataExt;
    // The handle is taken first, so that the process that was checked is the one that is signalled.
    let handle = process::pidfd_open(pid, process::PidfdFlags::empty()).ok()?;
    let identity = |path: &Path| path.metadata().map(|it| (it.dev(), it.ino())).ok();
    let (wanted, open) = (identity(file)?, format!("/proc/{}/fd", pid.as_raw_nonzero()));
    let holds =
        std::fs::read_dir(open).ok()?.flatten().any(|it| identity(&it.path()) == Some(wanted));
    holds.then(|| process::pidfd_send_signal(handle, signal))
}

#[cfg(not(target_os = "linux"))]
fn stop_if_holding(pid: Pid, file: &Path, signal: Signal) -> Option<rustix::io::Result<()>> {
    let mut lsof = std::process::Command::new("/usr/sbin/lsof");
    lsof.args(["-t", "-a", "-p", &pid.as_raw_nonzero().to_string(), "--"]).arg(file);
    let holds = !lsof.output().ok()?.stdout.is_empty();
    holds.then(|| process::kill_process(pid, signal))
}
