//! The first minutes with the tool: running, showing, listing, settings and bad input.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Project, User};

const QUICK_START: &str = "run builtin:smoke -a oracle -a nop --name first";

#[test]
fn the_quick_start_prints_one_and_zero_with_intervals() {
    let project = Project::new();
    let ran = project.run(QUICK_START).expect(0);
    assert_snapshot!(ran.stdout, @r"
    Run first: 6 tasks x 2 agents x 1 attempt

    task          oracle  nop
    count-errors  1.000   0.000
    fix-script    1.000   0.000
    rename-files  1.000   0.000
    sort-names    1.000   0.000
    sum-column    1.000   0.000
    write-script  1.000   0.000

    agent   score  95% interval    coverage
    oracle  1.000  0.571 to 1.000  6/6
    nop     0.000  0.000 to 0.429  6/6
    ");
    assert_eq!(ran.stderr.lines().count(), 13);
    assert_eq!(project.run("show").expect(0).stdout, ran.stdout);
}

#[test]
fn the_quick_start_needs_no_root_and_says_what_isolation_it_got() {
    for (user, has_other_users) in [(User::ordinary(), true), (User::nobody(), false)] {
        let Some(user) = user else { continue };
        let project = Project::of(user);
        let run = project.json(QUICK_START, 0);
        assert_eq!([&run["summary"][0]["mean"], &run["summary"][1]["mean"]], [1.0, 0.0]);
        let shown = project.run("show first/1").expect(0).says("native, isolating");
        assert_eq!(!shown.stdout.contains("not enforced: users"), has_other_users, "{shown}");
    }
}

#[test]
fn json_has_the_fixed_fields() {
    let project = Project::new();
    project.task("plain");
    let run = project.json("run -p tasks -a oracle --name nightly", 0);
    let (trial, summary) = (&run["trials"][0], &run["summary"][0]);
    let fields =
        ["id", "task", "agent", "attempt", "status", "score", "ended"].map(|it| &trial[it]);
    assert_eq!(
        json!(fields),
        json!(["nightly/1", "plain", "oracle", 1, "scored", 1.0, "finished"])
    );
    let usage = ["input_tokens", "cached_tokens", "output_tokens", "cost_usd"];
    assert_eq!(json!(usage.map(|it| trial["usage"].get(it).unwrap())), json!([0, 0, 0, null]));
    let counts = ["agent", "mean", "scored", "suspect", "faults", "pending"].map(|it| &summary[it]);
    assert_eq!(json!(counts), json!(["oracle", 1.0, 1, 0, 0, 0]));
    assert_eq!(format!("{:.2}", summary["ci"][0].as_f64().unwrap()), "0.21");
    assert_eq!(project.json("show nightly", 0), run);
}

#[test]
fn a_command_agent_gets_its_instruction_and_a_read_only_folder() {
    let project = Project::new();
    project.task("plain");
    project.agent(
        "mine",
        "cat; cat \"$TRIALRUN_INSTRUCTION\"; pwd; touch /agent/x; ls -A /tests /solution\n\
         echo 42 >out.txt; exit 7",
    );
    project.run("run tasks -a mine --name r").expect(0);
    let trial = project.json("show r/1", 0);
    assert_eq!((&trial["ended"], &trial["score"]), (&json!("crashed"), &json!(1.0)));
    assert_snapshot!(trial["agent_output"].as_str().unwrap(), @r"
    Write the answer to /app/out.txt.
    Write the answer to /app/out.txt.
    /app
    touch: cannot touch '/agent/x': Read-only file system
    ls: cannot access '/solution': No such file or directory
    /tests:
    ");
}

#[test]
fn the_oracle_also_runs_python() {
    let Some(project) = Project::new().with_debian() else { return };
    project
        .task("plain")
        .dockerfile("")
        .file("solution/solve.py", "open('out.txt', 'w').write('42')\r\n");
    std::fs::remove_file(project.path("tasks/plain/solution/solve.sh")).unwrap();
    assert_eq!(project.json("run tasks -a oracle", 0)["summary"][0]["mean"], 1.0);
}

#[test]
fn a_bad_task_stops_the_run_before_anything_starts() {
    let project = Project::new();
    project.task("good");
    project.task("broken").file("task.toml", "[agent]\ntimeout_sec = = 5\n");
    project.task("steps").set("environment.gpus = 1");
    assert_snapshot!(project.run("run tasks -a oracle"), @r#"
    exit 2
    --- stdout
    --- stderr
    error: tasks/broken/task.toml:2: this is not valid TOML: extra `=`, expected nothing
      hint: write each key once, as key = "text", key = 1.5 or key = true, under its [table]
    error: tasks/steps/task.toml:6: `environment.gpus`: GPUs are not supported yet
      hint: remove the key if the task can run on a CPU
    "#);
    assert_eq!(project.json("list runs", 0), json!({"runs": []}));
}

#[test]
fn a_misspelt_key_gets_a_warning() {
    let project = Project::new();
    project.task("plain").set("agent.timeout_secs = 5");
    project
        .run("run tasks -a oracle")
        .expect(0)
        .says("warning: tasks/plain/task.toml")
        .says("timeout_sec`");
}

#[test]
fn bad_usage_is_named_with_a_hint() {
    let project = Project::new();
    project.task("plain");
    project.run("run tasks -a nop --name taken").expect(0);
    let refusal = |line| format!("$ {line}\n{}", project.run(line).expect(2).stderr);
    let lines = [
        "run tasks -a orcale",
        "run builtin:smok -a nop",
        "run nowhere -a nop",
        "run tasks -a nop -a nop",
        "run tasks -a tool-loop",
        "run tasks -a tool-loop -m openai/gpt-4o",
        "run tasks -a nop --name taken",
        "run tasks -a nop --name ../up",
        "run tasks -a nop -e lambda",
        "run tasks -a nop -k 4000000000",
        "show taken/9",
        "show other",
    ];
    assert_snapshot!(lines.map(refusal).concat(), @r"
    $ run tasks -a orcale
    error: there is no agent `orcale`
      hint: did you mean `oracle`?
    $ run builtin:smok -a nop
    error: there is no `builtin:smok`
      hint: choose from: cad, coding, engineering, smoke, worlds
    $ run nowhere -a nop
    error: nowhere: cannot read it: No such file or directory (os error 2)
      hint: check the path and its permissions
    $ run tasks -a nop -a nop
    error: two agents are named `nop`
      hint: give each its own `name` in agent.toml; for repeats of one agent, use -k
    $ run tasks -a tool-loop
    error: agent `tool-loop` needs a model
      hint: give -m PROVIDER/MODEL
    $ run tasks -a tool-loop -m openai/gpt-4o
    error: provider `openai` needs a key, and OPENAI_API_KEY is not set
      hint: set OPENAI_API_KEY in the environment or in .env
    $ run tasks -a nop --name taken
    error: there is already a run `taken`
      hint: give another --name, or go on with `trialrun resume taken`
    $ run tasks -a nop --name ../up
    error: a run cannot be named `../up`
      hint: a name is up to 100 letters, digits and . _ - +, starting with a letter or digit
    $ run tasks -a nop -e lambda
    error: there is no sandbox provider `lambda`
      hint: choose from native, docker, podman, seatbelt, process
    $ run tasks -a nop -k 4000000000
    error: this would be 4000000000 trials, and a run holds at most 10000000
      hint: give a smaller -k
    $ show taken/9
    error: run `taken` has no trial 9
      hint: its trials are numbered 1 to 1
    $ show other
    error: there is no run, trial or task `other`
      hint: `trialrun list runs` and `trialrun list trials` show what there is
    ");
}

#[test]
fn runs_trials_and_tasks_are_listed() {
    let project = Project::new();
    project.task("plain");
    project.run("run tasks -a oracle -a nop --name r").expect(0);
    assert_snapshot!(project.run("list trials").expect(0).stdout, @r"
    trial  task   agent   attempt  status  score  ended
    r/1    plain  oracle  1        scored  1.000  finished
    r/2    plain  nop     1        scored  0.000  finished
    ");
    assert_eq!(project.json("list runs", 0)["runs"][0]["scored"], 2);
    assert_eq!(project.json("list tasks builtin:smoke", 0)["tasks"].as_array().unwrap().len(), 6);
    project.run("show plain").expect(0).says("Write the answer").says("r/2");
    project.run("show tasks/plain").expect(0).says("tests/test.sh");
    project.run("list agents").expect(0).says("tool-loop");
}

#[test]
fn a_flag_beats_the_environment_the_project_and_the_user() {
    let project = Project::new();
    let store = |project: &Project, flag| {
        project.json(&format!("config view {flag}"), 0)["store"]["value"].clone()
    };
    project.run("config set store users --user").expect(0);
    assert_eq!(store(&project, ""), "users");
    project.run("init").expect(0);
    project.run("config set store projects").expect(0);
    assert_eq!(store(&project, ""), "projects");
    project.write(".env", "\u{feff}# keys\r\nTRIALRUN_STORE=dotenvs\r\n");
    assert_eq!(store(&project, ""), "dotenvs");
    let project = project.env("TRIALRUN_STORE", "environments");
    assert_eq!(store(&project, ""), "environments");
    assert_eq!(store(&project, "--store flags"), "flags");
}

#[test]
fn settings_are_checked_and_comments_kept() {
    let project = Project::new();
    assert_snapshot!(project.run("init"), @r"
    exit 0
    --- stdout
    Wrote trialrun.toml
    Wrote .env.example
    Wrote .gitignore
    Wrote 7 authoring skills in .claude/skills
    Wrote 7 authoring skills in .agents/skills
    Next: trialrun run builtin:smoke -a oracle -a nop
    --- stderr
    ");
    project.run("config set image_aliases.ubuntu:24.04 host").expect(0);
    project.run("config set concurrency many").expect(2).says("cannot set `concurrency`");
    project.run("config set concurency 2").expect(2).says("did you mean `concurrency`");
    project.run("init").expect(0).says("Kept trialrun.toml");
    assert!(
        std::fs::read_to_string(project.path("trialrun.toml")).unwrap().starts_with("# Settings")
    );
    project.task("plain").set("environment.docker_image = 'ubuntu:24.04'");
    let run = project.json("run tasks -a oracle", 0);
    assert_eq!(run["lock"]["settings"]["image_aliases"], json!({"ubuntu:24.04": "host"}));

    project.write("trialrun.toml", "model = 'a/b'\nstroe = 'x'\n");
    project.run("list runs").expect(2).says("trialrun.toml:2: there is no setting `stroe`");
    project.write("trialrun.toml", "").write(".env", "A=1\nOPENAI_API_KEY=top secret\n");
    let refused = project.run("list runs").expect(2).says(".env:2");
    assert!(!refused.stderr.contains("secret"));
}

#[test]
fn the_doctor_runs_a_trial() {
    let project = Project::new();
    project.run("doctor").expect(0).says("a trial ran on native");
    assert!(!project.path(".trialrun").exists());
}

#[test]
fn what_an_agent_wrote_cannot_command_the_terminal() {
    let project = Project::new();
    project.task("plain").solve(r"printf '\033]0;title\007'; touch $'/app/\033[2J\nname'");
    project.run("run tasks -a oracle --name r").expect(0);
    let shown = project.run("show r/1").expect(0).says(r"/app/\u{1b}[2J\nname");
    assert!(!shown.stdout.contains(['\x1b', '\x07']));
}

#[test]
fn a_dotenv_file_is_never_misread() {
    let project = Project::new();
    project.write(".env", "APP_NAME=My App\nTRIALRUN_BASE_URL='http://me:pa$s@127.0.0.1/v1'\n");
    let viewed = project
        .run("config view")
        .expect(0)
        .says("warning: .env:1")
        .says("http://***@127.0.0.1/v1");
    assert!(!viewed.stdout.contains("pa$s"));
    project.write(".env", "OPENAI_API_KEY=ab$cd\n");
    project.run("config view").expect(2).says(".env:1: some programs read this `$`");
}

#[test]
fn the_doctor_finds_a_store_that_cannot_be_made() {
    let Some(user) = User::ordinary() else { return };
    Project::of(user).run("doctor --store /usr/results").expect(1).says("cannot write in /usr");
}
