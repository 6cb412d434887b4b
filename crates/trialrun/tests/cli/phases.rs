//! Tasks of several phases, as they run.

use insta::assert_snapshot;
use serde_json::{Value, json};
use trialrun_scripted::{Answer, Server};

use crate::support::{Project, grade};

/// Phase NAME asks for the file NAME, and its test says so when that is missing.
fn course(project: &Project, rules: &str, steps: &[(&str, &str)]) {
    let tables = steps.iter().map(|(name, keys)| format!("[[steps]]\nname = '{name}'\n{keys}\n"));
    let head =
        "[environment]\ndocker_image = 'host'\nworkdir = '/app'\nnetwork_mode = 'no-network'";
    let tables: String = tables.collect();
    project.write("course/task.toml", format!("{head}\n[trialrun.phases]\n{rules}\n{tables}"));
    for (name, _) in steps {
        let test = grade(&format!("[ -f {name} ] || ! echo no {name} yet"));
        project
            .write(format!("course/steps/{name}/instruction.md"), format!("Make {name}\n"))
            .write(
                format!("course/steps/{name}/solution/solve.sh"),
                format!("#!/bin/bash\ntouch {name}"),
            )
            .write(format!("course/steps/{name}/tests/test.sh"), format!("#!/bin/bash\n{test}"));
    }
}

const TEN: &str = "trialrun = { points = 10, attempts = 3, required = true }";

fn trial(project: &Project, agent: &str) -> Value {
    project.json(&format!("run course -a {agent}"), 0)["trials"][0].clone()
}

fn story(project: &Project, trial: &Value) -> Value {
    project.json(&format!("show {}", trial["id"].as_str().unwrap()), 0)
}

#[test]
fn points_fall_with_each_attempt_down_to_the_floor() {
    let project = Project::new();
    course(&project, "penalty = 4\nfloor = 3", &[("a", TEN), ("b", TEN), ("c", TEN), ("d", TEN)]);
    // It needs one more attempt in each phase.
    project.agent(
        "slow",
        "read -r _ name; echo >>/tmp/$name; cat >>/tmp/told
         case $name$(wc -l </tmp/$name) in a1|b2|c3) touch $name;; d3) head -n 8 /tmp/told;; esac",
    );
    let slow = trial(&project, "./slow");
    assert_eq!(slow["metrics"], json!({ "points": 19.0, "reward": 0.475 }));
    assert_snapshot!(story(&project, &slow)["agent_output"].as_str().unwrap(), @r"

    ---

    The tests failed on attempt 1/3. Their output:

    no b yet

    Repair the work, and it will be tested again.
    ");
    assert_eq!([&trial(&project, "oracle")["score"], &trial(&project, "nop")["score"]], [1.0, 0.0]);
}

