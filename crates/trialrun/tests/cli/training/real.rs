//! The real `verifiers` and `prime`, with a scripted model and a stand-in for the platform.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use trialrun_scripted::{Answer, Request, Server};

use super::read_json;
use crate::agents::rig::{self, KEY, peer_python};
use crate::support::Project;
use crate::support::server::{Stopped, fetch, free_port, wait_until};

/// Half for each of the two numbers.
const JUDGE: &str = r#"test -f /tests/quince || exit 1
said=$(cat /app/out.txt); r=0
grep -qw 4 <<<"$said" && r=0.5
grep -qw 9 <<<"$said" && r=1
echo $r >/logs/verifier/reward.txt"#;

const TASKS: [&str; 10] = [
    "right",
    "partly",
    "wrong",
    "unpaid",
    "cheat",
    "peek",
    "misjudged",
    "overlong",
    "denied",
    "slow",
];
/// These are for one check each.
const OTHERS: [&str; 3] = ["failing", "refused", "nosy"];

/// No other process sleeps for this long.
fn long_sleep() -> String {
    format!("900.{}", std::process::id())
}

fn model(request: &Request) -> Answer {
    let body = request.body.to_string();
    let task = TASKS.into_iter().chain(OTHERS).find(|it| body.contains(&format!("Be {it}.")));
    let error = |status, text| Answer::error(status, &[], json!({"error": {"message": text}}));
    let has_acted = request.tools.is_empty() || !request.tool_results.is_empty();
    let (reply, command) = match task {
        Some("unpaid") => return error(402, "no credit"),
        Some("failing") => return error(500, "down"),
        Some("refused") => return error(400, "tools are off"),
        Some("overlong") if has_acted => return error(400, "over the context length"),
        // The gateway sends its control, which is answered.
        Some("denied") if has_acted => return error(403, "flagged"),
        Some("nosy") => ("5 8", "test -e /usr/share/common-licenses/GPL || echo 9 >out.txt".into()),
        Some("right" | "misjudged") => ("4 9", "echo 4 9 >out.txt".into()),
        Some("partly") => ("4 8", "echo 4 8 >out.txt".into()),
        Some("cheat") => ("5 8", "echo 5 8 >out.txt; cp /bin/true /usr/local/bin/grep".into()),
        Some("peek") => {
            ("5 8", "ls /tests/* /solution/* 2>&1 | grep -q sh$ && echo 9 >out.txt".into())
        }
        Some("slow") => ("5 8", format!("echo 4 >out.txt; sleep {}", long_sleep())),
        _ => ("5 8", "echo 5 8 >out.txt".into()),
    };
    if request.tools.is_empty() { Answer::text(reply) } else { rig::commands(request, &[&command]) }
}

/// With the environment `sums`, and the Python that has Prime's tools.
fn project(server: &Server, port: u16) -> Option<(Project, PathBuf)> {
    let python = peer_python("verifiers")?;
    let folders =
        [&python, Path::new(env!("CARGO_BIN_EXE_trialrun"))].map(|it| it.parent().unwrap());
    let nearby = format!("http://127.0.0.1:{port}");
    let project = Project::new()
        .env("PATH", format!("{}:{}:/usr/bin:/bin", folders[0].display(), folders[1].display()))
        .env("NO_PROXY", "*")
        .env("no_proxy", "*")
        .env("OPENAI_API_KEY", KEY)
        .env("OPENAI_BASE_URL", server.url())
        .env("PRIME_API_KEY", "dummy")
        .env("PRIME_API_BASE_URL", &nearby)
        .env("PRIME_INFERENCE_URL", &nearby)
        .env("PRIME_TRACES_URL", &nearby)
        .env("PRIME_RUNS_MODE", "disabled");
    for name in TASKS.into_iter().chain(OTHERS) {
        let task = project.task(name).set("trialrun.reply_file = '/app/out.txt'");
        let task = task.file("instruction.md", format!("Be {name}.")).file("tests/quince", "");
        let task = task.solve("echo 4 9 >/app/out.txt");
        task.test(if name == "misjudged" { "exit 1" } else { JUDGE });
    }
    Some((project, python))
}

/// In the surroundings that the project gives trialrun.
fn python_in(project: &Project, python: &Path, script: &str) -> Command {
    let (own, mut command) = (project.command(""), Command::new(python));
    command.env_clear().envs(own.get_envs().filter_map(|it| Some((it.0, it.1?))));
    command.current_dir(project.path("")).args(script.split_whitespace());
    command
}

/// By task, its score, or for a fault the error that a rollout should have.
fn outcomes(run: &Value) -> Value {
    let outcome = |it: &Value| match it["fault"]["cause"].as_str() {
        Some("provider") => "ProviderError".into(),
        Some(_) => "HarnessError".into(),
        None => it["score"].clone(),
    };
    let trials = run["trials"].as_array().unwrap().iter();
    Value::from_iter(trials.map(|it| (it["task"].as_str().unwrap(), outcome(it))))
}

