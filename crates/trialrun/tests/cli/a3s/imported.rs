//! Judges that are an image and a command, or a game.

use serde_json::{Value, json};
use trialrun_scripted::{Answer, Server};

use super::{HOST, bundle, package, scores};
use crate::support::Project;

const METRIC: &str = r#"metric "score" { role = "primary" min = 0 max = 1 }"#;

/// Stands in for the game's engine, which needs a story file: each `dig` earns 10, and `fall` costs it all.
const ENGINE: &str = "class FrotzEnv:
    def __init__(self, rom): self.score = 0
    def reset(self): return 'A field.', {}
    def step(self, action):
        self.score = self.score + 10 if action == 'dig' else 0
        return 'Done.', 0, False, {}
    def get_score(self): return self.score
    def get_max_score(self): return 50
    def close(self): pass
";

fn source(command: &str, parser: &str, hint: Value) -> Value {
    json!({
        "schema": "a3s-bench/judge-source/v1", "admission": "quarantined", "kind": "oci",
        "requirements": ["oci_judge_admission"],
        "image": {"ref": "example.invalid/judge:1", "platform": "linux/amd64"},
        "evaluation": {"mode": "batch", "source_command": command, "source_game_server_command": null, "timeout_sec": 60},
        "workspace": {"source_path": "/workspace/job", "submission_paths": [], "submission_exclude": []},
        "source_result": {"kind": "legacy_stdout", "parser": parser, "rescale_hint": hint},
    })
}

fn task(project: &Project, name: &str, source: &Value) {
    bundle(project, name, METRIC);
    project
        .write(format!("tasks/{name}/public/workspace/out"), "nothing yet")
        .write(format!("tasks/{name}/private/judge/judge.source.json"), format!("{source:#}"));
}

