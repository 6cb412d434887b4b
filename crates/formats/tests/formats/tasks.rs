use serde_json::json;
use trialrun_core::{Limits, Method, Network, Operation, Recipe};

use crate::{Fixture, assert_one};

#[test]
fn an_empty_task_toml_gives_harbors_defaults() {
    let fixture = Fixture::task("");
    let task = fixture.one();
    assert_eq!((&*task.name, &*task.source), ("demo", fixture.root.to_str().unwrap()));
    assert_eq!(task.environment.image, Recipe::named("debian"));
    assert_eq!(task.environment.network, Network::Public);
    assert_eq!((task.agent_timeout_sec, task.judge.timeout_sec), (None, 600.0));
    assert_eq!((task.judge.method, task.judge.separate), (Method::Script, None));
    assert_eq!(task.solution.unwrap().entry, "solve.sh");
}

#[test]
fn harbors_keys_are_honoured() {
    let fixture = Fixture::task(
        r#"
        version = "1.0"
        task.name = "acme/demo"
        metadata = { tags = ["a"], hours = 1_0.5, day = 2026-01-02, deep = { n = 0x10 } }
        agent = { timeout_sec = 90, user = 1000, network_mode = "no-network" }
        verifier = { timeout_sec = 1.5, user = "judge", env = { KEY = "${KEY:-x}" } }
        solution.env.SEED = 7
        trialrun.services = true
        tools.scripts = []
        [environment]
        cpus = 0.5
        memory = "2G"
        memory_mb = 2048
        storage = "512m"
        workdir = "/app"
        allow_internet = false
        os = "Linux"
        gpus = 0
        mcp_servers = []
        extensions = []
        "#,
    );
    let task = fixture.one();
    assert_eq!(fixture.warnings(), [""; 0]);
    assert_eq!(task.name, "acme/demo");
    assert_eq!(
        json!(task.metadata),
        json!({"tags": ["a"], "hours": 10.5, "day": "2026-01-02", "deep": {"n": 16}})
    );
    assert_eq!((task.agent_timeout_sec, task.agent_user.as_deref()), (Some(90.0), Some("1000")));
    assert_eq!((task.judge.timeout_sec, task.judge.user.as_deref()), (1.5, Some("judge")));
    assert_eq!(task.judge.env["KEY"], "${KEY:-x}");
    assert_eq!(task.solution.unwrap().env["SEED"], "7");
    let limits =
        Limits { cpus: Some(0.5), memory_mb: Some(2048), storage_mb: Some(512), processes: None };
    assert_eq!((task.environment.limits, task.environment.network), (limits, Network::None));
    assert!(task.services);
}

#[test]
fn bad_and_unsupported_values_are_named_with_their_line() {
    for (toml, words) in [
        ("[agent]\ntimeout_sec = 0", "`agent.timeout_sec` must be"),
        ("[agent]\ntimeout_sec = -1", "not -1"),
        ("[agent]\ntimeout_sec = 1e300", "not 1e300"),
        ("[verifier]\ntimeout_sec = nan", "not nan"),
        ("[agent]\ntimeout_sec = \"5m\"", "seconds"),
        ("[agent]\nuser = -1", "user's name"),
        ("\nagent = 3", "must be a table"),
        ("[agent]\nuser = “me”", "curly quotes"),
        ("[agent]\n[agent]", "not valid TOML"),
        ("[task]\nname = \"../up\"", "task.name"),
        ("[environment]\ncpus = 0", "cpus"),
        ("[environment]\nmemory_mb = 1.5", "whole number"),
        ("[environment]\nmemory = \"2GB\"", "G, M or K"),
        ("[environment]\nmemory = \"1G\"\nmemory_mb = 1000", "disagree"),
        ("[environment]\nworkdir = \"app\"", "absolute"),
        ("[environment]\nallow_internet = \"no\"", "true or false"),
        ("[environment]\nnetwork_mode = \"no_network\"", "did you mean `no-network`"),
        ("[environment]\nallowed_hosts = [\"a\"]", "needs network_mode"),
        ("[trialrun]\nmax_processes = 0", "whole number"),
        ("\nartifacts = [{ source = \"/a\", service = \"db\" }]", "no service is named `db`"),
        ("[environment]\ngpus = 1", "GPUs"),
        ("[environment]\ntpu = { type = \"v5\" }", "TPUs"),
        ("[environment]\nos = \"windows\"", "Windows"),
        ("[environment]\nskills_dir = \"s\"", "absolute"),
        ("\n[environment.healthcheck]\nretries = 1", "needs a `command`"),
        ("\n[[environment.mcp_servers]]\nname = \"a\"", "needs a `command`"),
        ("[[environment.mcp_servers]]\nurl = \"ws://a\"\nname = \"a\"", "an http or https URL"),
        ("\n[[trialrun.tools]]\nname = \"a\"\ncommand = \"b\"", "needs a `description`"),
        ("[[verifier.collect]]\nservice = \"mian\"\ncommand = \"a\"", "did you mean `main`"),
        ("[verifier.environment]\ngpus = 1", "verifier.environment.gpus"),
        ("[trialrun]\nservice = true", "did you mean `services`"),
    ] {
        Fixture::task(toml).fails("task.toml:2", words);
    }
}