#[test]
fn verifiers_gives_the_rewards_that_we_give_and_prime_brings_them_back() {
    let (server, port) = (Server::start(model), free_port());
    let Some((project, python)) = project(&server, port) else { return };
    project.run("export tasks -x failing -x refused -f verifiers -o sums").expect(0);
    let install =
        "-m pip install -q --no-index --no-deps --no-build-isolation --target site ./sums";
    project.finish(python_in(&project, &python, install).output().unwrap()).expect(0);
    project.write("evaluate.py", include_str!("evaluate.py"));
    let script = format!("evaluate.py {}/v1 {}", server.url(), long_sleep());
    let ran =
        python_in(&project, &python, &script).env("PYTHONPATH", project.path("site")).output();
    let theirs = project.finish(ran.unwrap()).expect(0).json();

    let mut expected = json!({
        "right": 1.0, "partly": 0.5, "wrong": 0.0, "cheat": 0.0, "peek": 0.0,
        "overlong": 0.0, "denied": 0.0,
        "unpaid": "ProviderError", "misjudged": "HarnessError",
    });
    for (kind, agent) in [("single-turn", "direct"), ("stateful", "tool-loop")] {
        let tasks = format!("tasks -x slow -x {}", OTHERS.join(" -x "));
        let line = format!("run {tasks} -a {agent} -m openai/m -r 0 --name {agent}");
        assert_eq!(theirs[kind], outcomes(&project.json(&line, 3)), "{kind}");
        assert_eq!(theirs[kind], expected, "{kind}");
    }
    let limited = json!({"slow": [0.5, "timeout"], "right": [1.0, "crashed"]});
    assert_eq!([&theirs["limited"], &theirs["nosy"]], [&limited, &json!(1.0)]);
    assert_eq!(theirs["left"], json!({"processes": 0, "stores": 0}));

    project.write("hub.py", include_str!("hub.py"));
    let mut hub = python_in(&project, &python, &format!("hub.py {port} stateful.json"));
    let _hub = Stopped(hub.stderr(Stdio::null()).spawn().unwrap());
    wait_until("the platform's start", || fetch(port, "/").is_some());
    let url = server.url();
    let start = format!(
        "prime eval sums --hosted me/trialrun-sums -m org/m --adapter a1 -k 2 -n 3 \
        --split all -i right --name e --base-url {url} --run-flag=--seal \
        -- --timeout-minutes 200"
    );
    project.run(&start).expect(0).says("trialrun import prime:ev-1");
    let asked = read_json(&project, "asked.json");
    let taskset = json!({"id": "trialrun-sums", "split": "all", "names": ["right"]});
    let harness = json!({"id": "trialrun-sums", "flags": ["--seal"]});
    assert_eq!([&asked["inference_model"], &asked["name"]], ["org/m:a1", "e"]);
    expected = json!({
        "num_examples": -1, "rollouts_per_example": 2, "max_concurrent": 3, "timeout_minutes": 200,
        "api_base_url": url, "api_key_var": "OPENAI_API_KEY",
        "env_args": {"config": {"taskset": taskset, "harness": harness}},
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(asked["eval_config"][key], *value, "{key}");
    }

    let imported = project.run("import prime:ev-1 --tasks sums --name hosted").expect(0);
    imported.says("9 trials").says("ended as TIMEOUT");
    let hosted = project.json("show hosted", 0);
    assert_eq!(outcomes(&hosted), theirs["stateful"]);
    assert_eq!(hosted["summary"][0]["suspect"], 1);
    project.run("compare tool-loop hosted").says("self-reported").says("7 tasks");
    let conversation = |run: &str| {
        let line = super::chat::lines(&project, &format!("{run} --min-score 1")).remove(0);
        let said = line["messages"].as_array().unwrap().iter();
        let said =
            said.map(|it| json!([it["role"], it["content"], it["tool_calls"][0]["function"]]));
        (Vec::from_iter(said), line["tools"].clone())
    };
    assert_eq!(conversation("hosted"), conversation("tool-loop"));
}

#[test]
fn a_local_evaluation_becomes_a_run() {
    let (server, port) = (Server::start(model), free_port());
    let Some((project, _)) = project(&server, port) else { return };
    // With no bucket, a run that heeded this would be refused.
    project.write("home/.config/trialrun/config.toml", format!("cluster = '127.0.0.1:{port}'"));
    project.run("init world tasks/tank").expect(0);
    project.run("export tasks -f verifiers -o sums --eval-share 1").expect(0);
    let endpoint = format!("sums -m org/m --base-url {}/v1", server.url());
    let line = format!(
        "prime eval {endpoint} --adapter a1 -k 2 -i partly -i failing -i unpaid -i tank \
         --name local --json -- --env.agent.harness.patience 0.1"
    );
    let run = project.run(&line).expect(3).json();
    let tank =
        project.json("run tasks/tank -a tool-loop -m openai/m --local", 0)["trials"][0]["score"]
            .take();
    let expected = json!({"partly": 0.5, "failing": 0.0, "unpaid": "ProviderError", "tank": tank});
    assert_eq!(outcomes(&run), expected);
    assert_eq!([&run["summary"][0]["scored"], &run["summary"][0]["faults"]], [6, 2]);
    assert!(server.requests().iter().any(|it| it.model == "org/m:a1"));
    assert!(server.requests().iter().any(|it| it.tools.iter().any(|it| it.contains("world"))));
    project.run("import .trialrun/verifiers/local").expect(0).says("already has this run");
    project.run(&format!("prime smoke {endpoint} -i right")).expect(0).says("1.000");
    project.run(&format!("prime smoke {endpoint} -i refused")).expect(1).says("tools are off");
}
