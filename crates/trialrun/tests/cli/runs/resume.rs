use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::json;
use trialrun_core::Wave;
use trialrun_scripted::Server;

use super::{
    Running, column, eventually, histories, processes, solving, store, with_model, with_tasks,
};
use crate::support::{Project, grade};

#[test]
fn only_faults_run_again_and_never_an_honest_zero() {
    let project = with_tasks(99);
    project.task("unbuilt").set("environment.docker_image = 'absent:1'");
    project.agent("coin", "[ $((RANDOM % 2)) = 0 ] && echo 42 >/app/out.txt; true");
    let first = project.json("run tasks -a coin -k 3 --name r", 3);
    assert_eq!([&first["summary"][0]["scored"], &first["summary"][0]["faults"]], [297, 3]);
    assert!(column(&first, "score").contains(&json!(0.0)));
    let before = histories(&project, "r");

    project.run("resume r --image-alias absent:1=host -n 1").expect(0).says("run r: 3 trials");
    let after = histories(&project, "r");
    assert_eq!(before[..297], after[..297]);
    assert!(after[297..].iter().all(|it| it.score().is_some()));
    project.run("resume r").expect(0).says("nothing is left to run");
    assert_eq!(histories(&project, "r"), after);
}

/// Its judge gives no verdict until `GRADER` is `working`.
fn with_broken_judge() -> Project {
    let project = Project::new();
    let test = format!("[ $GRADER = working ] || exit 1\n{}", grade("[ -e /app/out.txt ]"));
    project.task("t").set("verifier.env.GRADER = '${GRADER}'").test(&test);
    project.env("GRADER", "out-of-order")
}

#[test]
fn a_judges_fault_costs_no_second_try_of_the_agent() {
    let server = Server::start(solving);
    let project = with_model(with_broken_judge(), &server);
    project.run("run tasks -a tool-loop -m openai/m --allow-env GRADER -r 0 --name r").expect(3);
    let project = project.env("GRADER", "working");
    let results = project.json("resume r", 0);
    assert_eq!([column(&results, "score"), column(&results, "tries")], [[json!(1.0)], [json!(1)]]);
    assert_eq!(server.ledger().calls, 2);
}

#[test]
fn an_agent_whose_processes_are_gone_runs_again() {
    let project = with_broken_judge();
    project.agent("server", "touch /app/out.txt; nohup sleep 100 >/dev/null 2>&1 &");
    project.run("run tasks -a server --allow-env GRADER -r 0 --name r").expect(3);
    assert_eq!(column(&project.env("GRADER", "working").json("resume r", 0), "tries"), [2]);
}

#[test]
fn an_interrupted_judge_alone_runs_again() {
    let project = Project::new();
    let test = format!("sleep ${{PAUSE#for-}}\n{}", grade("[ -e /app/out.txt ]"));
    project.task("t").set("verifier.env.PAUSE = '${PAUSE}'").test(&test);
    let project = project.env("PAUSE", "for-100.5");
    let running = Running::start(&project, "run tasks -a oracle --allow-env PAUSE --name r");
    eventually("the judge runs", || processes::has_descendant(&running, "sleep 100.5"));
    running.stop(Signal::INT).expect(130);
    let results = project.env("PAUSE", "for-0.000").json("resume r", 0);
    assert_eq!([column(&results, "score"), column(&results, "tries")], [[json!(1.0)], [json!(1)]]);
}

