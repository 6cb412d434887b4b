use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::process::{Signal, kill_process};
use trialrun_core::{Blobs, History};

use super::processes::{self, Process, descendants, has_descendant};
use super::{Running, column, eventually, histories, store, with_tasks};
use crate::support::{Project, User, grade, needs};

/// A project with a cache of its own, in which all that is left over is its own doing.
struct Apart {
    project: Project,
    cache: PathBuf,
}

impl Apart {
    fn new(name: &str) -> Self {
        let project = Project::new();
        let cache = project.cache().with_extension(name);
        project.task("t").set("environment.memory_mb = 256\nenvironment.cpus = 1");
        Self { project: project.env("TRIALRUN_CACHE", cache.display()), cache }
    }

    fn start_again(&self) {
        self.project.run("run tasks/t -a nop --store other").expect(0);
    }

    /// Of the harnesses with these ids.
    fn leftovers(&self, harnesses: &[u32]) -> Vec<String> {
        let inside = |folder: &Path| {
            fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path())
        };
        let scratch = inside(&self.cache.join("native")).flat_map(|it| inside(&it.join("scratch")));
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let groups = own.lines().filter_map(|row| row.split_once(':')?.1.split_once(':'));
        let groups =
            groups.flat_map(|(kind, path)| inside(format!("/sys/fs/cgroup/{kind}{path}").as_ref()));
        let groups = groups.filter(|group| {
            let name = group.file_name().unwrap().to_string_lossy();
            harnesses.iter().any(|id| name.starts_with(&format!("trialrun-{id}-")))
        });
        let unsaved = inside(&self.project.path(".trialrun/blobs"));
        let unsaved =
            unsaved.filter(|it| it.file_name().unwrap().to_string_lossy().starts_with('.'));
        let name = self.cache.file_name().unwrap().to_str().unwrap();
        let mounting = processes::all().into_iter().filter(|it| it.has_mounted(name));
        let paths = scratch.chain(groups).chain(unsaved).map(|it| it.display().to_string());
        paths.chain(mounting.map(|it| format!("{it:?}"))).collect()
    }
}

fn all_end(processes: &[Process]) {
    eventually("its processes are gone", || !processes.iter().any(Process::is_alive));
}

/// The numbers of the trials whose scores it printed.
fn announced(stderr: &str, run: &str) -> Vec<usize> {
    let scored = stderr.lines().filter(|line| line.ends_with("000"));
    scored
        .filter_map(|line| line.split_once(&format!("] {run}/"))?.1.split(' ').next()?.parse().ok())
        .collect()
}

fn kill_at_random(name: &str, kills: usize) {
    let apart = Apart::new(name);
    let project = &apart.project;
    // Its files are too large to ride along in the ledger.
    project.agent("bulky", "head -c 400000 /dev/urandom >/app/noise; echo 42 >/app/out.txt");
    let mut moments: Vec<_> =
        (0..kills).map(|it| (it % 4 == 0, (it * 300 / kills) as u64)).collect();
    trialrun_stats::shuffle(&mut moments, 1);
    let (mut round, mut before, mut harnesses) = (0, Vec::<History>::new(), Vec::new());
    let (mut hits, mut kept) = (0, 0);
    while hits < kills {
        let (run, (is_early, delay)) = (format!("r{round}"), moments[hits]);
        let line = match before.is_empty() {
            true => format!("run tasks -a oracle -a nop -a bulky -k 40 -n 4 --name {run}"),
            false => format!("resume {run} -n 4"),
        };
        let mut running = Running::start(project, &line);
        if !is_early {
            eventually("it begins", || running.said().contains(" trial") || running.is_over());
        }
        std::thread::sleep(Duration::from_millis(if is_early { delay / 3 } else { delay }));
        harnesses.push(running.child.id());
        let started = descendants(&running);
        let ran = running.stop(Signal::KILL);
        assert!(matches!(ran.code, -1 | 0), "{ran}");
        hits += usize::from(ran.code == -1);
        all_end(&started);

        let after = histories(project, &run);
        for number in announced(&ran.stderr, &run) {
            assert!(after[number - 1].score().is_some(), "{run}/{number} was lost");
        }
        for (then, now) in before.iter().zip(&after).filter(|it| it.0.score().is_some()) {
            assert_eq!(then, now);
        }
        for (history, score) in after.iter().zip([1.0, 0.0, 1.0].into_iter().cycle()) {
            let is_whole = (history.tries.len(), history.verdicts.len(), history.score())
                == (1, 1, Some(score));
            assert!(is_whole || *history == History::default(), "{history:?}");
        }
        before = after;
        if hits == kills || (!before.is_empty() && before.iter().all(|it| it.score().is_some())) {
            let ledger = store(project);
            for trial in before.iter().flat_map(|it| &it.tries) {
                ledger.get(trial.diff.as_ref().unwrap().blob).unwrap();
                kept += 1;
            }
            if hits < kills {
                (round, before) = (round + 1, Vec::new());
            }
        }
    }
    assert!(kept > 0);
    println!("{kills} kills in {} runs kept {kept} trials", round + 1);
    if !before.is_empty() {
        assert_eq!(column(&project.json(&format!("resume r{round}"), 0), "tries"), [1; 120]);
    }
    project.run("run tasks -a nop").expect(0);
    assert_eq!(apart.leftovers(&harnesses), [""; 0]);
}

