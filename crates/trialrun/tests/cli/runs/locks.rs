use std::fs;

use insta::assert_snapshot;

use super::{column, store, with_tasks};
use crate::support::{Project, grade};

fn with_run() -> Project {
    let project = with_tasks(2);
    project.agent("mine", "echo 42 >/app/out.txt");
    project.run("run tasks -a mine -k 2 --seed 7 --max-calls 3 --name r").expect(0);
    project.run("lock r -o r.lock").expect(0);
    project
}

#[test]
fn a_lock_runs_what_it_names_whatever_became_of_the_sources() {
    let project = with_run();
    project.agent("mine", "true").task("t0").test(&grade("false"));
    for (lock, name) in [("r.lock", "a"), ("r", "b")] {
        let results = project.json(&format!("run --locked {lock} --name {name}"), 0);
        assert_eq!(column(&results, "score"), [1.0; 4]);
        assert_eq!(project.json(&format!("lock {name}"), 0), project.json("lock r", 0));
    }
    assert_snapshot!(project.run("run --locked r.lock --store other"), @r"
    exit 2
    --- stdout
    --- stderr
    error: this machine lacks what the lock names:
        task `t0` is not in the store, and [PROJECT]/tasks/t0 has another judge
        the files of agent `mine` are not in the store, nor at [PROJECT]/mine
      hint: restore the sources, or `trialrun import` an archive of a run that used them
    ");
}

#[test]
fn a_lock_moves_with_its_sources() {
    let (project, elsewhere) = (with_run(), Project::new());
    fs::create_dir(elsewhere.path("checkout")).unwrap();
    for name in ["tasks", "mine", "r.lock"] {
        fs::rename(project.path(name), elsewhere.path("checkout").join(name)).unwrap();
    }
    assert_eq!(column(&elsewhere.json("run --locked checkout/r.lock", 0), "score"), [1.0; 4]);
    let [then, now] = [&project, &elsewhere].map(|it| store(it).run(None).unwrap());
    assert_eq!(
        (then.agents, then.seed, then.tasks[0].image),
        (now.agents, now.seed, now.tasks[0].image)
    );
}

#[test]
fn locks_of_tasks_and_of_agents_go_together() {
    let project = with_tasks(2);
    project.agent("mine", "echo 42 >/app/out.txt");
    project.run("lock tasks/t0 -o task.lock").expect(0);
    project.run("lock mine -o agent.lock").expect(0);
    project.agent("mine", "true").task("t0").test(&grade("false"));
    let scores = |line: &str| column(&project.json(&format!("run {line}"), 0), "score");
    assert_eq!(scores("--locked task.lock --locked agent.lock -k 2"), [1.0; 2]);
    assert_eq!(scores("--locked task.lock -a oracle -a mine"), [1.0, 0.0]);
    assert_eq!(scores("tasks --locked agent.lock"), [0.0, 1.0]);
    project.run("run --locked task.lock").expect(2).says("there is no agent to run");
}

#[test]
fn what_would_change_a_lock_is_refused() {
    let project = with_run();
    for more in ["tasks", "-a nop", "-k 3", "-m openai/m", "-i t0", "--max-calls 4", "--seed 1"] {
        project.run(&format!("run --locked r {more}")).expect(2).says("would change what --locked");
    }
    let edited = |pointer: &str, value: serde_json::Value| {
        let mut lock = project.json("lock r", 0);
        *lock.pointer_mut(pointer).unwrap() = value;
        project.write("edited.lock", lock.to_string()).run("run --locked edited.lock").expect(2)
    };
    edited("/tasks/0/image", "0".repeat(64).into())
        .says("image 000000000000 of `t0`: making it here");
    edited("/settings/allow_env", ["HOME"].into()).says("give --allow-env HOME");
    edited("/settings/base_url", "http://example.invalid".into()).says("give --base-url");
    edited("/trialrun_lock", 2.into()).says("a newer trialrun");
    edited("/attempts", 0.into()).says("no run could have had this lock");
    edited("/tasks/0/judge", "short".into()).says("edited.lock:1: this is not a lock");
    assert_eq!(store(&project).runs().unwrap().len(), 1);
}

#[test]
fn an_imported_agent_gets_no_variable_without_leave() {
    let project = with_tasks(1).env("TOKEN", "a-long-secret");
    project.write("asks/agent.toml", "command = 'true'\nenv.TOKEN = '${TOKEN}'");
    project.run("run tasks -a asks --name r --store theirs").expect(0);
    project.run("export r -o r.tar.zst --store theirs").expect(0);
    project.run("import r.tar.zst").expect(0);
    for line in ["run --locked r", "run tasks -a nop -k 2 --baseline r", "resume r -k 2"] {
        project.run(line).expect(2).says("give --allow-env TOKEN");
        project.run(&format!("{line} --allow-env TOKEN")).expect(0);
    }
}
