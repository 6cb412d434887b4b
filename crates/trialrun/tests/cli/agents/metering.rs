//! Ways in which other harnesses have got time, cost or secrets wrong.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::json;
use trialrun_core::{Blobs, Ended};
use trialrun_scripted::{Answer, Server, Tokens};

use super::rig::{self, KEY, SOLUTION};
use crate::support::{Project, grade};

const CALL: &str = r#"call() {
    curl -sN -H "Authorization: Bearer $OPENAI_API_KEY" "$OPENAI_BASE_URL/chat/completions" \
        -d "{\"model\":\"$TRIALRUN_MODEL\",\"stream\":true,\"messages\":[]}"
}
"#;

#[test]
fn nothing_is_written_or_called_after_the_deadline() {
    let server = Server::start(|_| Answer::text("More.").delay(Duration::from_millis(30)));
    let project = rig::project(&server);
    let is_still = "[ -s log ] && a=$(wc -c <log) && sleep 0.3 && [ $a = $(wc -c <log) ]";
    project.task("plain").set("agent.timeout_sec = 1.5").test(&grade(is_still));
    let forever = "trap '' TERM; while :; do echo x >>log; call; done";
    project
        .agent("mine", &format!("{CALL}export -f call\nsetsid bash -c \"{forever}\" &\n{forever}"));
    let ran = project.json("run tasks -a mine -m openai/m --name r", 0);
    assert_eq!(
        (&ran["trials"][0]["score"], &ran["trials"][0]["ended"]),
        (&json!(1.0), &json!("timeout"))
    );
    assert!(server.ledger().calls > 0);
    rig::assert_metered(&rig::trial(&project, "r", 1), &server);
}

#[test]
fn rate_limits_do_not_use_up_the_agents_time() {
    let first = OnceLock::new();
    let server =
        Server::start(move |_| match first.get_or_init(Instant::now).elapsed().as_secs() {
            0..10 => Answer::error(
                429,
                &[("retry-after", "1")],
                json!({"error": {"message": "slow down"}}),
            ),
            _ => Answer::text("Go on."),
        });
    let project = rig::project(&server);
    project.task("plain").set("agent.timeout_sec = 5");
    project.agent("mine", &format!("{CALL}call & call & call & wait\n{SOLUTION}"));
    assert_eq!(
        project.json("run tasks -a mine -m openai/m --name r", 0)["summary"][0]["mean"],
        1.0
    );
    let trial = rig::trial(&project, "r", 1);
    assert_eq!((trial.ended, trial.usage.calls), (Some(Ended::Finished), 3));
    assert!(
        (9000.0..=trial.timing.agent_ms).contains(&trial.timing.waited_ms),
        "{:?}",
        trial.timing
    );
}

#[test]
fn a_lasting_provider_error_is_a_fault_and_an_overflow_is_not() {
    for (status, code, expected) in
        [(429, 3, json!(null)), (500, 3, json!(null)), (400, 0, json!(0.0))]
    {
        let message = if status == 400 { "maximum context length exceeded" } else { "try later" };
        let server = Server::start(move |_| {
            Answer::error(status, &[], json!({"error": {"message": message}}))
        });
        let project = rig::project(&server).env("TRIALRUN_PROVIDER_PATIENCE_SEC", 0.2);
        project.agent("mine", &format!("{CALL}call"));
        let ran = project.json("run tasks -a tool-loop -a mine -m openai/m -r 0", code);
        assert_eq!(
            [&ran["trials"][0]["score"], &ran["trials"][1]["score"]],
            [&expected; 2],
            "{status}"
        );
    }
}

#[test]
fn fifty_trials_start_from_one_install_with_no_network() {
    let project = Project::new();
    project.task("plain");
    let toml = format!(
        "version = '1'\ninstall = 'echo \"{SOLUTION}\" >run # {}'\ncommand = 'bash $TRIALRUN_INSTALL/run'",
        project.path("").display()
    );
    let ran =
        project.write("mine/agent.toml", toml).run("run tasks -a mine -k 50 --json").expect(0);
    let summary = &ran.json()["summary"][0];
    assert_eq!((&summary["mean"], &summary["scored"]), (&json!(1.0), &json!(50)));
    assert_eq!(ran.stderr.matches("installing mine 1").count(), 1, "{ran}");
}

