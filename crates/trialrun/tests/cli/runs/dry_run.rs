use insta::assert_snapshot;
use trialrun_scripted::Server;

use super::{solving, store, with_model, with_tasks};

#[test]
fn a_dry_run_names_all_that_blocks_it_and_records_nothing() {
    let project = with_tasks(2);
    project.task("unbuilt").set("environment.docker_image = 'absent:1'");
    project.task("asks").set("environment.env.TOKEN = '${TOKEN}'");
    let ran = project.run("run tasks -a tool-loop -m openai/m --until-decided --dry-run").expect(2);
    let ran = ran.says("exactly two agents").says("OPENAI_API_KEY").says("--allow-env TOKEN");
    assert_snapshot!(ran.says("there is no image `absent:1`").stdout, @r"
    4 tasks x 1 agent x 1 attempt = 4 trials
    tasks: asks, t0, t1 and 1 more

    agent      model     to run  tokens   cost     going by
    tool-loop  openai/m  4       unknown  unknown  0 earlier trials

    The cost is unknown; `--pilot N` measures it on N tasks.
    With 4 independent tasks, no difference between two agents can be shown; it takes 6.
    This run is blocked by 4 problems.
    ");
    assert!(!project.path(".trialrun").exists());
}

#[test]
fn the_cost_comes_from_a_pilot_or_from_earlier_trials() {
    let server = Server::start(solving);
    let project = with_model(with_tasks(30), &server);
    let plan = "run tasks -a tool-loop -a nop -m openai/m -k 2 --budget 5";
    assert_snapshot!(project.run(&format!("{plan} --pilot 2")).expect(0).stdout, @r"
    30 tasks x 2 agents x 2 attempts = 120 trials
    tasks: t0, t1, t10 and 27 more

    agent      model     to run  tokens   cost   going by
    tool-loop  openai/m  60      6000000  $6.00  2 earlier trials
    nop                  60

    The expected cost is $6.00, so the budget of $5.00 would stop the run early.
    With 30 independent tasks, the smallest difference likely to show is 0.22, if the agents disagree on a quarter of their attempts.
    Nothing blocks this run.
    ");
    let pilot = store(&project).run(None).unwrap().id;
    let preview = project.json(&format!("{plan} --baseline {pilot}:tool-loop --dry-run"), 0);
    assert_eq!(preview["reused"], 2);
    assert!((preview["cost_usd"].as_f64().unwrap() - 5.8).abs() < 1e-9);
    assert_eq!((server.ledger().calls, store(&project).runs().unwrap().len()), (4, 1));
}

#[test]
fn the_detectable_difference_goes_by_earlier_scores_and_by_clusters() {
    let project = with_tasks(12);
    (0..6).for_each(|number| drop(project.task(&format!("t{number}")).solve("true")));
    let plan = "run tasks -a nop -a oracle";
    project.run(plan).expect(0);
    let detectable = || project.json(&format!("{plan} --dry-run"), 0)["detectable"].clone();
    // Six gaps of 0 and six of 1 have the variance 3/11, and 2.8016 * sqrt(3/11/12) = 0.4224.
    assert_eq!(detectable()["measured_on"], 12);
    assert!((detectable()["difference"].as_f64().unwrap() - 0.4224).abs() < 1e-4);
    for number in 0..12 {
        project.task(&format!("t{number}")).set(&format!("metadata.template = 'k{}'", number % 3));
    }
    assert_eq!(detectable()["independent_tasks"], 3);
    assert!(detectable()["difference"].is_null());
}

#[test]
fn stopping_early_takes_exactly_two_agents() {
    let project = with_tasks(1);
    project.agent("mine", "true");
    for agents in ["-a nop", "-a nop -a oracle -a mine"] {
        project.run(&format!("run tasks {agents} --until-decided")).expect(2).says("exactly two");
    }
    assert!(store(&project).runs().unwrap().is_empty());
}

#[test]
fn neither_a_dry_run_nor_a_pilot_uses_held_out_tasks() {
    let project = with_tasks(1);
    project.task("sealed").file("instruction.md", "Secret.").set("metadata.visibility = 'holdout'");
    project.agent("mine", "true").run("run tasks -a mine --dry-run").expect(2).says("not frozen");
    project.run("freeze mine").expect(0);
    assert_eq!(project.json("run tasks -a mine --pilot 2", 0)["held_out"], 1);
    assert_eq!(super::column(&project.json("show", 0), "task"), ["t0"]);
    let uses = || store(&project).entries::<serde_json::Value>("held-out use").unwrap().len();
    assert_eq!(uses(), 0);
    project.run("run tasks -a mine").expect(0);
    assert_eq!(uses(), 1);
}
