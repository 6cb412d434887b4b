use trialrun_scripted::Server;

use super::{column, histories, solving, with_model, with_tasks};
use crate::support::grade;

#[test]
fn a_baseline_is_not_paid_for_again_nor_counted_against_the_budget() {
    let server = Server::start(solving);
    let project = with_model(with_tasks(3), &server);
    project.run("run tasks -a tool-loop -m openai/m --name old").expect(0);
    let new = "run tasks -a tool-loop -m openai/other --baseline old --budget 0.65 --name new";
    let results = project.json(new, 0);
    assert_eq!(column(&results, "agent")[..2], ["tool-loop@old", "tool-loop"]);
    assert_eq!(server.ledger().calls, 12);
    let copy = &histories(&project, "new")[2].tries[0];
    assert_eq!((copy.reused_from.as_deref(), copy.usage.calls), (Some("old/2"), 2));

    // Thirty cents are left, and would not be if the copies counted.
    project.run("run tasks -a tool-loop -m openai/m -k 2 --name longer").expect(0);
    project.run("resume new -k 2 --baseline longer").expect(0).says("reusing 3 of");
    assert_eq!(server.ledger().calls, 12 + 12 + 6);
}

#[test]
fn only_like_trials_are_reused() {
    let project = with_tasks(4);
    project.run("run tasks -a oracle -a nop --name old").expect(0);
    project.task("t0").file("instruction.md", "Something else.");
    project.task("t1").test(&grade("true"));
    project.task("t2").solve("true");
    let ran = project.run("run tasks -a oracle --baseline old --name new").expect(0);
    ran.says("the judge has changed (1); the solution has changed (1); the task is new or has changed (1)");
    let reused: Vec<_> =
        histories(&project, "new").iter().map(|it| it.tries[0].reused_from.clone()).collect();
    assert_eq!(reused, [None, None, None, Some("old/7".into())]);
}

#[test]
fn a_baseline_that_cannot_serve_is_refused() {
    let project = with_tasks(1);
    project.agent("mine", "true").run("run tasks -a oracle -a nop --name old").expect(0);
    let run = |more: &str| project.run(&format!("run tasks -a mine --baseline {more}")).expect(2);
    run("old").says("give one of: old:oracle, old:nop");
    run("old:other").says("has no agent `other`");
    run("none").says("there is no run `none`");
    run("old:nop --max-tokens 5").says("--max-tokens: none -> 5");
    project.task("t0").test(&grade("true"));
    run("old:nop").says("no trial of `old` can be reused: the judge has changed");
    assert_eq!(project.json("list runs", 0)["runs"].as_array().unwrap().len(), 1);
}
