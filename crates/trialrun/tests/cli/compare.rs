//! `compare`, `report`, and the statistics in a run's summary.

mod early;
mod large;
pub mod ledger;
mod report;

use insta::assert_snapshot;
use serde_json::json;
use trialrun_analysis::{CompareOptions, compare};
use trialrun_core::{Basis, Digest, Range, Run, Status, Trial, Verdict, Wave};

use crate::support::{Project, grade};
use ledger::{Ledger, fault, passes};

#[test]
fn one_survivor_gives_no_headline_score() {
    let ledger = Ledger::new();
    let run = ledger.plan("r", &["x"], 100, 1);
    ledger.record(&run, |slot| if slot.task == 0 { passes(true) } else { fault() });
    for command in ["show r", "report r"] {
        let shown = ledger.project.run(command).expect(0).says("1/100").says("0.010 to 1.000");
        shown.says("too few for a score");
        let summary = &ledger.project.json(command, 0)["summary"][0];
        assert_eq!(json!([summary["mean"], summary["pass"][0]["pass_at_k"]]), json!([null, null]));
    }
    assert_eq!(ledger.project.json("report r", 0)["leaderboard"]["unranked"], json!(["x"]));
}

#[test]
fn equal_agents_seldom_get_a_winner() {
    let (ledger, mut winners) = (Ledger::new(), 0);
    for pair in 0..1000 {
        let run = ledger.plan(&format!("r{pair}"), &["x", "y"], 20, 1);
        let luck = |number: u32| usize::from(Digest::of_value(&(pair, number)).0[0]);
        ledger.record(&run, |slot| passes(luck(slot.number) < 70 + 6 * slot.task));
        let compared =
            compare(&ledger.store, Some(&run.id), None, &CompareOptions::default()).unwrap();
        winners += usize::from(compared[0].winner.is_some());
    }
    println!("{winners} of 1000");
    // 5%, and two standard errors of so small a simulation. The `stats` crate has the exact rate.
    assert!((10..=64).contains(&winners), "{winners} of 1000");
}

