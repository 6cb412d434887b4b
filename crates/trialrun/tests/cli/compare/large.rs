//! Runs that are read in batches, and on several threads.

use serde_json::json;
use trialrun_core::Wave;

use super::ledger::{Ledger, fault, passes};

#[test]
fn any_trial_of_an_extended_run_is_found_without_the_others() {
    let mut run = Ledger::new().plan("r", &["x", "y"], 3, 1);
    run.waves = vec![
        Wave::even(2, 1),
        Wave { tasks: 3, attempts: 3, each: vec![1, 3, 2] },
        Wave::even(3, 3),
    ];
    let attempts = [(0, 1), (1, 1), (1, 2), (1, 3), (2, 1), (2, 2), (0, 2), (0, 3), (2, 3)];
    let expected =
        attempts.iter().flat_map(|(task, attempt)| [0, 1].map(|it| (*task, *attempt, it)));
    let slots = run.slots();
    assert!(slots.iter().map(|it| (it.task, it.attempt, it.agent)).eq(expected));
    for (number, slot) in (1..).zip(&slots) {
        assert_eq!((slot.number, run.slot(number).unwrap()), (number, *slot));
        assert!(run.slots_from(number).eq(slots[number as usize - 1..].iter().copied()));
        assert!(
            run.slots_of(slot.task).eq(slots.iter().copied().filter(|it| it.task == slot.task))
        );
    }
    assert!(run.slot(0).is_err() && run.slot(19).is_err());
}

#[test]
fn each_of_thousands_of_trials_keeps_its_own_verdict() {
    let ledger = Ledger::new();
    let run = ledger.plan("r", &["x", "y"], 3, 400);
    let is_fault = |number: u32| number.is_multiple_of(257);
    let is_pass = |number: u32| number.is_multiple_of(3);
    ledger
        .record(&run, |it| if is_fault(it.number) { fault() } else { passes(is_pass(it.number)) });
    let listed = ledger.project.json("list trials r --agent y", 0);
    let found =
        listed["trials"].as_array().unwrap().iter().map(|it| json!([it["id"], it["score"]]));
    let row =
        |it: u32| json!([format!("r/{it}"), (!is_fault(it)).then_some(f64::from(is_pass(it)))]);
    assert!(found.eq((2..=2400).step_by(2).map(row)));
    // The one is worked out as the trials are printed, and the other from a share on each thread.
    let [shown, reported] = ["show r", "report r"].map(|it| ledger.project.json(it, 0));
    assert_eq!(shown["summary"], reported["summary"]);
    assert_eq!([&shown["summary"][0]["faults"], &shown["summary"][1]["faults"]], [5, 4]);
}
