//! What holds while a server, the bucket or one worker is out of order.

use std::time::Duration;

use rustix::process::Signal;
use trialrun_scripted::{Answer, Request, Server, Tokens};

use super::relay::Relay;
use super::{Model, Servers, Worker, machine, submitter, task};
use crate::runs::{Running, column, eventually, histories};
use crate::support::server::free_port;

const RUN: &str = "run tasks -a tool-loop -m openai/m --name r";

#[test]
fn workers_share_the_budget_without_temporal() {
    let Some(servers) = Servers::start() else { return };
    let (project, relay) = (submitter(&servers), Relay::default());
    task(&project, "t");
    let endless = Server::start_without_history(|request: &Request| {
        let answer = Answer::shell(request, "true").usage(Tokens::new(49_000, 1000));
        answer.delay(Duration::from_millis(400))
    });
    let address = relay.to(servers.temporal);
    let machines = [(); 2].map(|()| {
        let machine = machine(&servers).env("TRIALRUN_CLUSTER", &address);
        machine.env("OPENAI_API_KEY", "not-a-key").env("TRIALRUN_BASE_URL", endless.url())
    });
    let workers = [Worker::start(&machines[0], "a", 1), Worker::start(&machines[1], "b", 1)];
    project.run(&format!("{RUN} -k 2 --budget 2 --detach")).expect(0);
    eventually("both are at work", || workers.iter().all(|it| it.started() == 1));
    let _cut = relay.cut();
    eventually("both have stopped", || workers.iter().all(|it| it.finished().len() == 1));
    let calls = endless.ledger().calls;
    assert!((40..60).contains(&calls), "{calls} calls of five cents; unshared, it would be 80");
}

#[test]
fn a_worker_that_cannot_run_trials_leaves_them_to_one_that_can() {
    let Some(servers) = Servers::start() else { return };
    let (project, model) = (submitter(&servers), Model::holding());
    task(&project, "t");
    let (good, keyless) = (model.serve(machine(&servers), "a"), machine(&servers));
    let _a = Worker::start(&good, "a", 1);
    let submitting = Running::start(&project, &format!("{RUN} -k 12"));
    eventually("a trial waits", || model.holds("a") == 1);
    let sick = Worker::start(&keyless, "sick", 4);
    eventually("it has failed at several", || {
        sick.process.said().matches("a trial is").count() > 3
    });
    model.allow_all();
    submitting.finish().expect(0);
    assert_eq!(column(&project.json("show r", 0), "score"), [1.0; 12]);
}

#[test]
fn a_run_outlives_a_shutdown_and_a_wrong_address_and_is_stopped_without_the_bucket() {
    let (Some(servers), Some(other)) = (Servers::start(), Servers::start()) else { return };
    let (project, model) = (submitter(&servers), Model::holding());
    task(&project, "t");
    let machine = model.serve(machine(&servers), "a").env("TRIALRUN_PROVIDER_SETTLE_SEC", 0);
    let a = Worker::start(&machine, "a", 1);
    let submitting = Running::start(&project, &format!("{RUN} -k 4"));
    eventually("a trial waits", || model.holds("a") == 1);
    submitting.stop(Signal::TERM).expect(-1);
    let elsewhere = format!("resume r --cluster 127.0.0.1:{}", other.temporal);
    project.run(&elsewhere).expect(3).says("this server does not know it");
    model.allow(1);
    eventually("the run goes on", || a.finished().len() == 1 && model.holds("a") == 1);

    let project = project.env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", free_port()));
    project.run("cancel r").expect(2).says("the run is stopping");
    servers.wait_until_idle();
    let project = project.env("AWS_ENDPOINT_URL", &servers.env["AWS_ENDPOINT_URL"]);
    // It collects, and sends nothing anew.
    let results = project.json("resume r --detach", 3);
    assert_eq!(column(&results, "score").iter().filter(|it| **it == 1.0).count(), 1);
    assert_eq!(a.started(), 2);
}

#[test]
fn a_call_that_ends_after_the_next_order_was_sent_is_counted() {
    let Some(servers) = Servers::start() else { return };
    let (project, model) = (submitter(&servers), Model::holding());
    task(&project, "t");
    let machine = model.serve(machine(&servers), "a").env("TRIALRUN_PROVIDER_SETTLE_SEC", 300);
    let a = Worker::start(&machine, "a", 2);
    project.run(&format!("{RUN} --detach")).expect(0);
    eventually("the trial waits", || model.holds("a") == 1);
    servers.terminate_runs();
    let resuming = Running::start(&project, "resume r");
    eventually("it runs again", || model.holds("a") == 2);
    model.allow(1);
    eventually("the first try has ended", || a.log().iter().any(|it| it.1 != "started"));
    model.allow_all();
    resuming.finish().expect(0);
    assert_eq!((histories(&project, "r")[0].usage().calls, model.calls()), (4, 4));
}
