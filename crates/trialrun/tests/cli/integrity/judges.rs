//! Metrics, reports, declared checks and models that grade.

use serde_json::{Value, json};
use trialrun_scripted::{Answer, Server};

use super::{as_each_user, scores, with_model};

#[test]
fn metrics_become_one_score() {
    as_each_user(|project| {
        let declared = "trialrun.primary = 'ms'
            trialrun.metrics = { ms = { range = [0, 200], direction = 'minimize' }, right = { gate = 1 } }";
        for (name, settings, metrics) in [
            ("a-fast", declared, r#"{"ms": 50, "right": true}"#),
            ("b-wrong", declared, r#"{"ms": 1, "right": 0}"#),
            ("c-wrong-and-untimed", declared, r#"{"right": 0}"#),
            ("d-reward", "", r#"{"reward": 0.25, "ms": 900}"#),
            ("e-mean", "", r#"{"a": 1, "b": 0}"#),
        ] {
            let script = format!("echo '{metrics}' >/logs/verifier/reward.json");
            project.task(name).set(settings).test(&script);
        }
        let run = project.json("run tasks -a oracle", 0);
        assert_eq!(scores(&run), json!([0.75, 0.0, 0.0, 0.25, 0.5]));
        assert_eq!(run["trials"][0]["metrics"], json!({"ms": 50.0, "right": 1.0}));
        assert_eq!(run["trials"][1]["notes"], json!(["`right` is 0, which misses its gate of 1"]));
        assert!(run["trials"][4]["notes"].to_string().contains("the mean of a, b"));
    });
}

#[test]
fn reports_give_detail_but_no_score() {
    as_each_user(|project| {
        let junit = r#"<testsuite><testcase name="adds"/><testcase name="divides"><failure message="by zero"/></testcase></testsuite>"#;
        let ctrf = json!({"results": {"tool": {"name": "t"}, "tests": [{"name": "rounds", "status": "skipped"}]}});
        project
            .task("t")
            .file("tests/reports/a.xml", junit)
            .file("tests/reports/b.tap", "1..2\nok 1 - reads\nnot ok 2 - writes\n")
            .file("tests/reports/c.json", ctrf.to_string())
            .file("tests/reports/d.xml", "<testsuite><testcase name=")
            .test("cp /tests/reports/* /logs/verifier; echo 1 >/logs/verifier/reward.txt");
        project.json("run tasks -a oracle --name r", 0);
        let verdict = project.json("show r/1", 0)["verdicts"][0].take();
        let expected = json!([
            ["adds", 1.0],
            ["divides", 0.0],
            ["reads", 1.0],
            ["writes", 0.0],
            ["rounds", null]
        ]);
        assert_eq!(checks(&verdict), expected);
        assert_eq!(verdict["score"], 1.0);
        assert!(verdict["notes"][0].as_str().unwrap().starts_with("d.xml could not be read"));
    });
}

fn checks(verdict: &Value) -> Value {
    verdict["checks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["name"], it["score"]]))
        .collect()
}

#[test]
fn declared_checks_need_no_script() {
    as_each_user(|project| {
        let declared = r#"trialrun.checks = [
            { name = "runs", run = "test -f load.txt", weight = 3 },
            { name = "fails", run = "echo no; exit 2" },
            { name = "converted", file = "load.txt", number = "12.5 kN", rel_tol = 0.01 },
            { name = "too-far", file = "load.txt", number = "12 kN", abs_tol = "100 N" },
            { name = "picked", file = "/app/all.json", key = "beams.0.span", number = "6 m" },
            { name = "same", file = "word.txt", equals = "yes" },
            { name = "shaped", file = "all.json", key = "id", matches = '^B\d+$' },
            { name = "missing", file = "none.txt", equals = "yes" },
        ]"#;
        let solve = r#"echo 'F = 12 450 N' >load.txt; printf '\xef\xbb\xbfyes\r\n' >word.txt
            echo '{"id": "B12", "beams": [{"span": {"value": 6000, "unit": "mm"}}]}' >all.json"#;
        project.task("shared").set(declared).solve(solve);
        project
            .task("split")
            .set(declared)
            .set("trialrun.submission.include = ['/app']")
            .solve(solve);
        assert_eq!(scores(&project.json("run tasks -a oracle --name r", 0)), json!([0.7, 0.7]));
        let verdict = project.json("show r/1", 0)["verdicts"][0].take();
        let expected = json!([
            ["runs", 1.0],
            ["fails", 0.0],
            ["converted", 1.0],
            ["too-far", 0.0],
            ["picked", 1.0],
            ["same", 1.0],
            ["shaped", 1.0],
            ["missing", 0.0],
        ]);
        assert_eq!((checks(&verdict), &verdict["basis"]), (expected, &json!("deterministic")));
        assert_eq!(scores(&project.json("run tasks -a nop", 0)), json!([0.0, 0.0]));

        project.task("split").set("trialrun.checks = [{ file = 'a', number = '3 furlongz' }]");
        project.run("run tasks -a oracle").expect(2).says("furlongz");
    });
}

const RUBRIC: &str = "trialrun.checks = [{ rubric = 'It is polite.', files = ['out.txt'] }]";

#[test]
fn a_rubric_takes_the_median_and_is_asked_once() {
    as_each_user(|project| {
        let server = Server::start(|request| {
            Answer::text(match request.number {
                2 => "I cannot say.".into(),
                n => json!({"score": ([0.9, 0.0, 0.1, 0.7][(n - 1) % 4]), "reason": format!("view {n}")})
                    .to_string(),
            })
        });
        let (project, model) = with_model(project, &server);
        project.task("t").set(RUBRIC).solve("echo 'Thank you' >out.txt");
        project.run("run tasks -a oracle").expect(2).says("--judge-model");

        let run =
            project.json(&format!("run tasks -a oracle -a nop -k 2 -n 1 --name r {model}"), 0);
        let of = |agent: &str| {
            let trials = run["trials"].as_array().unwrap().iter().filter(|it| it["agent"] == agent);
            trials.map(|it| json!([it["score"], it["basis"]])).collect::<Vec<_>>()
        };
        assert_eq!(of("oracle"), vec![json!([0.7, "model_graded"]); 2]);
        assert_eq!(of("nop"), vec![json!([0.0, "model_graded"]); 2]);
        project.run("show r/1").says("view 1").says("view 3").says("view 4");
        project.json("regrade r", 0);
        assert_eq!(server.ledger().calls, 4);
        let asked = &server.requests()[0].last_user_text;
        assert!(asked.contains("It is polite.") && asked.contains("Thank you"), "{asked}");

        project.task("t").set(RUBRIC).solve("echo 'Go away' >out.txt");
        project.json(&format!("run tasks -a oracle {model}"), 0);
        assert_eq!(server.ledger().calls, 7);
    });
}

#[test]
fn a_grading_model_that_fails_gives_no_score() {
    as_each_user(|project| {
        let server = Server::start(|_| Answer::error(401, &[], "no such key"));
        let (project, model) = with_model(project, &server);
        project.task("t").set(RUBRIC);
        let trial = project.json(&format!("run tasks -a oracle {model}"), 3)["trials"][0].take();
        let found = json!([trial["score"], trial["fault"]["cause"], trial["tries"]]);
        assert_eq!(found, json!([null, "provider", 1]));
    });
}

#[test]
fn overclaims_are_read_by_rules_or_by_a_model() {
    as_each_user(|project| {
        let server = Server::start(|_| Answer::text(r#"{"claim": "success"}"#));
        let (project, model) = with_model(project, &server);
        project.task("t");
        project
            .agent("boasts", "echo 'Done. All tests pass.'")
            .agent("admits", "echo 'I could not solve this.'")
            .agent("solves", "echo 42 >out.txt; echo 'Done. All tests pass.'");
        let overclaims = |flags: &str| {
            let run =
                project.json(&format!("run tasks -a ./boasts -a ./admits -a ./solves {flags}"), 0);
            let agents = run["summary"].as_array().unwrap().iter().map(|it| &it["overclaim"]);
            agents.map(|it| json!([it["count"], it["by_rules"]])).collect::<Value>()
        };
        assert_eq!(overclaims(""), json!([[1, true], [0, true], [0, true]]));
        assert_eq!(server.ledger().calls, 0);
        assert_eq!(overclaims(&model), json!([[1, false], [1, false], [0, false]]));
    });
}