#[test]
fn a_few_kills_lose_repeat_and_leave_nothing() {
    kill_at_random("few", 8);
}

#[test]
#[ignore = "takes minutes"]
fn two_hundred_kills_lose_repeat_and_leave_nothing() {
    kill_at_random("many", 200);
}

#[test]
fn trials_that_never_wrote_anything_are_pending_and_resumed() {
    let project = with_tasks(3);
    project.write("slow/agent.toml", "command = 'sleep $PAUSE'\nenv.PAUSE = '${PAUSE}'");
    let project = project.env("PAUSE", "100");
    let running = Running::start(&project, "run tasks -a slow -n 1 --name r");
    eventually("the agent runs", || {
        running.said().contains("3 trials") && has_descendant(&running, "sleep 100")
    });
    running.stop(Signal::KILL);
    assert_eq!(column(&project.run("show r --json").json(), "status"), ["pending"; 3]);
    assert_eq!(column(&project.env("PAUSE", "0").json("resume r", 0), "status"), ["scored"; 3]);
}

#[test]
fn no_signal_in_any_phase_leaves_anything_or_harms_another_run() {
    let (apart, other) = (Apart::new("signals"), with_tasks(1));
    let (project, stall) = (&apart.project, "setsid sleep 101 & trap '' TERM INT; sleep 100");
    let limited = |name| project.task(name).set("environment.memory_mb = 256");
    limited("acting").solve(stall);
    limited("judging").test(&format!("{stall}\n{}", grade("true")));
    limited("building").dockerfile(&format!("RUN {stall}"));
    let other = other.env("TRIALRUN_CACHE", apart.cache.display());
    let bystander = Running::start(other.agent("slow", "sleep 99"), "run tasks -a slow");
    eventually("the other run's agent runs", || has_descendant(&bystander, "sleep 99"));
    let mut harnesses = Vec::new();
    for phase in ["building", "acting", "judging"] {
        for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 130), (Signal::KILL, -1)] {
            let line = format!("run tasks/{phase} -a oracle --image-alias *=host");
            let running = Running::start(project, &line);
            eventually(phase, || {
                ["sleep 100", "sleep 101"].iter().all(|it| has_descendant(&running, it))
            });
            let started = descendants(&running);
            harnesses.push(running.child.id());
            running.stop(signal).expect(code);
            assert!(code == -1 || !started.iter().any(Process::is_alive), "{phase}");
            all_end(&started);
        }
    }
    apart.start_again();
    assert!(has_descendant(&bystander, "sleep 99"));
    bystander.stop(Signal::INT).expect(130);
    assert_eq!(apart.leftovers(&harnesses), [""; 0]);
}

