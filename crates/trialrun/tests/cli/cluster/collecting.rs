//! What happens between a run's leaving and its results' coming in.

use std::fs;

use serde_json::json;

use super::relay::Relay;
use super::{Model, Servers, Worker, machine, submitter, task};
use crate::runs::{Running, column, eventually, histories};
use crate::support::Project;
use crate::web::Workbench;

#[test]
fn what_a_lost_worker_spends_after_the_run_has_ended_reaches_its_trial() {
    let Some(servers) = Servers::start() else { return };
    let project = submitter(&servers).env("TRIALRUN_WORKER_PATIENCE_SEC", 8);
    task(&project, "t");
    let (model, relay) = (Model::holding(), Relay::default());
    let [first, second] = ["a", "b"].map(|it| model.serve(machine(&servers), it));
    let first = first
        .env("TRIALRUN_CLUSTER", relay.to(servers.temporal))
        .env("AWS_ENDPOINT_URL", format!("http://{}", relay.to(servers.s3)));
    let a = Worker::start(&first, "a", 1);
    let submitting = Running::start(&project, "run tasks -a tool-loop -m openai/m --name r");
    eventually("the trial waits", || model.holds("a") == 1);
    let cut = relay.cut();
    model.allow_all();
    let _b = Worker::start(&second, "b", 1);
    submitting.finish().expect(0);
    assert!(histories(&project, "r")[0].usage().calls < 4);

    drop(cut);
    eventually("it has filed its try", || !a.finished().is_empty());
    for _ in 0..2 {
        let results = project.json("resume r", 0);
        assert_eq!(column(&results, "score"), [1.0]);
        assert_eq!(results["summary"][0]["usage"]["calls"], model.calls());
        let tries = histories(&project, "r").remove(0).tries;
        let tries = Vec::from_iter(tries.iter().map(|it| (it.worker.as_deref(), it.usage.calls)));
        assert_eq!(tries, [(Some("a"), 2), (Some("b"), 2)]);
    }
}

#[test]
fn a_run_that_is_away_is_kept_until_it_is_collected_cancelled_or_abandoned() {
    let Some(servers) = Servers::start() else { return };
    let (project, machine) = (submitter(&servers), machine(&servers));
    // Too large for the ledger itself.
    task(&project, "t").solve("echo 42 >/app/out.txt; printf %300000s x >/app/large");
    let send = |name: &str| {
        project.run(&format!("run tasks -a oracle --name {name} --detach")).expect(0);
    };

    send("cancelled");
    project.run("gc --delete cancelled").expect(2).says("has results to come");
    let bench = Workbench::start(&project);
    bench.get("/runs/cancelled").is(200, "on the cluster").is(200, "id=\"cancel\"");
    assert_eq!(bench.post("/runs/cancelled/cancel", json!({})).json()["cancelled"], true);
    project.run("gc --delete cancelled").expect(0);

    // A store that cannot take a result is no fault of the trial's.
    send("r");
    let a = Worker::start(&machine, "a", 1);
    servers.wait_until_idle();
    let (blobs, aside) = (project.path(".trialrun/blobs"), project.path("aside"));
    fs::rename(&blobs, &aside).unwrap();
    project.run("resume r --detach").expect(3).says("the run goes on");
    assert!(histories(&project, "r")[0].verdicts.is_empty());
    fs::rename(&aside, &blobs).unwrap();
    assert_eq!((column(&project.json("resume r", 0), "score"), a.started()), (vec![json!(1.0)], 1));

    drop(a);
    send("lost");
    servers.keys().iter().filter(|it| it.contains("blobs/")).for_each(|it| servers.delete(it));
    project.run("resume lost").expect(3).says("--abandon");
    project.run("cancel lost --abandon").expect(0);
    assert_eq!(column(&project.json("resume lost --local", 0), "score"), [1.0]);
}

#[test]
fn a_run_that_the_store_does_not_know_yet_has_nothing_to_collect() {
    let project = Project::new();
    project.task("t");
    project.write("slow/agent.toml", "version = '1'\ninstall = 'sleep 600'\ncommand = 'true'");
    let project = {
        let cache = project.path("cache");
        project.env("TRIALRUN_CACHE", cache.display())
    };
    let preparing = Running::start(&project, "run tasks -a slow --name r");
    eventually("it installs", || preparing.said().contains("install"));
    assert_eq!(project.json("cancel r", 0)["cancelled"], true);
    preparing.finish().expect(130);
}
