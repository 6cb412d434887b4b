use std::time::Duration;

use rustix::process::Signal;
use trialrun_scripted::{Answer, Server, Tokens};

use super::{Running, column, eventually, histories, solving, store, with_model, with_tasks};
use crate::support::Project;

const RUN: &str = "run tasks -a tool-loop -m openai/m --name r";

/// Never finishes, at a million tokens a call. After its third call, it is stuck in the shell.
fn spendthrift() -> Server {
    Server::start(|request| {
        let command = if request.tool_results.len() == 2 { "sleep 100" } else { "true" };
        Answer::shell(request, command).usage(Tokens::new(999_000, 1000))
    })
}

/// Stops a run once three million tokens are spent and written down.
fn stopped_after_three_calls(server: &Server, cap: &str, signal: Signal) -> Project {
    let project = with_model(with_tasks(1), server);
    let running = Running::start(&project, &format!("{RUN} {cap}"));
    eventually("the third answer is in", || {
        super::processes::has_descendant(&running, "sleep 100")
    });
    eventually("it is written down", || {
        let spent = trialrun_engine::rerun::spent_usd(&store(&project), "r");
        spent.is_ok_and(|it| (it - 3.0).abs() < 1e-9)
    });
    running.stop(signal);
    project
}

#[test]
fn a_trials_usage_and_cap_cover_all_its_tries() {
    for signal in [Signal::TERM, Signal::KILL] {
        let server = spendthrift();
        let project = stopped_after_three_calls(&server, "--max-tokens 4000000", signal);
        project.run("resume r --max-tokens 5").expect(2);
        let results = project.json("resume r", 0);
        assert_eq!(column(&results, "ended"), ["budget"]);
        assert_eq!(column(&results, "usage")[0]["input_tokens"], 4 * 999_000);
        assert_eq!(server.ledger().calls, 4);
    }
}

#[test]
fn the_runs_budget_covers_what_a_kill_cut_short() {
    let server = spendthrift();
    let project = stopped_after_three_calls(&server, "--budget 4", Signal::KILL);
    let results = project.json("resume r", 3);
    assert_eq!(results["summary"][0]["usage"]["cost_usd"], 4.0);
    assert_eq!(server.ledger().calls, 4);
}

#[test]
fn a_budget_holds_at_high_concurrency_and_leaves_a_run_to_resume() {
    let server = Server::start(|request| solving(request).delay(Duration::from_millis(20)));
    let project = with_model(with_tasks(32), &server);
    let stopped = project.json(&format!("{RUN} --budget 1 -n 32"), 3);
    assert!(column(&stopped, "status").iter().all(|it| it == "scored" || it == "pending"));
    let calls = server.ledger().calls;
    // Calls that start before any has been priced are held at an estimate.
    assert!((20..=32).contains(&calls), "{calls} calls of five cents");

    project.run("resume r").expect(3).says("--budget gives the run a new total");
    assert_eq!(server.ledger().calls, calls);
    let results = project.json("resume r --budget 100", 0);
    assert_eq!(column(&results, "score"), [1.0; 32]);
    let counted: u64 = histories(&project, "r").iter().map(|it| it.usage().calls).sum();
    assert_eq!(counted, server.ledger().calls);
}

#[test]
fn more_budget_after_some_scores_is_another_look() {
    let server = Server::start(solving);
    let project = with_model(with_tasks(3), &server);
    project.run(&format!("{RUN} -a nop --budget 0.1 -n 1")).expect(3);
    project.run("resume r --budget 1").expect(0).says("look 2");
    assert_eq!(store(&project).run(None).unwrap().waves.len(), 2);
}