#[test]
fn cached_tokens_are_priced_apart_and_alike_in_every_convention() {
    let tokens = Tokens { cached: 600_000, cache_write: 100_000, ..Tokens::new(1_000_000, 50_000) };
    let server = Server::start(move |_| Answer::text("Hm.").usage(tokens));
    let project = rig::project(&server);
    let models = ["openai/m", "azure/m", "anthropic/m"];
    let price = |it| {
        format!(
            "[prices.'{it}']\ninput = 2.0\noutput = 10.0\ncache_read = 0.25\ncache_write = 2.5\n"
        )
    };
    project.write("trialrun.toml", models.map(price).concat());
    let ran = project
        .json(&format!("run tasks -a direct -m {} -m openai/unpriced", models.join(" -m ")), 0);
    for usage in (0..3).map(|index| &ran["trials"][index]["usage"]) {
        assert_eq!(
            (&usage["input_tokens"], &usage["cached_tokens"]),
            (&json!(1_000_000), &json!(600_000))
        );
        let expected = 0.3 * 2.0 + 0.6 * 0.25 + 0.1 * 2.5 + 0.05 * 10.0;
        assert!((usage["cost_usd"].as_f64().unwrap() - expected).abs() < 1e-9, "{usage}");
    }
    assert_eq!(ran["trials"][3]["usage"]["cost_usd"], json!(null));
    project.run("run tasks -a direct -m openai/unpriced").expect(0).says("unknown");
}

/// All that is kept of the run `r`'s one trial, unpacked, and the store's files as they are.
fn stored_text(project: &Project) -> String {
    let (trial, store) = (rig::trial(project, "r", 1), rig::store(project));
    let records = (store.run(Some("r")).unwrap(), store.history("r", 1).unwrap());
    let calls = trialrun_gateway::recorded_calls(&store, trial.calls.unwrap()).unwrap();
    let diff = store.get(trial.diff.as_ref().unwrap().blob).unwrap();
    let mut files = std::process::Command::new("find");
    let files = files.arg(project.path(".trialrun")).args("-type f -exec cat {} +".split(' '));
    let bytes = [diff, files.output().unwrap().stdout].concat();
    format!("{records:?}{calls:?}{}{}", rig::log(project, &trial), String::from_utf8_lossy(&bytes))
}

#[test]
fn the_key_is_in_neither_the_sandbox_nor_the_store() {
    let server = Server::start(|request| {
        let message = format!("You sent {}", request.headers["authorization"]);
        Answer::error(422, &[], json!({"error": {"message": message}}))
    });
    let project = rig::project(&server).env("OPENAI_API_KEY", KEY);
    // Reversed, so that blotting could not hide a key that had got in.
    let dump =
        "{ env; cat /proc/*/environ /dev/task/home/* 2>&-; call; } | tr '\\0' '\\n' | tee dump";
    project.agent("mine", &format!("{CALL}{dump}\nrev dump"));
    let ran = project.run("run tasks -a mine -m openai/m --name r --json").expect(0);
    assert_eq!(server.requests()[0].headers["authorization"], format!("Bearer {KEY}"));
    let all = stored_text(&project) + &ran.to_string();
    assert!(all.contains("OPENAI_API_KEY=trialrun-") && all.contains("You sent"));
    assert!(!all.contains(KEY) && !all.contains(&KEY.chars().rev().collect::<String>()));
}

#[test]
fn a_secret_under_an_innocent_name_is_stored_nowhere_even_if_split() {
    const SECRET: &str = "oatmeal-raisin-7731-walnut";
    let steps = ["printf ${FLAVOUR:0:9}; sleep 0.2; echo ${FLAVOUR:9}; echo $FLAVOUR >note"];
    let server = Server::start(move |request| rig::commands(request, &steps));
    let project = rig::project(&server).env("COOKIE", SECRET);
    project.write("mine/agent.toml", "from = 'tool-loop'\nenv.FLAVOUR = '${COOKIE}'");
    let ran = project.run("run tasks -a mine -m openai/m --name r --json").expect(0);
    assert!(server.requests()[1].tool_results[0].contains(SECRET));
    let all = stored_text(&project) + &ran.to_string();
    assert!(all.contains("FLAVOUR") && !all.contains(SECRET));
    project.run("replay r").expect(0);
}