#[test]
fn a_preloaded_conversation_is_refused() {
    Fixture::task("").with("trajectory.json", "{}").fails("trajectory.json", "not supported");
}

#[test]
fn likely_slips_get_a_warning() {
    for (toml, words) in [
        ("[agent]\ntimeout_secs = 5", "did you mean `timeout_sec`"),
        ("[agent]\ncpus = 5", "belongs under [environment]"),
        ("[verifier]\nartifacts = []", "above the first table"),
        ("\n[enviroment]", "did you mean `environment`"),
        ("\n[trailrun]", "did you mean `trialrun`"),
        ("[environment]\nmemory = 2048", "memory_mb"),
        ("[environment]\nallow_internet = false\nnetwork_mode = \"public\"", "overruled"),
    ] {
        assert_one(&Fixture::task(toml).warnings(), "task.toml:2", words);
    }
}

#[test]
fn only_leading_canary_lines_are_dropped() {
    let text = "<!-- CANARY 1 -->\n# canary 2\n\n# Title\n# the canary sings\n";
    let task = Fixture::task("").with("instruction.md", text).one();
    assert_eq!(task.instruction, "# Title\n# the canary sings\n");
    Fixture::task("").with("instruction.md", "# canary\n").fails("instruction.md", "empty");
}

#[test]
fn a_named_image_wins_over_the_dockerfile() {
    let harbors = "environment.docker_image = \"alpine\"\n";
    let task = Fixture::task(harbors).with("environment/Dockerfile", "nonsense").one();
    let mut image = task.environment.image;
    image.edit_places(&String::clear);
    assert_eq!(image.unsound_fallback.take().unwrap().place.unwrap(), "");
    assert_eq!(image, Recipe::named("alpine"));
    let task = Fixture::task(&format!("{harbors}trialrun.image = \"host\"")).one();
    assert_eq!(task.environment.image, Recipe::named("host"));
    let unused = Fixture::task("trialrun.image = \"host\"").with("environment/data", "");
    assert_one(&unused.warnings(), "task.toml:1", "nothing in environment/ is copied");
}

#[test]
fn without_a_dockerfile_the_environment_is_copied_to_the_workdir() {
    let fixture = Fixture::task("[environment]\ndocker_image = \"alpine\"\nworkdir = \"/$a\"")
        .without("environment/Dockerfile");
    assert_eq!(fixture.one().environment.image, Recipe::named("alpine"));
    let fixture = fixture.with("environment/data.csv", "1");
    let image = fixture.one().environment.image;
    let copy = Operation::copy(".", ".");
    let operations: Vec<_> = image.steps.into_iter().map(|step| step.operation).collect();
    assert_eq!(operations, [Operation::Workdir(r"/\$a".into()), copy]);
    assert_eq!(fixture.unpack(image.context), ["data.csv 644 1"]);
}

#[test]
fn a_misnamed_file_is_pointed_out() {
    for (wanted, found) in [
        ("task.toml", "task.toml.txt"),
        ("instruction.md", "instructions.md"),
        ("environment/Dockerfile", "environment/Dockerfile.txt"),
        ("tests/test.sh", "tests/tests.sh"),
    ] {
        let fixture = Fixture::task("").without(wanted).with(found, "x");
        fixture.fails(wanted, &format!("rename {found} to {wanted}"));
    }
}

#[test]
fn oversized_text_is_refused() {
    for name in ["task.toml", "instruction.md", "environment/Dockerfile"] {
        Fixture::task("").with(name, "#".repeat((1 << 20) + 1)).fails(name, "limit of 1 MiB");
    }
}