#[test]
fn each_parser_and_scale_gives_the_score_of_its_formula() {
    let marked =
        |body| format!(">>>>> Start Structured Result\n{body}\n>>>>> End Structured Result");
    let total = |raw: f64, hint: Value, score: f64| {
        ("score_sum", format!("TOTAL_SCORE {raw}"), hint, score)
    };
    let pair = |kind, baseline: f64, expert: f64| json!({"kind": kind, "baseline": baseline, "expert": expert});
    let anchor = |kind| json!({"kind": kind, "anchor_raw": 100, "anchor_score": 50});
    let ranks = |kind, [baseline, rank30, rank1, best]: [i32; 4]| json!({"kind": kind, "baseline": baseline, "rank30": rank30, "rank1": rank1, "super_anchor": best});
    let cases = [
        total(15.0, json!({"kind": "linear", "lower": 10, "upper": 30}), 0.25),
        total(0.0, pair("min_linear", 10.0, 2.0), 1.0),
        total(0.0, pair("min_linear_positive", 10.0, 2.0), 0.0),
        total(0.04, pair("compression_ratio_cropped_guarded", 1.0, 0.2), 0.0),
        total(100.0, pair("log_max", 10.0, 1000.0), 0.5),
        total(1000.0, pair("log_min", 10000.0, 1.0), 0.25),
        total(2.0, json!({"kind": "log1p_max", "baseline": 2, "upper": 6}), 0.5),
        total(1000.0, anchor("log_anchor"), 0.75),
        total(400.0, anchor("min_inverse_anchor"), 0.125),
        total(25.0, ranks("piecewise_max", [10, 20, 30, 40]), 0.5),
        total(15.0, ranks("piecewise_min", [40, 30, 20, 10]), 0.9),
        total(1000.0, ranks("piecewise_log_min", [10000, 100, 10, 1]), 0.1),
        ("score_sum", "TOTAL_SCORE inf".into(), pair("min_linear", 10.0, 2.0), 0.0),
        ("score_sum", "TOTAL_SCORE 99\nTOTAL_SCORE 3".into(), Value::Null, 0.03),
        ("structured_json", marked(r#"{"score": 40}"#), Value::Null, 0.4),
        ("structured_json", marked(r#"{"valid": false, "score": 40}"#), Value::Null, 0.0),
        ("structured_json", "{é {\"a\": 1} {\n{\"all\": {\"pass_rate\": 0.6}}".into(), Value::Null, 0.6),
        ("pytest_v", "== 9 passed in 1s ==\n== 1 failed, 2 passed, 4 skipped, 1 xfailed, 1 error in 0.12s ==".into(), Value::Null, 0.6),
    ];
    let (project, mut expected) = (Project::new(), Vec::new());
    for (index, (parser, output, hint, score)) in cases.into_iter().enumerate() {
        task(
            &project,
            &format!("t{index:02}"),
            &source(&format!("echo '{output}'; exit 1"), parser, hint),
        );
        expected.push(format!("t{index:02} nop {score:?}"));
    }
    let mut slow = source("echo TOTAL_SCORE 50; sleep 60", "score_sum", Value::Null);
    slow["evaluation"]["timeout_sec"] = 3.into();
    task(&project, "timeout", &slow);
    expected.push("timeout nop 0.5".into());
    assert_eq!(scores(&project, "tasks -a nop --tag quarantined"), expected);

    task(&project, "t00", &source("true", "score_sum", pair("log_max", 0.0, 5.0)));
    project.run("run tasks -a nop").expect(2).says("judge.source.json:").says("no `log_max` scale");
}

#[test]
fn start_files_come_from_an_image_and_the_submission_lies_over_the_judges() {
    let Some(project) = Project::new().with_debian() else { return };
    let seed = r#"workspace { oci { ref = "example.invalid/work:1" source_path = "/etc/apt" } }"#;
    bundle(&project, "seeded", &format!("{seed}\n{METRIC}"));
    let mut judge = source(
        "cd /etc/dpkg; [ -d apt.conf.d -a -f dpkg.cfg ] && cat out >&2",
        "score_sum",
        Value::Null,
    );
    judge["workspace"]["source_path"] = "/etc/dpkg".into();
    project.write("tasks/seeded/private/judge/judge.source.json", judge.to_string());
    package(&project, "solver", "echo TOTAL_SCORE 80 >/etc/apt/out");
    let aliases = ["work", "judge"]
        .map(|it| format!("--image-alias example.invalid/{it}:1={}", crate::support::DEBIAN));
    let line = format!("tasks -a solver -a nop {}", aliases.join(" "));
    assert_eq!(scores(&project, &line), ["seeded nop 0.0", "seeded solver 0.8"]);
}

#[test]
fn a_judge_reaches_its_model_through_the_gateway() {
    let server = Server::start(|_| Answer::text("TOTAL_SCORE 70"));
    let project = Project::new()
        .env("OPENAI_API_KEY", "sk-test-0123456789")
        .env("OPENAI_BASE_URL", server.url());
    let ask = r#"curl -s "$SFORGE_JUDGE_API_BASE_URL/chat/completions" -H "authorization: Bearer $SFORGE_JUDGE_API_KEY" \
        -H 'content-type: application/json' -d '{"model": "'$SFORGE_JUDGE_MODEL'", "messages": []}'"#;
    let mut judge = source(ask, "score_sum", Value::Null);
    judge["requirements"] = json!(["model_gateway"]);
    task(&project, "essay", &judge);
    project.run(&format!("run tasks -a nop {HOST}")).expect(2).says("give --judge-model");
    assert_eq!(scores(&project, "tasks -a nop --judge-model openai/m"), ["essay nop 0.7"]);
}

#[test]
fn a_game_scores_its_peak() {
    let project = Project::new();
    let mut judge = source("", "", json!({"kind": "linear", "lower": 0, "upper": 50}));
    let serve = format!(
        "cat >/tmp/jericho.py <<'END'\n{ENGINE}END\nPYTHONPATH=/tmp python3 /tmp/game_server_app.py --rom field.z8"
    );
    judge["evaluation"] =
        json!({"mode": "game_server", "source_game_server_command": serve, "timeout_sec": 60});
    task(&project, "field", &judge);
    let play = r#"curl -sf -d '{}' $GAME_SERVER_URL/new
        for it in dig dig fall; do curl -sf -d "{\"action\": \"$it\"}" $GAME_SERVER_URL/step; done"#;
    package(&project, "player", play);
    package(
        &project,
        "forger",
        r#"mkdir /.a3s-game; echo '{"score": 50}' >/.a3s-game/result.json"#,
    );
    let expected = ["field forger 0.0", "field nop 0.0", "field player 0.4"];
    assert_eq!(scores(&project, "tasks -a player -a forger -a nop --name game"), expected);
    project.run("regrade game").expect(0).says("0.400");
}
