//! Limits, with cgroups and without, and how many trials run at once.

use std::process::Command;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Project, User, grade, needs};

/// Root may make cgroups, and the ordinary user may not.
fn projects() -> impl Iterator<Item = Project> {
    [Project::new()].into_iter().chain(User::ordinary().map(Project::of))
}

/// Trial `number` of the run `r`: what `show` says, and its last try.
fn shown(project: &Project, number: usize) -> (Value, Value) {
    let shown = project.json(&format!("show r/{number}"), 0);
    let last = shown["history"].as_array().unwrap().last().unwrap().clone();
    (shown, last)
}

fn lists(list: &Value, name: &str) -> bool {
    list.as_array().unwrap().contains(&json!(name))
}

/// Every task but the last, which is plain, must end at the limit. Gives their tries.
fn hogs_end_alone(project: &Project, run: &Value, limit: &str) -> Vec<Value> {
    let (plain, hogs) = run["trials"].as_array().unwrap().split_last().unwrap();
    assert_eq!((&plain["ended"], &plain["score"]), (&json!("finished"), &json!(1.0)), "{run}");
    let check = |(number, hog): (usize, &Value)| {
        let (shown, last) = shown(project, number);
        assert_eq!((&hog["ended"], &hog["score"]), (&json!("limit"), &json!(0.0)), "{shown}");
        assert!(last["notes"].to_string().contains(limit), "{shown}");
        last
    };
    (1..).zip(hogs).map(check).collect()
}

/// Of three tasks, the one that declares little and the plain one are graded.
fn only_the_first_is_the_machines_fault(run: &Value, lacking: &str) {
    let [undeclared, declared, plain] = [0, 1, 2].map(|it| &run["trials"][it]);
    let said = format!("the machine was short of {lacking}, and `main` ran out");
    assert_eq!(
        (&undeclared["fault"]["message"], &undeclared["score"]),
        (&json!(said), &json!(null)),
        "{run}"
    );
    assert_eq!((&declared["ended"], &declared["score"]), (&json!("limit"), &json!(0.0)), "{run}");
    assert_eq!(plain["score"], 1.0, "{run}");
}

