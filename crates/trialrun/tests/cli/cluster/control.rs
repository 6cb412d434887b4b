//! Draining a worker, and stopping or following a run.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::model::USD_A_CALL;
use super::{Model, Servers, Worker, machine, submitter, task};
use crate::runs::{Running, column, eventually, histories};
use crate::support::grade;
use crate::web::Workbench;

const RUN: &str = "run tasks -a tool-loop -m openai/m --name r";

/// A call that was given up is counted too, as unmetered.
fn answered(summary: &Value) -> u64 {
    let count = |name: &str| summary["usage"][name].as_u64().unwrap();
    count("calls") - count("unmetered_calls")
}

#[test]
fn a_worker_drains_on_one_signal_and_hands_back_on_a_second() {
    let Some(servers) = Servers::start() else { return };
    let (project, model) = (submitter(&servers), Model::holding());
    task(&project, "t");
    let [first, second, third] = ["a", "b", "c"]
        .map(|it| model.serve(machine(&servers), it).env("TRIALRUN_PROVIDER_SETTLE_SEC", 0));
    let drain = |worker: &Worker| {
        eventually("two trials wait", || model.holds(worker.name) == 2);
        worker.process.signal(Signal::TERM);
        eventually("it drains", || worker.process.said().contains("is draining"));
        worker.under_way()
    };

    // With no worker yet, the run waits for one. A lost worker would be missed only in ten minutes.
    let project = project.env("TRIALRUN_WORKER_PATIENCE_SEC", 600);
    let submitting = Running::start(&project, &format!("{RUN} -k 6"));
    eventually("it warns", || submitting.said().contains("no worker"));
    let mut a = Worker::start(&first, "a", 2);
    let finished = drain(&a);
    assert!(!a.process.is_over());
    model.answer("a");
    assert_eq!((a.process.exit_code(), a.started()), (Some(0), 2));
    eventually("its results come in with no worker left", || {
        finished.iter().all(|it| histories(&project, "r")[it - 1].score().is_some())
    });

    let mut b = Worker::start(&second, "b", 2);
    let handed_back = drain(&b);
    b.process.signal(Signal::TERM);
    assert_eq!(b.process.exit_code(), Some(0));
    model.forget("b");

    model.allow_all();
    let _c = Worker::start(&third, "c", 2);
    submitting.finish().expect(0);
    for (index, history) in histories(&project, "r").iter().enumerate() {
        let expected: &[_] = match index + 1 {
            number if finished.contains(&number) => &["a"],
            number if handed_back.contains(&number) => &["b", "c"],
            _ => &["c"],
        };
        assert!(
            history.tries.iter().map(|it| it.worker.as_ref().unwrap()).eq(expected),
            "{history:?}"
        );
        assert_eq!(history.score(), Some(1.0));
    }
    assert_eq!(answered(&project.json("show r", 0)["summary"][0]), model.calls());
}

#[test]
fn a_run_is_followed_in_the_workbench_and_cancelled_with_or_without_its_submitter() {
    let Some(servers) = Servers::start() else { return };
    let (project, model) = (submitter(&servers), Model::holding());
    task(&project, "t");
    let machine = model.serve(machine(&servers), "a").env("TRIALRUN_PROVIDER_SETTLE_SEC", 0);
    let (a, bench) = (Worker::start(&machine, "a", 2), Workbench::start(&project));
    let cancel = |scored: u64| {
        project.run("cancel r").expect(0);
        eventually("the worker has stopped", || a.under_way().is_empty());
        model.forget("a");
        let summary = &project.json("show r", 0)["summary"][0];
        let counts = json!([summary["scored"], summary["pending"], answered(summary)]);
        assert_eq!(counts, json!([scored, 8 - scored, model.calls()]));
    };

    model.allow(2);
    let submitting = Running::start(&project, &format!("{RUN} -k 8"));
    eventually("two more wait", || model.holds("a") == 2 && a.finished().len() == 2);
    let progress = || bench.api("/runs/r")["progress"].clone();
    eventually("the workbench shows them", || {
        let (progress, expected) = (progress(), a.under_way());
        let running = progress["running"].as_object().unwrap().keys();
        progress["done"] == 2 && running.map(|it| it.parse::<usize>().unwrap()).eq(expected)
    });
    assert_eq!(progress()["live"], true);
    bench.get(&format!("/trials/r/{}", a.finished().first().unwrap())).is(200, "/app/out.txt");
    cancel(2);
    submitting.finish().expect(130);

    model.allow(1);
    project.run("resume r --detach").expect(0);
    eventually("two more wait", || model.holds("a") == 2 && a.under_way().len() == 2);
    cancel(3);
    let started = a.started();
    servers.wait_until_idle();
    assert_eq!(a.started(), started);

    model.allow_all();
    bench.post("/runs/r/resume", json!({})).is(200, "");
    assert_eq!(bench.ended("r")["summary"][0]["scored"], 8);
}

#[test]
fn a_budget_holds_while_the_submitter_is_away() {
    let Some(servers) = Servers::start() else { return };
    let (project, model) = (submitter(&servers), Model::holding());
    task(&project, "t");
    assert_eq!(project.json(&format!("{RUN} -k 24 --budget 1 --detach"), 0)["detached"], true);
    let [first, second] = ["a", "b"].map(|it| model.serve(machine(&servers), it));
    let _workers = [Worker::start(&first, "a", 2), Worker::start(&second, "b", 2)];
    // A model takes its time, and the overshoot is by time.
    eventually("the run has stopped", || {
        std::thread::sleep(Duration::from_millis(700));
        model.allow(usize::from(model.holds("a") + model.holds("b") > 0));
        servers.is_idle()
    });
    model.allow_all();
    let calls = model.calls();
    assert!((20..=28).contains(&calls), "{calls} calls of five cents");

    let stopped = project.json("resume r", 3);
    assert!(column(&stopped, "status").iter().all(|it| it == "scored" || it == "pending"));
    let cost = stopped["summary"][0]["usage"]["cost_usd"].as_f64().unwrap();
    assert_eq!(((cost / USD_A_CALL).round() as u64, model.calls()), (calls, calls));
    let results = project.json("resume r --budget 100", 0);
    assert_eq!(column(&results, "score"), [1.0; 24]);
    assert_eq!(results["summary"][0]["usage"]["calls"], model.calls());
}

#[test]
fn a_run_is_decided_while_the_submitter_is_away() {
    let Some(servers) = Servers::start() else { return };
    let (project, machine) = (submitter(&servers), machine(&servers));
    let slow = format!("sleep 0.5\n{}", grade("[ -s /app/out.txt ]"));
    (0..40).for_each(|number| drop(task(&project, &format!("t{number}")).test(&slow)));
    let plan = "run tasks -a nop -a oracle --until-decided";
    project.run(&format!("{plan} --name r --detach")).expect(0);
    let a = Worker::start(&machine, "a", 2);
    servers.wait_until_idle();
    let started = a.started();
    assert!((24..60).contains(&started), "{started} of 80");

    let decided = &project.json("resume r", 0)["decided"];
    assert_eq!(decided, &json!({"winner": "oracle", "tasks_used": 12}));
    assert_eq!(decided, &project.json(&format!("{plan} --local -n 8"), 0)["decided"]);
    assert_eq!(a.started(), started);
}