#[test]
fn changed_inputs_are_refused_with_a_diff() {
    let project = with_tasks(2);
    project.agent("mine", "echo 42 >/app/out.txt");
    project.run("run tasks -a mine --name r").expect(0);
    project.task("t0").file("instruction.md", "Write 43.\n").set("agent.timeout_sec = 5");
    project.task("t1").test(&grade("false"));
    project.agent("mine", "true").write("mine/notes.md", "new");
    assert_snapshot!(project.run("resume r -k 2"), @r#"
    exit 2
    --- stdout
    --- stderr
    error: inputs have changed since run `r` was locked:
        agent `mine`: main.sh has changed
        agent `mine`: notes.md is new
        task `t0`: agent_timeout_sec: 120.0 -> 5.0
        task `t0`: instruction: "Write the answer to /app/out.txt.\n" -> "Write 43.\n"
        judge of `t1`: test.sh has changed
      hint: `trialrun resume r --locked` goes on with the stored copies, and `trialrun regrade r` takes up a changed judge; for the rest, start a new run
    "#);
    assert_eq!(histories(&project, "r").len(), 2);
    assert_eq!(column(&project.json("resume r -k 2 --locked", 0), "score"), [1.0; 4]);
}

#[test]
fn another_model_or_limit_is_refused_and_another_pace_is_not() {
    let server = Server::start(solving);
    let project = with_model(with_tasks(1), &server);
    project.run("run tasks -a tool-loop -m openai/m --max-calls 5 -n 1 --name r").expect(0);
    assert_snapshot!(project.run("resume r -k 2 -m openai/other --max-calls 6 --max-tokens 9"), @r"
    exit 2
    --- stdout
    --- stderr
    error: inputs have changed since run `r` was locked:
        --max-tokens: none -> 9
        --max-calls: 5 -> 6
        model: openai/m -> openai/other
      hint: keep the settings that it was locked with, or start a new run
    ");
    project.run("resume r -k 2 -m openai/m --max-calls 5 -n 7").expect(0);
    assert_eq!(server.ledger().calls, 4);
}

#[test]
fn another_image_is_refused() {
    let Some(project) = Project::new().with_debian() else { return };
    project.task("t").set("environment.docker_image = 'debian:bookworm-slim'");
    project.run("run tasks -a oracle --name r").expect(0);
    project.run("resume r -k 2 --image-alias *=host").expect(2).says("image of `t`: ");
    let before = store(&project).run(None).unwrap().tasks;
    project.run("resume r -k 2 --image-alias *=host --locked").expect(0);
    assert_eq!(store(&project).run(None).unwrap().tasks, before);
}

#[test]
fn a_run_outlives_its_sources() {
    let project = with_tasks(1);
    project.agent("mine", "echo 42 >/app/out.txt").run("run tasks -a mine --name r").expect(0);
    ["tasks", "mine"].iter().for_each(|it| std::fs::remove_dir_all(project.path(it)).unwrap());
    assert_eq!(column(&project.json("resume r -k 2", 0), "score"), [1.0; 2]);
}

#[test]
fn each_extension_is_a_wave_and_renumbers_nothing() {
    let project = with_tasks(3);
    project.run("run tasks -x t1 -a oracle -a nop --name r").expect(0);
    let before = histories(&project, "r");
    project.run("resume r -k 2").expect(0).says("run r: 4 trials").says("look 2");
    project.run("resume r tasks").expect(0).says("run r: 4 trials").says("look 3");
    project.run("resume r tasks -k 2").expect(0).says("nothing is left");
    project.run("resume r -k 1").expect(2).says("already has 2 attempts");
    project.run("resume r -k 4000000").expect(2).says("at most 10000000");
    let waves = [(2, 1), (2, 2), (3, 2)].map(|(tasks, attempts)| Wave::even(tasks, attempts));
    assert_eq!(store(&project).run(None).unwrap().waves, waves);
    assert_eq!(histories(&project, "r")[..4], before);
}

#[test]
fn a_run_has_one_writer() {
    let project = with_tasks(1);
    let first = Running::start(project.agent("slow", "sleep 100"), "run tasks -a slow --name r");
    eventually("the run begins", || first.said().contains("run r: 1 trial"));
    project.run("resume r").expect(2).says("is being written by process");
    project.run("run tasks -a nop --name r").expect(2).says("is being written by process");
    first.stop(Signal::TERM).expect(130);
}

#[test]
fn runs_and_readers_share_a_store() {
    let project = with_tasks(4);
    let line = |number| format!("run tasks -a oracle -a nop -k 3 -n 2 --name r{number}");
    let mut runs: Vec<_> = (0..4).map(|it| Running::start(&project, &line(it))).collect();
    eventually("a run begins", || runs[0].said().contains("run r0: "));
    while !runs.iter_mut().all(Running::is_over) {
        for run in project.json("list runs", 0)["runs"].as_array().unwrap() {
            let shown =
                project.run(&format!("show {} --json", run["run"].as_str().unwrap())).json();
            assert_eq!(column(&shown, "id").len(), 24);
        }
    }
    for (number, run) in runs.into_iter().enumerate() {
        run.finish().expect(0);
        let trials = histories(&project, &format!("r{number}"));
        assert!(trials.iter().all(|it| it.tries.len() == 1));
        assert_eq!(
            trials.iter().flat_map(|it| it.score()).collect::<Vec<_>>(),
            [1.0, 0.0].repeat(12)
        );
    }
}

#[test]
fn a_sidecar_is_no_drift_until_it_changes() {
    let project = with_tasks(1);
    let compose = |services: &str| {
        project.write("tasks/t0/environment/docker-compose.yaml", format!("services:\n{services}"))
    };
    let sidecar = |name: &str, seconds: u32| {
        format!("  {name}: {{image: host, command: [sleep, '{seconds}']}}\n")
    };
    compose(&sidecar("db", 100)).run("run tasks -a oracle --name r").expect(0);
    project.run("resume r -k 2").expect(0);
    project.run("run --locked r").expect(0);
    let refused = compose(&(sidecar("cache", 100) + &sidecar("db", 99))).run("resume r -k 3");
    refused.expect(2).says("sidecar `cache` is new").says("sidecars.db.service.command.2");
}