/// Runs the binary under a shell script, which ends by running its arguments.
pub fn wrapped(project: &Project, wrapper: &[&str], line: &str) -> Value {
    let (run, mut command) = (project.command(line), Command::new(wrapper[0]));
    command.args(&wrapper[1..]).arg(run.get_program()).args(run.get_args()).arg("--json");
    command.envs(run.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = command.current_dir(project.path("")).output().unwrap();
    project.finish(output).json()
}

/// Runs the binary in a memory cgroup of its own, as a cluster's job or a container would.
fn within_memory(project: &Project, megabytes: u32, line: &str) -> Option<Value> {
    let table = std::fs::read_to_string("/proc/self/cgroup").unwrap();
    let own = table.lines().find_map(|it| Some(it.split_once(":memory:")?.1));
    // Under v2, only the top group can have both processes and limited groups below it.
    let (parent, setting) = match own {
        Some(own) => (format!("/sys/fs/cgroup/memory{own}"), "memory.limit_in_bytes"),
        None => ("/sys/fs/cgroup".into(), "memory.max"),
    };
    let limited = |it: &tempfile::TempDir| it.path().join(setting).exists();
    let group =
        needs("a memory cgroup to write to", tempfile::tempdir_in(parent).ok().filter(limited))?;
    std::fs::write(group.path().join(setting), format!("{megabytes}M")).unwrap();
    let join = format!("echo $$ >{}/cgroup.procs && exec \"$@\"", group.path().display());
    let run = wrapped(project, &["sh", "-c", &join, "sh"], line);
    std::fs::remove_dir(group.keep()).unwrap();
    Some(run)
}

#[test]
fn a_memory_hog_ends_only_its_own_trial() {
    for project in projects() {
        let task = |name| project.task(name).set("environment.memory_mb = 64");
        task("hog").solve("(head -c 300M /dev/zero; sleep 2) | tail >/dev/null");
        task("hog-in-parts").solve(
            "for _ in 1 2 3 4 5 6; do (head -c 30M /dev/zero; sleep 2) | tail >/dev/null & done
             for job in $(jobs -p); do wait $job || exit; done; exit 1",
        );
        task("plain");
        let run = project.json("run tasks -a oracle --name r", 0);
        let isolation = &hogs_end_alone(&project, &run, "memory")[0]["isolation"];
        let held = ["enforced", "watched"].map(|it| lists(&isolation[it], "memory"));
        assert!(held[0] != held[1], "{isolation}");
    }
}

#[test]
fn watching_counts_the_memory_that_is_held_and_no_more() {
    let Some(project) = User::ordinary().map(Project::of) else { return };
    let Some(project) = project.with_debian() else { return };
    let task = |name, code: &str| {
        let script = format!("python3 -c 'import mmap, os, time\n{code}' && echo 42 >out.txt");
        project.task(name).dockerfile("").set("environment.memory_mb = 64").solve(&script);
    };
    let fill = "\nfor _ in range(100): os.write(file, bytes(1 << 20))\ntime.sleep(100)";
    task("hog-nameless", &format!("file = os.memfd_create(\"x\"){fill}"));
    task("hog-shm", &format!("file = os.open(\"/dev/shm/x\", os.O_CREAT | os.O_RDWR){fill}"));
    task(
        "plain",
        "unused = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE); shared = b\"x\" * (30 << 20)\n\
         os.fork(); os.fork(); time.sleep(1)",
    );
    // A judge that is slow enough to be sampled is not killed for the files that stay in memory.
    let test = format!("#!/bin/bash\nsleep 0.5\n{}", grade("! rm /dev/shm/x"));
    project.write("tasks/hog-shm/tests/test.sh", test);
    let run = project.json("run tasks -a oracle --name r", 0);
    assert!(lists(&hogs_end_alone(&project, &run, "memory")[0]["isolation"]["watched"], "memory"));
}

#[test]
fn a_process_hog_ends_only_its_own_trial() {
    for project in projects() {
        let compose = "services:\n  main:\n    pids_limit: 20\n";
        let task = |name| project.task(name).file("environment/docker-compose.yaml", compose);
        task("hog").solve("exec sh -c 'for i in $(seq 26); do sleep 3 & done; wait; exit 1'");
        task("plain");
        let run = project.json("run tasks -a oracle --name r", 0);
        let isolation = &hogs_end_alone(&project, &run, "process")[0]["isolation"];
        let held = ["enforced", "watched"].map(|it| lists(&isolation[it], "process count"));
        assert!(held[0] != held[1], "{isolation}");
    }
}

#[test]
fn a_disk_hog_ends_only_its_own_trial() {
    for project in projects() {
        let task = |name| project.task(name).set("environment.storage_mb = 20");
        task("hog").solve("head -c 40M /dev/zero >/tmp/big; sleep 100");
        task("hog-deleted").solve("exec 3>big; rm big; head -c 40M /dev/zero >&3; sleep 100");
        task("hog-of-files").solve("seq 6000 | xargs touch; sleep 100");
        // Links and holes take no room, and the judge has room of its own.
        task("plain")
            .solve("head -c 15M /dev/zero >a; ln a b; truncate -s 1G c; sleep 0.3")
            .test(&format!("head -c 15M /dev/zero >/tmp/d; sleep 0.3\n{}", grade("true")));
        let run = project.json("run tasks -a oracle --name r", 0);
        let hog = &hogs_end_alone(&project, &run, "storage")[0];
        assert!(lists(&hog["isolation"]["watched"], "storage"));
        assert!(hog["peak"]["storage_mb"].as_u64() > Some(20), "{hog}");
        let said = "trialrun: killed at the sandbox's limit of 20 MB of storage\n";
        assert_eq!(shown(&project, 1).0["agent_output"], said);
    }
}

#[test]
fn a_machine_that_is_short_of_memory_keeps_some_and_blames_no_agent() {
    let project = Project::new();
    project.task("hog").solve("(head -c 550M /dev/zero; sleep 100) | tail");
    let hog = project.task("hog-declared").set("environment.memory_mb = 32");
    hog.solve("(head -c 60M /dev/zero; sleep 2) | tail >/dev/null");
    project.task("plain");
    let Some(run) = within_memory(&project, 600, "run tasks -a oracle -r 0") else { return };
    only_the_first_is_the_machines_fault(&run, "memory");
}

#[test]
fn a_disk_that_is_short_of_room_keeps_some_and_blames_no_agent() {
    let Some(()) = needs("root", (User::current().uid == 0).then_some(())) else { return };
    let project = Project::new();
    let cache = project.path("small");
    let project = project.env("TRIALRUN_CACHE", cache.display());
    project.task("hog").solve("exec 3>big; rm big; head -c 350M /dev/zero >&3; sleep 100");
    let hog = project.task("hog-declared").set("environment.storage_mb = 5");
    hog.solve("head -c 10M /dev/zero >big; sleep 100");
    project.task("plain");
    let mount = "mkdir small && mount -t tmpfs -o size=400m none small && exec \"$@\"";
    let run =
        wrapped(&project, &["unshare", "-m", "sh", "-c", mount, "sh"], "run tasks -a oracle -r 0");
    only_the_first_is_the_machines_fault(&run, "storage");
}

#[test]
fn a_cache_on_an_overlay_is_refused_with_the_fix() {
    let Some(()) = needs("root", (User::current().uid == 0).then_some(())) else { return };
    let project = Project::new();
    let cache = project.path("merged");
    let project = project.env("TRIALRUN_CACHE", cache.display()).env("TRIALRUN_SANDBOX", "native");
    let mount = "mkdir merged && mount -t tmpfs none merged && cd merged && mkdir l u w &&
        mount -t overlay -o lowerdir=l,upperdir=u,workdir=w none $PWD && cd .. && exec \"$@\"";
    let found =
        wrapped(&project, &["unshare", "-m", "sh", "-c", mount, "sh"], "doctor").to_string();
    assert!(found.contains("on an overlay") && found.contains("-v /trialrun-cache"), "{found}");
}

#[test]
fn a_task_with_one_processor_counts_one_and_its_peak_use_is_recorded() {
    for project in projects() {
        project.task("one").set("environment.cpus = 1\nenvironment.memory_mb = 256").solve(
            "nproc; getconf _NPROCESSORS_ONLN; cat /proc/self/oom_score_adj
             head -c 5M /dev/zero >file; sleep 9 & sleep 9 &
             (head -c 50M /dev/zero; sleep 2) | tail >/dev/null",
        );
        project.run("run tasks -a oracle --name r").expect(0);
        let (shown, last) = shown(&project, 1);
        assert_eq!(shown["agent_output"], "1\n1\n1000\n");
        let peak = |name| last["peak"][name].as_f64().unwrap();
        assert!((50.0..70.0).contains(&peak("memory_mb")), "{last}");
        assert!((5.0..8.0).contains(&peak("processes")) && peak("storage_mb") == 6.0, "{last}");
        assert!(peak("cpu_sec") > 0.0 && peak("cpu_sec") < 2.0, "{last}");
        let held = ["enforced", "not_enforced"].map(|it| lists(&last["isolation"][it], "cpus"));
        assert!(held[0] != held[1], "{last}");
    }
}

#[test]
fn what_dockers_default_profile_refuses_is_refused() {
    let Some(project) = Project::new().with_debian() else { return };
    let is_x86 = cfg!(target_arch = "x86_64").then_some(());
    let Some(()) = needs("x86-64", is_x86) else { return };
    project.task("calls").dockerfile("").solve(
        "python3 - <<END
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
for name, *call in [('inet', 41, 2, 1, 0), ('alg', 41, 38, 5, 0), ('vsock', 41, 40, 1, 0),
        ('family 46', 41, 46, 1, 0), ('linux32', 135, 8), ('no randomising', 135, 0x40000),
        ('get_mempolicy', 239, 0, 0, 0, 0, 0), ('fanotify', 300, 0x200, 0), ('io_uring', 425, 1, 0),
        ('keyctl', 250, 0, -3, 0), ('sysfs', 139, 3), ('mount namespace', 272, 0x20000),
        ('fsopen', 430, 0, 0), ('sethostname', 170, 0, 0), ('newer', 468, 0, 0, 0, 0, 0)]:
    failed = libc.syscall(*map(ctypes.c_long, call)) < 0
    print(name, errno.errorcode[ctypes.get_errno()] if failed else 'allowed')
END",
    );
    project.run("run tasks -a oracle --name r").expect(0);
    assert_snapshot!(shown(&project, 1).0["agent_output"].as_str().unwrap(), @r"
    inet allowed
    alg EPERM
    vsock EPERM
    family 46 EPERM
    linux32 allowed
    no randomising EPERM
    get_mempolicy EPERM
    fanotify EPERM
    io_uring EPERM
    keyctl EPERM
    sysfs EPERM
    mount namespace EPERM
    fsopen EPERM
    sethostname EPERM
    newer ENOSYS
    ");
}

/// The most of the run's first `count` agents that were at work at one moment.
fn most_at_once(project: &Project, count: usize) -> usize {
    let span = |number| {
        let times = shown(project, number).0["agent_output"].as_str().unwrap().to_owned();
        times.lines().map(|it| it.parse().unwrap()).collect::<Vec<f64>>()
    };
    let spans: Vec<_> = (1..=count).map(span).collect();
    let during = |moment| spans.iter().filter(|it| (it[0]..it[1]).contains(&moment)).count();
    spans.iter().map(|it| during(it[0])).max().unwrap()
}

#[test]
fn trials_are_admitted_by_memory_unless_a_number_is_given() {
    for (flag, large_at_once) in [("", 1), ("-n 3", 2)] {
        let project = Project::new();
        for (name, megabytes) in [("large-1", 600), ("large-2", 600), ("small", 100)] {
            project
                .task(name)
                .set(&format!("environment.memory_mb = {megabytes}"))
                .solve("date +%s.%N; sleep 2; date +%s.%N");
        }
        let line = format!("run tasks -a oracle --name r {flag}");
        let Some(_) = within_memory(&project, 1000, &line) else { return };
        assert_eq!([2, 3].map(|it| most_at_once(&project, it)), [large_at_once, large_at_once + 1]);
    }
}

#[test]
fn two_hundred_trials_run_sixty_four_at_a_time() {
    let project = Project::new();
    project.task("plain").set("environment.network_mode = 'public'");
    let summary = &project.json("run tasks -a oracle -k 200 -n 64 -r 0", 0)["summary"][0];
    assert_eq!((&summary["mean"], &summary["scored"]), (&json!(1.0), &json!(200)));
}

#[test]
fn the_quick_start_needs_no_privilege_and_says_what_isolation_it_got() {
    for (user, has_users) in [(User::ordinary(), true), (User::nobody(), false)] {
        let Some(project) = user.map(Project::of) else { continue };
        let run = project.json("run builtin:smoke -a oracle --name r", 0);
        assert_eq!(run["summary"][0]["mean"], 1.0);
        let isolation = &shown(&project, 1).1["isolation"];
        assert_eq!(isolation["provider"], "native");
        assert!(["files", "network"].iter().all(|it| lists(&isolation["enforced"], it)));
        assert!(lists(&isolation[if has_users { "enforced" } else { "not_enforced" }], "users"));
        project.run("doctor").says("files, network, processes").says("cpus");
    }
}
