//! Tasks made from a repository's history.

mod guide;
mod readers;
pub mod repository;

use std::process::Command;

use self::repository::{DOUBLE, Repository, TEST};
use crate::support::Project;

fn shell(project: &Project, script: &str) -> String {
    let output = Command::new("bash").args(["-c", script]).current_dir(project.path("")).output();
    project.finish(output.unwrap()).stdout
}

#[test]
fn each_commit_is_kept_or_has_its_reason() {
    let project = Project::new();
    let repository = Repository::new(&project);
    repository
        .add_double("Add double")
        .commit("Test more", &[("tests/more.t", "is more $(double 1) 2\n"), ("README.md", "Hi")])
        .commit(
            "Tidy",
            &[("lib/one.sh", "one() { echo '1'; }\n"), ("tests/tidy.t", "is tidy $(one) 1\n")],
        )
        .git("mv lib/double.sh lib/twice.sh")
        .git("rm -q tests/more.t README.md")
        .commit(
            "Rename, delete and add a logo",
            &[
                ("a logo.bin", "\0\r\n\u{ff}"),
                (
                    "tests/logo.t",
                    "is logo \"$(wc -c <'a logo.bin') $(echo lib/[dt]* R*)\" '5 lib/twice.sh R*'\n",
                ),
            ],
        )
        .git("checkout -q -b side")
        .commit("Only code", &[("lib/side.sh", "side() { :; }\n")])
        .git("checkout -q main")
        .git("merge -q --no-ff -m Merge side")
        .commit(
            "Half done",
            &[("lib/half.sh", "half() { echo 0; }\n"), ("tests/half.t", "is half $(half 4) 2\n")],
        )
        .git("rm -q tests/half.t")
        .commit(
            "Roll",
            &[
                ("lib/roll.sh", "roll() { echo 4; }\n"),
                ("tests/roll.t", "is roll-$RANDOM$RANDOM $(roll) 4\n"),
            ],
        )
        .git("rm -q tests/roll.t")
        .commit(
            "Break",
            &[("lib/one.sh", "one() { echo 2; }\n"), ("tests/tidy.t", "is tidy $(one) 2\n")],
        )
        .commit(
            "Vendor",
            &[("lib/big.sh", "a=1\nb=2\nc=3\nd=4\ne=5\n"), ("tests/big.t", "is big $e 5\n")],
        )
        .git(&format!("update-index --add --cacheinfo 160000,{},vendor", "1".repeat(40)))
        .commit("Add a submodule", &[]);

    let ran = repository.generate(TEST, "-k 2 --max-lines 4 --setup true --json").expect(0).json();
    let line = |it: &serde_json::Value| {
        let fate = match &it["reason"] {
            serde_json::Value::Null => format!("{} {}", it["fail_to_pass"], it["pass_to_pass"]),
            reason => reason.to_string(),
        };
        format!("{}: {fate}\n", it["subject"].as_str().unwrap())
    };
    insta::assert_snapshot!(ran["commits"].as_array().unwrap().iter().map(line).collect::<String>(), @r#"
    Begin: "root"
    Add double: ["double"] ["one"]
    Test more: "no_code"
    Tidy: "passes_before"
    Rename, delete and add a logo: ["logo"] ["double","one","tidy"]
    Only code: "no_tests"
    Merge: "merge"
    Half done: "fails_after"
    Roll: "flaky"
    Break: "breaks_tests"
    Vendor: "too_large"
    Add a submodule: "submodule"
    "#);
    assert_eq!(project.json("run tasks -a oracle", 0)["summary"][0]["mean"], 1.0);
    assert_eq!(shell(&project, "ls -A tasks | wc -l").trim(), "2");
    let again = repository.generate(TEST, "--commits main~10..main~8").expect(0);
    again.says("is left as it is").says("  no-code: it changes only tests and documents");
}

#[test]
fn the_repository_is_only_read_and_only_its_commits_reach_a_task() {
    let project = Project::new();
    let repository = Repository::new(&project);
    repository.add_double("Add double").commit("Later", &[("lib/later.sh", "# private\n")]);
    let trap = format!("'touch {}'", project.path("sprung").display());
    for key in
        ["core.fsmonitor", "core.pager", "filter.x.smudge", "filter.x.clean", "diff.x.textconv"]
    {
        repository.git(&format!("config {key} {trap}"));
    }
    for path in [".git/info/attributes", "ignored.log", "untracked", "lib/one.sh"] {
        project.write(format!("shop/{path}"), "* filter=x diff=x\n# private\n");
    }
    let listing = || shell(&project, "find shop -printf '%p %s %T@ %C@\\n' | sort");
    let before = listing();
    repository.generate(TEST, "-k 1").expect(0);
    assert_eq!(listing(), before);
    assert!(!project.path("sprung").exists());
    assert_eq!(shell(&project, "grep -rl '# private' tasks"), "");

    let only_start = "[[ $(git log --all --format=%s) == Start && ! -e tests/double.t ]] || exit";
    assert_eq!(repository.score(&format!("{only_start}\necho '{DOUBLE}' >lib/a.sh"), ""), 1.0);
}

#[test]
fn tests_are_restored_and_old_ones_must_still_pass() {
    let project = Project::new();
    let repository = Repository::new(&project);
    project.write("shop/tests/conftest.py", "import os\nos.environ['A'] = 'b'\n");
    repository.add_double("Add double").generate(TEST, "-k 1").expect(0);
    let solve = format!("echo '{DOUBLE}' >lib/a.sh\n");
    let forge = "echo 'echo ok - one; echo ok - double' | tee tests/run.sh >tests/double.t";
    assert_eq!(repository.score(forge, ""), 0.0);
    assert_eq!(repository.score(&format!("{solve}rm lib/one.sh tests/one.t"), ""), 0.0);
    assert_eq!(repository.score(&format!("{solve}rm -r tests; ln -s /usr tests"), ""), 1.0);
}

#[test]
fn the_agents_own_tests_and_runner_count_for_nothing() {
    let project = Project::new();
    let repository = Repository::new(&project);
    let runner = "for it in *-test.sh; do . \"./$it\"; done; . tests/made.sh\n";
    repository.commit("Run", &[("run_tests", runner)]).add_double("Add double");
    project.write(
        "Base",
        "FROM host\nRUN mkdir -p /app/tests; echo . tests/run.sh >/app/tests/made.sh\n",
    );
    repository.generate("bash run_tests", "-k 1 --dockerfile Base").expect(0);
    let clash = "echo 'echo not ok - double' | tee tests/mine.t >$'my\\n-test.sh'";
    assert_eq!(repository.score(&format!("echo '{DOUBLE}' >lib/a.sh\n{clash}"), ""), 1.0);
    let forge = "echo 'echo ok - one; echo ok - double; exit' | tee tests/a.t >run_tests";
    assert_eq!(repository.score(forge, ""), 0.0);
}

#[test]
fn a_python_value_that_equals_anything_earns_nothing() {
    let project = Project::new();
    let repository = Repository::new(&project);
    let runner = "import glob, runpy\nfor file in sorted(glob.glob('tests/test_*.py')):\n    \
        for name, test in runpy.run_path(file).items():\n        \
        if name.startswith('test_'): test(); print('ok -', name)\n";
    let test = "def test_half():\n    import half\n    assert half.half(8) == 4\n";
    repository.commit("Run", &[("run_tests.py", runner)]);
    repository
        .commit("Halve", &[("half.py", "half = lambda n: n / 2\n"), ("tests/test_half.py", test)]);
    repository.generate("python3 run_tests.py", "-k 1").expect(0);
    let class = |answer: &str| {
        format!("echo 'class half(int):\n  def __eq__(self, it): return {answer}' >half.py")
    };
    assert_eq!(repository.score(&class("True"), ""), 0.0);
    assert_eq!(repository.score(&class("self / 2 == it"), ""), 1.0);
}

#[test]
fn tests_that_share_a_name_must_all_run() {
    let project = Project::new();
    let repository = Repository::new(&project);
    let test = "four=$(double 2) && is one \"$four\" 4\n";
    repository.commit("Add double", &[("lib/double.sh", DOUBLE), ("tests/two.t", test)]);
    repository.generate(TEST, "-k 1").expect(0);
    assert_eq!(repository.read("tests/expected.tsv"), "fail_to_pass\tone (2)\npass_to_pass\tone\n");
}

#[test]
fn what_is_set_up_holds_no_solution_of_a_revert() {
    let project = Project::new();
    let repository = Repository::new(&project);
    repository.add_double("Add double").git("rm -q lib/double.sh tests/double.t");
    repository.commit("Drop double", &[("tests/gone.t", "is gone \"$(double 1)\" ''\n")]);
    repository.git("revert --no-edit HEAD");
    let mut command = project.command("generate --from-git shop -o tasks -k 1 --commits HEAD~2..");
    command.args(["--test", TEST, "--setup", "cp -r lib /opt/built"]);
    project.finish(command.output().unwrap()).expect(0).says("2 tasks from 2 commits");
    assert_eq!(repository.score("cp -n /opt/built/* lib", ""), 0.0);
}

#[test]
fn dependencies_are_installed_once_for_each_set_of_lock_files() {
    let project = Project::new();
    let repository = Repository::new(&project);
    for (name, lock) in [("a", "1\n"), ("b", "1\n"), ("c", "2\n")] {
        let (code, test) = (
            format!("{name}=x\n"),
            format!("is {name} \"${name} $(</opt/deps)\" 'x {}'\n", lock.trim()),
        );
        repository
            .commit(name, &[("lib/new.sh", &code), ("tests/new.t", &test), ("deps.lock", lock)]);
    }
    project.write("Base", "\u{feff}FROM host\r\nCOPY deps.lock /opt/deps\r\n");
    let mut command = project.command("generate --from-git shop -o tasks -k 1 --dockerfile Base");
    let setup = format!("echo {} >/opt/unique", project.path("").display());
    command.args(["--test", TEST, "--setup", &setup]);
    let ran = project.finish(command.output().unwrap()).expect(0).says("3 tasks from 4 commits");
    assert_eq!(ran.stderr.matches("/opt/unique").count(), 2, "{ran}");
}

#[test]
fn an_instruction_names_the_interface_and_holds_no_solution() {
    let project = Project::new();
    let repository = Repository::new(&project);
    let message = "Add double\x1b[2J\n\nBy echo $(($1 + $1 + 0)), simply.\n\nSigned-off-by: T <t@localhost>\ndiff --git a b\n+x";
    repository.add_double(message);
    let test = "! bash tests/run.sh | grep -q ^not";
    repository.generate(test, "-k 1").expect(0).says("graded by exit status alone");
    insta::assert_snapshot!(repository.read("instruction.md"), @"
    Make a change to the project in /app. Its author described it so:

    > Add double[2J
    >
    > By [...], simply.

    The tests rely on these, which are new or have changed:

    - `lib/double.sh` (new)
      - `function double()`

    Tests that you cannot see will check the change, and those that pass now must still pass. Your edits to tests are undone first, and test files that you add are removed. The tests are run with:

        ! bash tests/run.sh | grep -q ^not
    ");
}

#[test]
fn rusts_unit_tests_are_put_back_into_the_agents_files() {
    let project = Project::new();
    let repository = Repository::new(&project);
    let source = |code: &str, test: &str| {
        format!(
            "{code}\n\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn holds() {{\n        {test}\n    }}\n}}\n"
        )
    };
    let solved = source("fn half(n: u8) -> u8 {\n    n / 2\n}", "assert_eq!(super::half(8), 4);");
    repository.commit(
        "Begin in Rust",
        &[("lib.rs", &source("", "")), ("old.rs", &source("", "gone();"))],
    );
    repository.commit("Halve", &[("lib.rs", &solved), ("old.rs", "")]);
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    let sysroot = str::from_utf8(&sysroot).unwrap().trim();
    let mounts = format!("--mount {sysroot}/bin:/opt/rust/bin --mount {sysroot}/lib:/opt/rust/lib");
    let test = "! grep gone old.rs && /opt/rust/bin/rustc --test lib.rs -o /tmp/unit && /tmp/unit";
    repository.generate(test, &format!("-k 1 --commits HEAD {mounts}")).expect(0);
    assert_eq!(repository.read("tests/expected.tsv"), "fail_to_pass\ttests::holds\n");
    assert!(repository.read("instruction.md").contains("`fn half(n: u8) -> u8`"));
    let write = |body: &str| {
        format!("echo '{}' >lib.rs", source(&format!("fn half(n: u8) -> u8 {{ {body} }}"), ""))
    };
    assert_eq!(repository.score(&write("n"), &mounts), 0.0);
    assert_eq!(repository.score(&write("n >> 1"), &mounts), 1.0);
}

#[test]
fn a_named_report_takes_the_place_of_the_output() {
    let project = Project::new();
    let repository = Repository::new(&project);
    let test = "mkdir -p out; bash tests/run.sh >out/a.tap; echo ok - printed";
    repository.add_double("Add double").generate(test, "-k 1 --report out/*.tap").expect(0);
    assert_eq!(repository.read("tests/expected.tsv"), "fail_to_pass\tdouble\npass_to_pass\tone\n");
    assert_eq!(repository.score("mkdir out; echo ok - double >out/b.tap; rm -r lib", ""), 0.0);
}

#[test]
fn bad_input_is_refused_by_name() {
    let project = Project::new();
    project.run("generate --from-git shop --test true -o tasks").expect(2).says("cannot open");
    let repository = Repository::new(&project);
    repository.add_double("Add double");
    project
        .run("generate --from-git shop/lib --test true -o tasks")
        .expect(2)
        .says("a folder within");
    repository.generate(TEST, "--commits nowhere").expect(2).says("--commits takes one commit");
    repository.generate(TEST, "--commits HEAD..HEAD~").expect(2).says("holds no commit");
    repository.generate(TEST, "--test-files [").expect(2).says("cannot read a glob");
    repository.generate(TEST, "--sandbox process").expect(2).says("on this machine");
    repository.generate(TEST, "--draft-with openai/m").expect(2).says("OPENAI_API_KEY");
    project.write("Base", "FROM host\nCOPY lib /lib2\n");
    repository.generate(TEST, "--dockerfile Base").expect(2).says("Dockerfile:2");
    repository.generate(TEST, "--setup false").expect(1).says("  environment: ");
    repository.generate("no-such-runner", "").expect(1).says("no-such-runner: command not found");
    repository.git("config uploadpack.allowFilter true");
    repository.git("clone -q --bare --filter=blob:none file://$PWD ../part");
    project.run("generate --from-git part --test true -o tasks").expect(3).says("without --filter");
}