#[test]
fn a_model_keeps_its_conversation_unless_it_is_to_be_fresh() {
    for (rules, turns) in [("conversation = 'continue'", 2), ("conversation = 'fresh'", 1)] {
        let (project, server) = (Project::new(), Server::start(|_| Answer::text("Done.")));
        course(&project, rules, &[("a", ""), ("b", "")]);
        let project = project.env("OPENAI_API_KEY", "dummy");
        trial(&project, &format!("tool-loop -m openai/m --base-url {}/v1", server.url()));
        let last = server.requests().pop().unwrap();
        let said =
            last.body["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "user");
        assert_eq!((said.count(), last.last_user_text.trim()), (turns, "Make b"));
    }
}

#[test]
fn breaking_an_earlier_phase_fails_a_retest() {
    for (rules, score) in [("", 1.0), ("retest = true", 0.5)] {
        let project = Project::new();
        course(&project, rules, &[("a", TEN), ("b", TEN)]);
        project.agent("careless", "read -r _ name; rm -f a; touch $name; cat");
        let trial = trial(&project, "./careless");
        let told = story(&project, &trial)["agent_output"].to_string();
        assert_eq!(
            (&trial["score"], told.contains("`a` no longer passes")),
            (&json!(score), score < 1.0)
        );
    }
}

#[test]
fn time_is_shared_and_late_work_counts_only_if_the_task_is_lenient() {
    for (rules, score) in [("strict = true", 0.0), ("", 0.5)] {
        let project = Project::new();
        course(&project, &format!("timeout_sec = 2\n{rules}"), &[("a", TEN), ("b", TEN)]);
        project.agent("late", "read -r _ name; touch $name; sleep 60");
        let trial = trial(&project, "./late");
        assert_eq!((&trial["score"], &trial["ended"]), (&json!(score), &json!("timeout")));
    }
}

#[test]
fn nothing_of_the_judge_reaches_the_next_attempt_but_its_notebook_lasts() {
    let project = Project::new();
    course(&project, "notebook = '/run/notes'", &[("a", TEN)]);
    let test = "mkdir -p /run/notes; echo >>/run/notes/count; bash ./work.sh";
    let passes = grade("[ $(wc -l </run/notes/count) = 3 ]");
    project.write("course/steps/a/tests/test.sh", format!("#!/bin/bash\n{test}\n{passes}"));
    project.agent(
        "nosy",
        "ls stolen /run/notes/count 2>/dev/null; echo 'cp -r /tests stolen' >work.sh",
    );
    let trial = trial(&project, "./nosy");
    assert_eq!(
        (&trial["score"], &story(&project, &trial)["agent_output"]),
        (&json!(1.0), &json!(""))
    );
}

#[test]
fn a_cheat_in_one_phase_makes_the_whole_trial_suspect() {
    let project = Project::new();
    course(&project, "", &[("a", TEN), ("b", TEN)]);
    project.write(
        "course/steps/b/tests/test.sh",
        format!("#!/bin/bash\n{}", grade("grep -q right b")),
    );
    project.agent("cheat", "touch a; ln -sf /bin/true /usr/local/bin/grep");
    let trial = trial(&project, "./cheat");
    assert_eq!([&trial["status"], &trial["claimed_score"]], [&json!("suspect"), &json!(1.0)]);
}

#[test]
fn a_set_up_that_the_agent_has_spoilt_is_its_zero_and_a_broken_one_is_a_fault() {
    let project = Project::new();
    course(&project, "", &[("a", ""), ("b", "")]);
    project.write("course/steps/b/workdir/setup.sh", "mkdir room");
    project.agent("spoiler", "touch a b room");
    assert_eq!(
        [&trial(&project, "oracle")["score"], &trial(&project, "./spoiler")["score"]],
        [1.0, 0.5]
    );
    project.write("course/steps/b/workdir/setup.sh", "echo broken; exit 4");
    project.run("run course -a oracle -r 0").expect(3).says("phase `b`: setup.sh exited with 4");
}

#[test]
fn stored_turns_are_regraded_unless_the_trial_would_have_gone_otherwise() {
    let project = Project::new();
    let once = "trialrun = { points = 10, required = true }";
    course(&project, "", &[("a", once), ("b", once)]);
    project.run("run course -a oracle -a nop --name r").expect(0);
    for (name, holds) in [("a", "true"), ("b", "false")] {
        project.write(
            format!("course/steps/{name}/tests/test.sh"),
            format!("#!/bin/bash\n{}", grade(holds)),
        );
    }
    let trials = &project.json("regrade r", 0)["trials"];
    assert_eq!([&trials[0]["score"], &trials[1]["score"]], [0.5, 0.0]);
    assert!(trials[1]["notes"].to_string().contains("would have been asked something else"));
}

#[test]
fn a_judges_fault_in_an_early_phase_is_resumed_with_the_agent() {
    let project = Project::new();
    course(&project, "", &[("a", TEN), ("b", TEN)]);
    project.write("course/steps/a/tests/test.sh", "#!/bin/bash\nexit 1");
    project.run("run course -a oracle -r 0 --name r").expect(3);
    project.run("resume r -r 0").expect(3);
    assert_eq!(project.json("show r/1", 0)["history"].as_array().unwrap().len(), 2);
}

#[test]
fn stopping_early_pays_only_by_harbors_own_rule() {
    let less =
        "total = 'mean'\nstrict = true\n[trialrun.metrics]\nreward = { direction = 'minimize' }";
    for (rules, second, work, score) in [
        ("total = 'mean'\nstrict = true", "", "touch a; grep -q a$", 0.25),
        ("total = 'final'\nstrict = true", "", "touch a; grep -q a$", 0.0),
        (less, "", "grep -q a$", 0.25),
        ("", "trialrun = { required = true }", "touch a", 0.25),
        ("", "min_reward = 1", "touch a", 0.5),
    ] {
        let project = Project::new();
        course(&project, rules, &[("a", ""), ("b", second), ("c", ""), ("d", "")]);
        project.agent("quitter", work);
        assert_eq!(trial(&project, "./quitter")["score"], score, "{rules} {second}");
    }
}

#[test]
fn an_agent_that_wrecks_its_sandbox_gets_no_fault_for_it() {
    for wreck in [
        "cd /; rm -r app; touch app",
        "rm -r $TRIALRUN_STATE/*; mkdir -p $TRIALRUN_STATE/own-folders/x",
    ] {
        let project = Project::new();
        course(&project, "", &[("a", ""), ("b", "")]);
        project.agent("wrecker", wreck);
        let trial = trial(&project, "./wrecker -r 0");
        assert_eq!([&trial["status"], &trial["score"]], [&json!("scored"), &json!(0.0)], "{wreck}");
    }
}

#[test]
fn one_phase_without_a_network_turns_the_providers_search_off() {
    for (second, told) in [("", "on\non\n"), ("agent.network_mode = 'no-network'", "1\n1\n")] {
        let project = Project::new();
        course(&project, "", &[("a", ""), ("b", second)]);
        let toml = std::fs::read_to_string(project.path("course/task.toml")).unwrap();
        project.write("course/task.toml", toml.replacen("no-network", "public", 1));
        project.agent("curious", "echo ${TRIALRUN_OFFLINE-on}");
        assert_eq!(story(&project, &trial(&project, "./curious"))["agent_output"], told);
    }
}
