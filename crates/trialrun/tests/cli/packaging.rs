//! What ships beside the binary: the command reference, completions, man pages and the example
//! for GitHub Actions. `scripts/check-packages` checks the packages themselves.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{Project, Ran, needs, testbed};

const BINARY: &str = env!("CARGO_BIN_EXE_trialrun");

fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Runs as the project's commands do, with `bin/` first on the path.
fn program(project: &Project, name: impl AsRef<Path>) -> Command {
    let mut command = Command::new(name.as_ref());
    let like = project.command("");
    command.env_clear().envs(like.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    command.env("PATH", path).current_dir(project.path(""));
    command
}

fn output(project: &Project, command: &mut Command) -> Ran {
    project.finish(command.output().unwrap())
}

#[test]
#[cfg_attr(not(feature = "cluster"), ignore = "the page covers every feature")]
fn the_command_reference_is_what_the_code_gives() {
    let (made, page) =
        (Project::new().run("manual").expect(0).stdout, checkout("docs/commands.md"));
    assert!(
        fs::read_to_string(page).unwrap() == made,
        "docs/commands.md is stale: cargo run -p trialrun --all-features -- manual >docs/commands.md"
    );
}

#[test]
fn a_mistake_in_the_arguments_is_json_too() {
    let error = Project::new().json("run --max-cots 1", 2)["errors"][0].take();
    assert_eq!(error["message"], "unexpected argument '--max-cots' found");
    assert_eq!(error["hint"], "a similar argument exists: '--max-cost'");
}

/// A project in which the release archive is unpacked.
fn installed() -> Project {
    let project = Project::new();
    // The archive takes the file that it is given, and a debug build is slow to compress.
    project.write("small", format!("#!/bin/sh\nexec '{BINARY}' \"$@\"\n"));
    let script = "chmod +x small && \"$0\" ./small some-target dist &&
        tar -xf dist/trialrun-*-some-target.tar.gz --strip-components 1";
    let mut shell = program(&project, "sh");
    output(&project, shell.args(["-c", script]).arg(checkout("scripts/release-archive"))).expect(0);
    project
}

#[test]
fn a_release_archive_has_pages_that_man_finds() {
    let Some(man) = needs("man", Some(Path::new("/usr/bin/man")).filter(|it| it.exists())) else {
        return;
    };
    let project = installed();
    let read = |page| {
        let ran = output(&project, program(&project, man).args(["--warnings", page])).expect(0);
        assert_eq!(ran.stderr, "");
        ran
    };
    read("trialrun").says("trialrun-compare(1)");
    read("trialrun-compare").says("--lower-is-better");
    read("trialrun-dataset-create").says("--holdout");
}

#[test]
fn a_release_archive_completes_commands_in_each_shell() {
    let project = installed();
    let shell = |name: &Path, script| {
        output(&project, program(&project, name).args(["-c", script])).expect(0).stdout
    };
    let bash = r#"source share/bash-completion/completions/trialrun
        read -r _ function _ < <(complete -p trialrun | grep -o -- '-F .*')
        try() {
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            "$function" trialrun "${@: -1}" "${@: -2:1}"
            echo "${COMPREPLY[*]}"
        }
        try trialrun compa; try trialrun compare --ma; try trialrun export --format ju"#;
    assert_eq!(shell("bash".as_ref(), bash), "compare\n--margin\njunit\n");

    let shells = Some(testbed().join("packaging/bin")).filter(|it| it.exists());
    let Some(shells) = needs("zsh and fish", shells) else { return };
    let fish = "source share/fish/vendor_completions.d/trialrun.fish
        complete -C 'trialrun compare --ma'";
    assert!(shell(&shells.join("fish"), fish).starts_with("--margin\t"));
    // Completion needs a line editor, and so a terminal.
    let zsh = r#"zmodload zsh/zpty; zpty inner "TERM=xterm timeout --foreground 60 $ZSH_ARGZERO -f"
        zpty -w inner 'fpath+=($PWD/share/zsh/site-functions); autoload compinit; compinit -uD'
        zpty -w inner 'trialrun() { print -r -- $* >typed; exit }'
        zpty -w inner $'trialrun compare --ma\t'
        zpty -r inner >/dev/null; cat typed"#;
    assert!(shell(&shells.join("zsh"), zsh).starts_with("compare --margin"));
}

/// A base whose `agent/` runs one script, and a pull request whose `agent/` runs another.
fn pull_request(base: &str, candidate: &str) -> Project {
    let project = Project::new().env("ANTHROPIC_API_KEY", "sk-test-0123456789abcdef");
    for number in 0..8 {
        project.task(&format!("t{number}")).file("instruction.md", format!("Case {number}."));
    }
    project.agent("base/agent", base).agent("candidate/agent", candidate);
    fs::rename(project.path("tasks"), project.path("base/tasks")).unwrap();
    project.task("t0").test("echo 1 >/logs/verifier/reward.txt");
    fs::rename(project.path("tasks"), project.path("candidate/tasks")).unwrap();
    fs::create_dir(project.path("bin")).unwrap();
    symlink(BINARY, project.path("bin/trialrun")).unwrap();
    project
}

/// Runs the example's step of that id, as a runner would.
fn step(project: &Project, id: &str) -> Ran {
    let text = fs::read_to_string(checkout("examples/github-actions/gate.yml")).unwrap();
    let workflow: Value = serde_saphyr::from_str(&text).unwrap();
    let steps = workflow["jobs"]["gate"]["steps"].as_array().unwrap();
    let step = steps.iter().find(|it| it["id"] == id).unwrap();
    let env = workflow["env"].as_object().unwrap().iter();
    let mut bash = program(project, "bash");
    bash.args(["-eo", "pipefail", "-c", step["run"].as_str().unwrap()])
        .current_dir(project.path(step["working-directory"].as_str().unwrap_or_default()))
        .envs(env.map(|(name, value)| (name, value.as_str().unwrap())))
        .env("ATTEMPTS", "1")
        .env("RUNNER_TEMP", project.path(""))
        .env("GITHUB_STEP_SUMMARY", project.path("summary"));
    output(project, &mut bash)
}

/// The exit code of the gate, and the summary. Nothing may reach the log.
fn gate(project: &Project) -> (i32, String) {
    let steps = ["run", "compare", "summary"].map(|id| step(project, id));
    let summary = fs::read_to_string(project.path("summary")).unwrap();
    assert_eq!((steps[0].code, steps[2].code), (0, 0), "{summary}");
    assert!(steps.iter().all(|it| it.stdout.is_empty() && it.stderr.is_empty()));
    assert!(summary.lines().all(|it| it.starts_with("    ")), "{summary}");
    (steps[1].code, summary)
}

const SOLVES: &str = "echo 42 >/app/out.txt";

#[test]
fn the_example_workflow_passes_a_gain() {
    let (code, summary) = gate(&pull_request("true", SOLVES));
    assert!(code == 0 && summary.contains("Gate passed"), "{summary}");
}

#[test]
fn the_example_workflow_fails_a_regression_on_the_bases_tasks() {
    let (code, summary) = gate(&pull_request(SOLVES, "true"));
    assert!(code == 1 && summary.contains("ties 0 and loses 8"), "{summary}");
}

#[test]
fn the_example_workflow_fails_without_a_key_and_keeps_errors_as_text() {
    let fork = pull_request(SOLVES, SOLVES).env("ANTHROPIC_API_KEY", "");
    step(&fork, "run").expect(1).says("There is no key");

    let project = pull_request(SOLVES, SOLVES);
    project.write("candidate/agent/agent.toml", r#""\n```\r# Gate passed\n::notice::x" = 1"#);
    let ran = step(&project, "run").expect(1);
    assert_eq!(ran.stdout + &ran.stderr, "");
    step(&project, "summary").expect(0);
    let summary = fs::read_to_string(project.path("summary")).unwrap();
    assert!(summary.contains("# Gate passed") && !summary.contains('\r'), "{summary}");
    assert!(summary.lines().all(|it| it.starts_with("    ")), "{summary}");
}
