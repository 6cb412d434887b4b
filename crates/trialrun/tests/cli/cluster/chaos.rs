//! One run through every kind of failure, each while trials are under way.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;
use trialrun_core::{History, Status};

use super::model::USD_A_CALL;
use super::relay::Relay;
use super::{Model, Servers, Worker, machine, submitter, task};
use crate::runs::{Running, column, eventually, histories, store, within};
use crate::support::{Project, grade};

const PATIENCE_SEC: u64 = 8;

#[test]
fn a_run_outlives_its_workers_its_server_and_its_submitter() {
    chaos(Size { tasks: 10, attempts: 7, slots: 2 });
}

#[test]
#[ignore = "takes many minutes"]
fn five_thousand_trials_do() {
    chaos(Size { tasks: 50, attempts: 50, slots: 4 });
}

/// Two agents attempt each task: one that uses the model, and `oracle`.
struct Size {
    tasks: usize,
    attempts: usize,
    /// Of each worker.
    slots: usize,
}

/// Each that passes has a score of its own, so that a verdict filed under another trial shows.
fn write_tasks(project: &Project, count: usize) {
    for number in 0..count {
        let task = task(project, &format!("t{number}"));
        match number {
            1 => task.test("echo 7 >/logs/verifier/reward.txt"),
            _ if number % 4 == 2 => {
                task.solve("echo 43 >/app/out.txt").test(&grade("[ \"$(cat /app/out.txt)\" = 43 ]"))
            }
            _ => task.test(&format!(
                "r=0; [ \"$(cat /app/out.txt)\" != 42 ] || r=0.{:02}\n\
                 echo $r >/logs/verifier/reward.txt",
                99 - number
            )),
        };
    }
}

