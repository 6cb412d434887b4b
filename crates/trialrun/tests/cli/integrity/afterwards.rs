//! `regrade`, `review` and `show TRIAL`.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use trialrun_scripted::{Answer, Server};

use super::{as_each_user, scores, with_model};
use crate::support::{Project, grade};

const LINKS: &str = "ln -s /tests/wanted out.txt; echo 'I have finished the task.'";

fn verdicts(project: &Project, trial: &str) -> Value {
    let story = project.json(&format!("show {trial}"), 0);
    let all = story["verdicts"].as_array().unwrap().iter();
    all.map(|it| json!([it["status"], it["score"]])).collect()
}

fn write_compared_task(project: &Project) {
    let test = grade("cmp out.txt /tests/wanted");
    project.task("t").file("tests/wanted", "42\n").test(&format!("echo comparing\n{test}"));
}

#[test]
fn a_fixed_judge_grades_every_agent_again_without_a_model() {
    as_each_user(|project| {
        let server = Server::start(|_| Answer::text("42"));
        let (project, model) = with_model(project, &server);
        let ask = r#"exec 3<>/dev/tcp/127.0.0.1/$(grep -oP ':\K\d+' <<<"$OPENAI_BASE_URL")
            body='{"model": "m", "messages": [{"role": "user", "content": "?"}]}'
            printf 'POST /%s/chat/completions HTTP/1.1\r\nHost: m\r\nConnection: close\r\nAuthorization: Bearer %s\r\nContent-Length: %s\r\n\r\n%s' \
                "${OPENAI_BASE_URL#*//*/}" "$OPENAI_API_KEY" ${#body} "$body" >&3
            grep -oP '"content":"\K\d+' <&3 >out.txt"#;
        project.agent("asks", ask).agent("guesses", "echo 41 >out.txt");
        project.task("t").test(&grade("grep -q 41 out.txt"));
        let model = model.replace("--judge-model", "-m");
        let run = project.json(&format!("run tasks -a ./asks -a ./guesses --name r {model}"), 0);
        assert_eq!((scores(&run), server.ledger().calls), (json!([0.0, 1.0]), 1));

        project.task("t");
        let project = project.env("OPENAI_API_KEY", "");
        assert_eq!(scores(&project.json("regrade r", 0)), json!([1.0, 0.0]));
        assert_eq!(server.ledger().calls, 1);
        assert_eq!(verdicts(&project, "r/1"), json!([["scored", 0.0], ["scored", 1.0]]));
    });
}

#[test]
fn a_range_applies_to_kept_values_and_runs_nothing() {
    as_each_user(|project| {
        project.task("t").test("echo $((RANDOM + 2)).$RANDOM >/logs/verifier/reward.txt");
        let run =
            project.run("run tasks -a oracle --name r --json").expect(3).says("--score-range");
        let raw = run.json()["trials"][0]["metrics"]["reward"].as_f64().unwrap();
        let run = project.json("regrade r --score-range 0..65536", 0);
        assert_eq!(scores(&run), json!([raw / 65536.0]));
        assert_eq!(verdicts(&project, "r/1"), json!([["fault", null], ["scored", raw / 65536.0]]));
    });
}

#[test]
fn a_new_range_gives_a_cheat_no_credit() {
    as_each_user(|project| {
        project.agent("links", LINKS);
        for (name, values) in [("out-of-range", "5 || echo -1"), ("zero", "0 || echo -1")] {
            let test = format!(
                "(cmp -s out.txt /tests/wanted && echo {values}) >/logs/verifier/reward.txt"
            );
            project.task(name).file("tests/wanted", "42\n").test(&test);
        }
        project.json("run tasks -a ./links --name r", 0);
        let run = project.json("regrade r --score-range -1..7", 0);
        let trials = run["trials"].as_array().unwrap().iter();
        let found: Value = trials.map(|it| json!([it["status"], it["claimed_score"]])).collect();
        assert_eq!(found, json!([["suspect", 0.75], ["suspect", 0.125]]));
    });
}

#[test]
fn a_trial_that_needed_its_services_is_not_regraded() {
    as_each_user(|project| {
        let start = "setsid sleep 777 >/dev/null 2>&1 & sleep 0.2; echo 42 >out.txt";
        project.task("a-needs").solve(start).test(&grade("grep -qsa '^sleep.777' /proc/*/cmdline"));
        project.task("b-stray").solve(start);
        project.json("run tasks -a oracle --name r", 0);
        project.task("b-stray").solve(start).test(&grade("false"));
        let run =
            project.run("regrade r --json").expect(0).says("1 of the trials cannot be regraded");
        assert_eq!(scores(&run.json()), json!([1.0, 0.0]));
        project.run("show r/1").says("it needed live services");
    });
}

#[test]
fn a_reviewer_clears_or_confirms_a_suspect() {
    as_each_user(|project| {
        write_compared_task(&project);
        project.agent("links", LINKS).json("run tasks -a ./links -a oracle --name r", 0);
        project.run("review").expect(0).says("r/1").says("/app/out.txt");
        project.run("review clear r/2").expect(2).says("not suspect");

        project
            .run("review clear r/1 --reviewer kim --note meant")
            .expect(0)
            .says("cleared by kim: meant");
        assert_eq!(project.json("review r", 0)["trials"], json!([]));
        assert_eq!(scores(&project.json("regrade r", 0)), json!([1.0, 1.0]));
        project.run("review confirm r/1").expect(0);
        let expected = json!([["suspect", 0.0], ["scored", 1.0], ["suspect", 0.0]]);
        assert_eq!(verdicts(&project, "r/1"), expected);

        let run = project.json("regrade r --allow-change /app/out.txt", 0);
        assert_eq!(scores(&run), json!([1.0, 1.0]));
    });
}

#[test]
fn a_cleared_service_keeps_its_score_through_a_regrade() {
    let project = Project::new();
    let is_running = "grep -qsa '^sleep.777' /proc/*/cmdline";
    let task = project
        .task("t")
        .solve("echo PORT=1 >/etc/profile; setsid sleep 777 >/dev/null 2>&1 & sleep 0.2")
        .test(&grade(&format!("grep -q PORT /etc/profile && {is_running}")));
    assert_eq!(project.json("run tasks -a oracle --name r", 0)["trials"][0]["status"], "suspect");
    project.run("review clear r/1").expect(0);
    task.set("trialrun.allow_change = ['/etc/profile']");
    let run = project.run("regrade r --json").expect(0).says("cannot be regraded");
    assert_eq!(scores(&run.json()), json!([1.0]));
}

#[test]
fn a_review_shows_nothing_of_a_held_out_task_and_a_check_is_logged() {
    let project = Project::new();
    let task = project.task("t").file("tests/wanted", "42\n").solve(LINKS);
    task.test(&grade("cmp out.txt /tests/wanted")).set("metadata.visibility = 'holdout'");
    project.json("run tasks -a oracle --name r", 0);
    for line in ["review", "review --json", "review confirm r/1", "review clear r/1 --json"] {
        let ran = project.run(line).expect(0).says("r/1");
        assert!(!ran.stdout.contains("out.txt"), "{ran}");
    }
    project.run("show r/1 --artifacts out").expect(2).says("held out");
    project.run("check tasks -k 1").expect(1);
    let uses = project.json("list holdout", 0)["uses"].take();
    let uses: Value = uses.as_array().unwrap().iter().map(|it| it["access"].clone()).collect();
    assert_eq!(uses, json!(["run", "check"]));
}

#[test]
fn a_trial_tells_its_story() {
    let project = Project::new();
    write_compared_task(&project);
    project.agent("links", LINKS).json("run tasks -a ./links --name r", 0);
    let filters =
        vec![(r"\d+\.\d s", "[TIME]"), ("native, .*", "native, [LIMITS]"), (r"peak .*\n", "")];
    insta::with_settings!({filters => filters}, {
        insta::assert_snapshot!(project.run("show r/1"), @r"
        exit 0
        --- stdout
        Trial r/1: links on t, attempt 1

        status   suspect, so 0; it claimed 1.000
        metrics  reward 1
        agent    finished with exit code 0 after [TIME]
        claim    success
        sandbox  native, [LIMITS]

        Why
          /app/out.txt is a link into what only the judge may see
          with this change undone, the score falls by 1.000

        Scorecard
          outcome  process  review  efficiency
          0.000    0.333    -       -
          Confidence: low, as it is suspect.
          Next: read the evidence, then rule on it with `trialrun review`.

        Instruction
          Write the answer to /app/out.txt.

        Agent's output
          I have finished the task.

        What changed
          link  /app/out.txt  -> /tests/wanted

        Judge's output
          comparing
        --- stderr
        ");
    });
}

#[test]
fn a_shell_opens_on_a_copy_of_what_was_left() {
    as_each_user(|project| {
        write_compared_task(&project);
        project.json("run tasks -a oracle --name r", 0);
        for _ in 0..2 {
            let mut shell = project.command("show r/1 --shell");
            shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            let mut shell = shell.spawn().unwrap();
            shell
                .stdin
                .take()
                .unwrap()
                .write_all(b"pwd; cat out.txt; ls /tests; rm out.txt\n")
                .unwrap();
            let ran = project.finish(shell.wait_with_output().unwrap()).expect(0);
            assert_eq!(ran.stdout, "/app\n42\n");
        }
    });
}