#[test]
fn pass_rates_are_the_unbiased_ones() {
    let ledger = Ledger::new();
    ledger.record(&ledger.plan("ten", &["x"], 1, 10), |slot| passes(slot.attempt <= 3));
    ledger.record(&ledger.plan("twelve", &["x"], 1, 12), |slot| passes(slot.attempt <= 9));
    ledger.record(&ledger.plan("two", &["x"], 1, 2), |slot| passes(slot.attempt == 1));
    let rate = |command, index: usize, kind: &str| {
        format!(
            "{:.4}",
            ledger.project.json(command, 0)["summary"][0]["pass"][index][kind].as_f64().unwrap()
        )
    };
    assert_eq!(
        [rate("show ten", 2, "pass_at_k"), rate("report ten -k 5", 0, "pass_at_k")],
        ["0.9167"; 2]
    );
    assert_eq!(rate("show twelve", 1, "pass_all_k"), "0.5455");
    ledger.project.run("report ten -k 11").expect(0).says("n/a");
    assert_snapshot!(ledger.project.run("show two").stdout, @"
    Run two: 1 task x 1 agent x 2 attempts

    agent  score  95% interval    coverage
    x      0.500  0.055 to 0.945  2/2

    agent  pass@1  pass@2  pass@5  pass@10  pass^2  pass^5  pass^10
    x      0.5000  1.0000  n/a     n/a      0.0000  n/a     n/a
    ");
}

#[test]
fn a_comparison_ends_with_one_sentence() {
    let ledger = Ledger::new();
    ledger.record(&ledger.plan("old", &["x"], 30, 1), |slot| passes(slot.task < 12));
    let mut new = ledger.plan("new", &["y"], 31, 1);
    new.agents[0].model = "openai/m".parse().ok();
    ledger.record(&new, |slot| passes(slot.task > 0 && slot.task < 24));
    assert_snapshot!(ledger.project.run("compare old new").expect(0).stdout, @"
    A: x in run old
    B: y in run new

    differ in  A     B
    model      none  openai/m

                  A       B       B - A    interval
    score         0.400   0.767   +0.367   +0.154 to +0.579
    coverage      30/30   30/30
    time a trial  0.00 s  0.00 s  +0.00 s

    On 30 tasks, B wins 12, ties 17 and loses 1.
    p = 0.0011; a winner needs less than 0.045.
    Tasks left out because only B has them: 1.

    y is better than x, by 0.367.
    ");
    let [forward, back] =
        ["compare old new", "compare new:y old:x"].map(|it| ledger.project.json(it, 0));
    assert_eq!([&forward["winner"], &back["winner"]], ["b", "a"]);
    assert!((forward["difference"].as_f64().unwrap() - 11.0 / 30.0).abs() < 1e-12);
    assert_eq!(forward["ci"][0].as_f64(), back["ci"][1].as_f64().map(|it| -it));
}

#[test]
fn the_gate_needs_evidence() {
    let ledger = Ledger::new();
    ledger.record(&ledger.plan("thin", &["x", "y"], 3, 1), |_| passes(true));
    ledger.record(&ledger.plan("thick", &["x", "y"], 100, 1), |_| passes(true));
    let lost = |slot: trialrun_core::Slot| slot.agent == 1 && slot.task < 20;
    ledger.record(&ledger.plan("holed", &["x", "y"], 100, 1), |slot| {
        if lost(slot) { fault() } else { passes(true) }
    });
    ledger.record(&ledger.plan("empty", &["x", "y"], 3, 1), |_| fault());
    for (run, code) in [("thin", 1), ("thick", 0), ("holed", 1), ("empty", 1)] {
        ledger.project.run(&format!("compare {run} --gate --margin 0.05")).expect(code);
    }
    ledger.project.run("compare thick --gate --margin 5").expect(2).says("0.05");
    ledger.project.run("compare holed").expect(0).says("the 20 missing trials could change that");
}

#[test]
fn suspects_and_few_templates_are_named() {
    let ledger = Ledger::new();
    let suspect = Verdict { status: Status::Suspect, claimed: Some(1.0), ..passes(false) };
    for (name, suspects, says) in
        [("many", 10, "10 suspects could"), ("one", 1, "1 suspect cannot")]
    {
        ledger.record(&ledger.plan(name, &["x", "y"], 10, 1), |slot| {
            if slot.agent == 0 && slot.task < suspects {
                suspect.clone()
            } else {
                passes(slot.agent == 1)
            }
        });
        ledger.project.run(&format!("compare {name}")).says("y is better than x").says(says);
    }
    let mut run = ledger.plan("templates", &["x", "y"], 30, 1);
    for (number, task) in run.tasks.iter_mut().enumerate() {
        task.cluster = Some((number % 3).to_string());
    }
    ledger.record(&run, |slot| passes(slot.agent == 1));
    ledger.project.run("compare templates").says("Undecided between x and y: add templates");
}

#[test]
fn more_comparisons_and_more_looks_need_more_evidence() {
    let ledger = Ledger::new();
    let mut extended = ledger.plan("extended", &["x", "y"], 6, 1);
    extended.waves.insert(0, Wave::even(3, 1));
    for run in [
        extended,
        ledger.plan("six", &["x", "y", "z"], 6, 1),
        ledger.plan("nine", &["x", "y", "z"], 9, 1),
    ] {
        ledger.record(&run, |slot| passes(slot.agent == 1));
    }
    assert_eq!(ledger.project.json("compare six:x six:y", 0)["winner"], "b");
    assert_eq!(ledger.project.json("compare six", 0)["comparisons"][0]["winner"], json!(null));
    assert_eq!(ledger.project.json("compare extended", 0)["winner"], json!(null));
    ledger.project.run("compare six --gate").expect(2);
    assert_snapshot!(ledger.project.run("compare nine").stdout, @"
    Run nine: 3 comparisons of score, with Holm's correction

    A  B  B - A   interval          wins/ties/losses  better
    x  y  +1.000  +0.312 to +1.000  9/0/0             y
    x  z  +0.000  -0.291 to +0.291  0/9/0             undecided
    y  z  -1.000  -1.000 to -0.312  0/0/9             y

    `trialrun compare nine:A nine:B` has more on one pair.

      y is better than x, by 1.000.
      Undecided between x and z: no gap was seen, and only more tasks would rule out a small one.
      z is worse than y, by 1.000.
    ");
}

#[test]
fn no_trial_counts_twice() {
    let ledger = Ledger::new();
    let mut replay = ledger.plan("replay", &["x"], 4, 1);
    replay.settings.replay_of = Some("base".into());
    for run in [
        ledger.plan("base", &["x"], 4, 1),
        ledger.plan("again", &["x"], 4, 1),
        ledger.plan("new", &["y"], 4, 1),
        replay,
    ] {
        ledger.record(&run, |_| passes(true));
    }
    ledger.record_tries(&ledger.plan("copy", &["x"], 4, 1), |slot| {
        (
            Trial { reused_from: Some(format!("base/{}", slot.number)), ..Trial::default() },
            passes(true),
        )
    });
    for (side, trials) in
        [("base,base:x", 4), ("copy,base", 4), ("replay,base", 4), ("base,again", 8)]
    {
        assert_eq!(
            ledger.project.json(&format!("compare {side} new"), 0)["a"]["trials"],
            trials,
            "{side}"
        );
        assert_eq!(
            ledger.project.json(&format!("report {side}").replace(":x", ""), 0)["summary"][0]["planned"],
            trials
        );
    }
    ledger.project.run("compare base base").expect(2).says("on both sides");
    ledger.project.run("compare base copy").expect(2).says("on both sides");
    ledger.project.run("compare base replay").expect(2).says("no new evidence");
}

#[test]
fn unlike_pairs_are_refused_with_the_reason() {
    let ledger = Ledger::new();
    ledger.record(&ledger.plan("base", &["x"], 4, 1), |_| Verdict {
        basis: Basis::ModelGraded,
        ..passes(true)
    });
    let cases: [(fn(&mut Run), _, _); 6] = [
        (|run| run.tasks[0].judge = Digest::of(b"new"), "its judge differs", "--skip-unlike"),
        (|run| run.tasks[0].image = Some(Digest::of(b"new")), "its image differs", "--allow image"),
        (
            |run| run.tasks[0].sidecar_images = vec![Some(Digest::of(b"db"))],
            "its image differs",
            "--allow image",
        ),
        (|run| run.settings.max_tokens = Some(9), "--max-tokens is none and 9", "--allow limits"),
        (|run| run.settings.score_range = Some(Range(0.0, 9.0)), "0..1 and 0..9", ""),
        (|run| run.settings.judge_model = "openai/m".parse().ok(), "the basis of its verdicts", ""),
    ];
    for (number, (change, reason, way_out)) in cases.into_iter().enumerate() {
        let mut run = ledger.plan(&format!("r{number}"), &["x"], 4, 1);
        change(&mut run);
        ledger.record(&run, |_| passes(true));
        ledger.project.run(&format!("compare base r{number}")).expect(2).says(reason).says(way_out);
        if !way_out.is_empty() {
            let compared = ledger.project.json(&format!("compare base r{number} {way_out}"), 0);
            assert_eq!(compared["notes"].as_array().unwrap().len(), 1);
        }
    }
    // A report keeps the two judges' scores apart, and ranks on the rest.
    assert_eq!(ledger.project.json("report base r0", 0)["tasks"].as_array().unwrap().len(), 5);
}

#[test]
fn tasks_pair_by_content_and_lookalikes_stay_apart() {
    let project = Project::new();
    // The agent sees the same in all three.
    project.task("right");
    project.task("twin");
    project.task("wrong").test(&grade("false"));
    project.run("run tasks -a nop --name old").expect(0);
    std::fs::rename(project.path("tasks/wrong"), project.path("tasks/a-renamed")).unwrap();
    project.run("run tasks -a oracle --name new").expect(0);
    let compared = project.json("compare old new", 0);
    assert_eq!([&compared["wins"], &compared["ties"], &compared["losses"]], [2, 1, 0]);
    assert_eq!(compared["agents_differ"], json!([{"what": "program", "a": "nop", "b": "oracle"}]));
    project.run("compare old,new new").expect(2).says("are two agents");

    project.task("right").set("agent.timeout_sec = 7");
    project.run("run tasks -a oracle --name edited").expect(0);
    project.run("compare old edited").expect(2).says("`right`").says("changed, in its limits");

    project.task("right").set("artifacts = ['/app/out.txt']\nagent.network_mode = 'public'");
    project.run("run tasks -a oracle --name wider").expect(0);
    project.run("compare old wider").expect(2).says("in its network and collected files");
}

#[test]
fn a_metric_keeps_its_direction_and_units() {
    let project = Project::new();
    for number in 0..8 {
        let script = format!(
            r#"ms=200; [ -e /app/out.txt ] && ms={}
            echo "{{\"reward\": 1, \"ms\": $ms, \"raw\": $ms}}" >/logs/verifier/reward.json"#,
            100 + number
        );
        project
            .task(&format!("t{number}"))
            .test(&script)
            .set("trialrun.metrics.ms = { direction = 'minimize' }");
    }
    project.run("run tasks -a nop -a oracle").expect(0);
    let compared = project.json("compare --metric ms", 0);
    assert_eq!(json!([compared["winner"], compared["wins"]]), json!(["b", 8]));
    assert!((compared["difference"].as_f64().unwrap() + 96.5).abs() < 1e-9, "{compared}");
    assert!(compared["ci"][1].as_f64().unwrap() < 0.0);
    assert_eq!(project.json("compare --metric raw", 0)["winner"], "a");
    assert_eq!(project.json("compare --metric raw --lower-is-better", 0)["winner"], "b");
    project.run("compare --metric sm").expect(2).says("ms, raw, reward");
}