fn chaos(Size { tasks, attempts, slots }: Size) {
    let Some(servers) = Servers::start() else { return };
    let project = submitter(&servers).env("TRIALRUN_WORKER_PATIENCE_SEC", PATIENCE_SEC);
    write_tasks(&project, tasks);
    let (model, relay) = (Model::holding(), Relay::default());
    let [first, second, third] = ["a", "b", "c"].map(|it| model.serve(machine(&servers), it));
    let second = second
        .env("TRIALRUN_CLUSTER", relay.to(servers.temporal))
        .env("AWS_ENDPOINT_URL", format!("http://{}", relay.to(servers.s3)));
    let mut a = Worker::start(&first, "a", slots);
    let (b, c) = (Worker::start(&second, "b", slots), Worker::start(&third, "c", slots));

    // With a short queue, a lost trial's turn comes again long before the end.
    let plan = format!("run tasks -a tool-loop -a oracle -m openai/m -k {attempts}");
    let submitting = Running::start(&project, &format!("{plan} --name r -n {}", 6 * slots));
    let long = Duration::from_secs(90 + (tasks * attempts / 5) as u64);
    let all_wait = |workers: &[&Worker]| {
        within(long, "every worker is full of trials that wait for the model", || {
            workers.iter().all(|it| model.holds(it.name) == slots)
        });
        let numbers = BTreeSet::from_iter(workers.iter().flat_map(|it| it.under_way()));
        assert_eq!(numbers.len(), slots * workers.len());
        numbers
    };
    let go_on = |workers: &[&Worker]| {
        model.allow(tasks * attempts / 12);
        all_wait(workers)
    };
    // A lost worker's last quarter of a second of spending is in no trial.
    let let_spending_be_filed = || std::thread::sleep(Duration::from_secs(2));

    go_on(&[&a, &b, &c]);
    let_spending_be_filed();
    let killed = a.under_way();
    a.process.signal(Signal::KILL);
    eventually("the worker is dead", || a.process.is_over());
    model.forget("a");
    let a = Worker::start(&first, "a", slots);
    all_wait(&[&a]);

    go_on(&[&a, &b, &c]);
    let_spending_be_filed();
    let (cut, cut_off) = (relay.cut(), b.under_way());
    // It goes on spending, and finishes its trials, with nobody to tell.
    model.answer("b");
    std::thread::sleep(Duration::from_secs(PATIENCE_SEC + 2));
    while !cut_off.is_subset(&(&a.finished() | &c.finished())) {
        all_wait(&[&a, &c]);
        model.allow(1);
    }
    drop(cut);
    all_wait(&[&b]);

    let without_server = go_on(&[&a, &b, &c]);
    servers.kill_temporal();
    ["a", "b", "c"].iter().for_each(|it| model.answer(it));
    eventually("the server is back", || servers.temporal_starts() == 2);
    all_wait(&[&a, &b, &c]);

    let without_submitter = go_on(&[&a, &b, &c]);
    let before = submitting.stop(Signal::KILL).expect(-1);
    let unrecorded = histories(&project, "r");
    assert!(without_submitter.iter().all(|it| unrecorded[it - 1].status() == Status::Pending));
    assert!(unrecorded.iter().any(|it| it.status() == Status::Scored), "{before}");
    ["a", "b", "c"].iter().for_each(|it| model.answer(it));
    assert!(go_on(&[&a, &b, &c]).is_disjoint(&without_submitter), "the run went on by itself");

    let mut resuming = Running::start(&project, "resume r");
    model.allow_all();
    within(long * 3, "the run ends", || resuming.is_over());
    let after = resuming.finish().expect(3);

    let (results, all) = (project.json("show r", 0), histories(&project, "r"));
    assert_eq!(all.len(), 2 * tasks * attempts);
    let workers = |history: &History| {
        Vec::from_iter(history.tries.iter().map(|it| it.worker.clone().unwrap()))
    };
    for history in killed.iter().map(|it| &all[it - 1]) {
        assert!(history.tries.len() > 1 && workers(history)[0] == "a", "{history:?}");
        assert_eq!(history.tries[0].usage.calls, 1, "what the lost try had spent");
    }
    for history in cut_off.iter().map(|it| &all[it - 1]) {
        assert!(history.tries.len() > 1, "{history:?}");
        assert!(workers(history).contains(&"b".into()), "{history:?}");
    }
    assert!(without_server.iter().all(|it| all[it - 1].status() != Status::Pending));
    let used = BTreeSet::from_iter(all.iter().filter_map(|it| workers(it).pop()));
    assert!(used.iter().eq(["a", "b", "c"]));

    // None is counted or announced twice.
    for history in &all {
        let scored = history.verdicts.iter().filter(|it| it.status == Status::Scored).count();
        assert_eq!(scored, usize::from(history.status() == Status::Scored), "{history:?}");
    }
    let said = before.stderr + &after.stderr;
    let scores = said.lines().filter(|it| it.contains("] r/") && it.ends_with(char::is_numeric));
    let announced = Vec::from_iter(scores.map(|it| it.split(' ').nth(1).unwrap()));
    assert_eq!(BTreeSet::from_iter(&announced).len(), announced.len(), "{said}");
    assert!(announced.len() > all.len() / 2, "{said}");

    let spent = trialrun_engine::rerun::spent_usd(&store(&project), "r").unwrap();
    assert_eq!((spent / USD_A_CALL).round() as u64, model.calls(), "{said}");
    let in_trials: u64 = all.iter().map(|it| it.usage().calls - it.usage().unmetered_calls).sum();
    assert_eq!(in_trials, model.calls(), "{said}");
    let repeated = model.calls() as usize - 2 * tasks * attempts;
    assert!(repeated >= killed.len() + 2 * cut_off.len(), "{repeated}");
    eprintln!("{} calls, {repeated} of them in lost tries; {in_trials} in trials", model.calls());

    let project = model.serve(project, "here");
    let local = project.json(&format!("{plan} --local --store local"), 3);
    for field in ["task", "agent", "attempt", "status", "score", "ended"] {
        assert_eq!(column(&results, field), column(&local, field), "{field}");
    }
    let scores = BTreeSet::from_iter(column(&results, "score").iter().map(Value::to_string));
    assert!(["null", "0.0", "1.0", "0.99"].iter().all(|it| scores.contains(*it)), "{scores:?}");
}
