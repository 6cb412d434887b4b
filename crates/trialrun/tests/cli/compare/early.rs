//! `run --until-decided`.

use serde_json::json;
use trialrun_analysis::{Results, task_places};
use trialrun_store::Store;

use super::ledger::{Ledger, fault, passes};
use crate::support::Project;

fn forty_tasks() -> Project {
    let project = Project::new();
    (0..40).for_each(|number| drop(project.task(&format!("t{number}"))));
    project
}

#[test]
fn a_decided_run_stops_and_is_complete() {
    let project = forty_tasks();
    let run = project.json("run tasks -a nop -a oracle -k 2 -n 1 --until-decided --name r", 0);
    // Twelve wins of twelve is the first result that a look's level accepts.
    assert_eq!(run["decided"], json!({"winner": "oracle", "tasks_used": 12}));
    let summary = &run["summary"][1];
    assert_eq!(
        json!([summary["mean"], summary["scored"], summary["pending"], summary["bounds"]]),
        json!([1.0, 24, 56, null])
    );
    project.run("show r").says("Decided after 12 of 40 tasks: oracle is better");
    let compared = project.json("compare r:oracle r:nop", 0);
    assert_eq!(
        json!([
            compared["winner"],
            compared["losses"],
            compared["alpha"],
            compared["a"]["missing"]
        ]),
        json!(["a", 12, 0.003, 0])
    );
    let parallel = project.json("run tasks -a nop -a oracle -n 6 --until-decided", 0);
    assert_eq!(parallel["decided"], run["decided"]);
    assert_eq!(project.json("regrade r", 0)["decided"], run["decided"]);
    assert_eq!(project.json("resume r", 0)["summary"][1]["scored"], 24);
}

#[test]
fn a_resumed_run_counts_what_is_stored() {
    let project = forty_tasks();
    project.run("run tasks -a nop -a oracle -n 1 --until-decided --name whole").expect(0);
    // A copy as if it had been killed with a gap among its first tasks.
    let store = Store::open(&project.path(".trialrun")).unwrap();
    let whole = store.run(None).unwrap();
    let (places, histories) = (task_places(&whole), store.histories(&whole).unwrap());
    let mut events = vec![trialrun_core::Event::Began {
        run: trialrun_core::Run { id: "cut".into(), ..whole.clone() }.into(),
        trials: 80,
    }];
    for (slot, mut history) in whole.slots().into_iter().zip(histories) {
        if [0, 1, 3, 4, 9].contains(&places[slot.task]) {
            let (trial, verdict) =
                (history.tries.pop().map(Box::new), history.verdicts.remove(0).into());
            events.push(trialrun_core::Event::Judged { slot, trial, verdict, last: true });
        }
    }
    store.record("cut", &events).unwrap();
    let resumed = project.json("resume cut -n 1", 0);
    assert_eq!([&resumed["decided"]["tasks_used"], &resumed["summary"][0]["scored"]], [12, 12]);
}

#[test]
fn tasks_count_in_the_seeded_order_and_not_as_they_finish() {
    let ledger = Ledger::new();
    let mut run = ledger.plan("r", &["x", "y"], 40, 1);
    run.settings.until_decided = true;
    let places = task_places(&run);
    ledger.record(&run, |slot| {
        if places[slot.task] == 2 { Default::default() } else { passes(slot.agent == 1) }
    });
    assert_eq!(ledger.project.json("show r", 0)["decided"], json!(null));
    let compared = ledger.project.json("compare r", 0);
    assert_eq!(
        json!([compared["winner"], compared["tasks"], compared["missing_could_change"]]),
        json!([null, 2, true])
    );
}

#[test]
fn only_a_fault_that_the_decision_rests_on_leaves_a_run_incomplete() {
    let ledger = Ledger::new();
    for (name, faulted, is_complete) in [("early", 0, false), ("late", 30, true)] {
        let mut run = ledger.plan(name, &["x", "y"], 40, 1);
        run.settings.until_decided = true;
        let places = task_places(&run);
        ledger.record(&run, |slot| {
            if places[slot.task] == faulted { fault() } else { passes(slot.agent == 1) }
        });
        let results = Results::load(&ledger.store, Some(name)).unwrap();
        assert_eq!((results.stop().is_some(), results.is_complete()), (true, is_complete));
    }
}

#[test]
fn it_takes_exactly_two_agents() {
    let project = Project::new();
    project.task("one");
    project.run("run tasks -a nop --until-decided").expect(2).says("exactly two agents");
    project.run("run tasks -a nop -a oracle --until-decided").expect(0).says("Not decided");
}
