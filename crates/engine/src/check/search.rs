//! Looks through a task's image with the image's own `find`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use trialrun_core::{Output, Result};
use trialrun_judge::Scene;
use trialrun_sandbox::{Command, Exit};

use super::{Check, Finding};

const TIME_LIMIT: Duration = Duration::from_secs(300);

/// Why the image was not searched.
pub struct Unsearched(&'static str, &'static str);

impl Unsearched {
    pub fn of(self, check: Check) -> Finding {
        check.skipped(format!("the image was not searched: {}", self.0), self.1)
    }
}

/// Runs as root, so that nothing is missed.
pub fn run(scene: &mut Scene, argv: &[&OsStr], go_on: &dyn Fn() -> bool) -> Result<Exit> {
    let began = Instant::now();
    let command = Command::new(argv, &scene.env, &scene.workdir);
    scene.sandbox.run(&command, &mut || go_on() && began.elapsed() < TIME_LIMIT)
}

/// The paths that meet `tests`, sorted. The machine's own system folders are passed over.
pub fn find(
    scene: &mut Scene,
    on_host: bool,
    tests: &[String],
    go_on: &dyn Fn() -> bool,
) -> Result<Result<Vec<PathBuf>, Unsearched>> {
    let script = r#"command -v find >/dev/null || exit 127; exec find "$@" 2>/dev/null"#;
    let system = ["/usr", "/bin", "/sbin", "/lib*"].into_iter().filter(|_| on_host);
    let mut argv = vec!["sh", "-c", script, "sh", "/"];
    for folder in ["/proc", "/sys", "/dev"].into_iter().chain(system) {
        argv.extend(["-path", folder, "-prune", "-o"]);
    }
    argv.extend(tests.iter().map(String::as_str).chain(["-print0"]));
    let exit = run(scene, &argv.into_iter().map(OsStr::new).collect::<Vec<_>>(), go_on)?;
    if exit.unstarted.is_some() || exit.code == 127 {
        return Ok(Err(Unsearched("it has no `find`", "install findutils in the image")));
    }
    if exit.stopped || exit.output.size() > Output::CAP as u64 {
        return Ok(Err(Unsearched(
            "it has too many files",
            "remove those that the task does not need",
        )));
    }
    let listed = exit.output.kept();
    let paths = listed.split(|byte| *byte == 0).filter(|it| !it.is_empty());
    let mut paths: Vec<PathBuf> = paths.map(|it| OsStr::from_bytes(it).into()).collect();
    paths.sort();
    Ok(Ok(paths))
}