/// Stops the process so many generations below the harness, while the command `during` runs.
fn with_silent(generation: usize, during: &str, project: Project) -> Vec<History> {
    let project = project.env("TRIALRUN_SANDBOX_PATIENCE_SEC", 3);
    let running = Running::start(&project, "run tasks -a oracle -n 1 -r 0 --name r");
    eventually(during, || has_descendant(&running, during));
    let started = descendants(&running);
    let mut line = vec![started.iter().find(|it| it.command == during).unwrap()];
    while let Some(parent) = started.iter().find(|it| it.id == line[0].parent) {
        line.insert(0, parent);
    }
    kill_process(line[generation - 1].pid(), Signal::STOP).unwrap();
    running.finish().expect(3).says("the sandbox did not answer within 3 s");
    all_end(&started);
    histories(&project, "r")
}

fn fault(history: &History) -> &str {
    history.verdicts[0].fault.as_ref().map_or("", |it| &it.error.message)
}

#[test]
fn a_sandbox_that_falls_silent_under_the_agent_is_a_fault_and_ends() {
    let project = Project::new();
    project.task("t").solve("sleep 100").set("agent.timeout_sec = 2");
    let trial = &with_silent(2, "sleep 100", project)[0];
    assert_eq!(
        fault(trial),
        "cannot run a command on the agent's side: the sandbox did not answer within 3 s"
    );
    assert!(trial.tries[0].diff.is_none());
}

#[test]
fn a_sandbox_that_falls_silent_under_the_judge_is_a_fault_and_ends() {
    let project = Project::new();
    project.task("t").test("sleep 100").set("verifier.timeout_sec = 2");
    let trial = &with_silent(2, "sleep 100", project)[0];
    assert_eq!(
        fault(trial),
        "cannot run the judge's command: the sandbox did not answer within 3 s"
    );
    assert!(trial.tries[0].diff.is_some());
}

#[test]
fn sandboxes_that_never_start_or_end_do_not_stall_the_run() {
    let project = Project::new();
    ["a", "b"].iter().for_each(|name| drop(project.task(name).solve("sleep 1")));
    let mut faults: Vec<_> =
        with_silent(1, "sleep 1", project).iter().map(|it| fault(it).to_owned()).collect();
    faults.sort();
    assert_eq!(faults, ["", "cannot start the sandbox: the sandbox did not answer within 3 s"]);
}

#[test]
fn a_full_disk_loses_no_committed_trial() {
    let unshare = Command::new("unshare").args(["--mount", "true"]).status().ok();
    let able = unshare.filter(|it| it.success() && User::current().uid == 0);
    let Some(_) = needs("root, to mount a small disk", able) else { return };
    let project = with_tasks(20);
    project.agent("bulky", "head -c 100000 /dev/urandom >/app/noise; echo 42 >/app/out.txt");
    let script = "mkdir .trialrun && mount -t tmpfs -o size=1500k small .trialrun || exit 9
        $0 run tasks -a bulky -n 1 --name r 2>full.log; echo $? >full.code
        mount -o remount,size=64m .trialrun
        $0 show r --json >full.json
        $0 resume r --json";
    let (usual, mut command) = (project.command(""), Command::new("unshare"));
    command
        .args(["--mount", "sh", "-c", script])
        .arg(usual.get_program())
        .current_dir(project.path(""));
    command.env_clear().envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let resumed = project.finish(command.output().unwrap()).expect(0);

    let read = |name| fs::read_to_string(project.path(name)).unwrap();
    let (log, statuses) = (read("full.log"), column(&read("full.json").parse().unwrap(), "status"));
    assert!(read("full.code") == "3\n" && log.contains("check that the disk has room"), "{log}");
    let kept = announced(&log, "r");
    assert!(
        (1..20).contains(&kept.len()) && kept.iter().all(|it| statuses[it - 1] == "scored"),
        "{log}"
    );
    assert!(announced(&resumed.stderr, "r").iter().all(|it| !kept.contains(it)));
    assert_eq!(column(&resumed.json(), "score"), [1.0; 20]);
}
