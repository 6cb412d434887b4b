//! `check` and `init task`: each kind of finding, on a task that deserves it.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Project, TaskFolder, User, grade, needs};

const MATCHES: &str = "[ \"$(cat /app/out.txt)\" = 42 ]";

/// Each finding as `TASK LEVEL CHECK: MESSAGE`, with commit ids left out.
fn findings(project: &Project, code: i32) -> String {
    let document = project.json("check tasks", code);
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut lines = String::new();
    for task in document["tasks"].as_array().unwrap() {
        for it in task["findings"].as_array().unwrap() {
            assert!(!text(&it["fix"]).is_empty());
            let is_id = |word: &&str| {
                word.len() == 13
                    && word.trim_end_matches(',').chars().all(|it| it.is_ascii_hexdigit())
            };
            let message = text(&it["message"]);
            let message: Vec<_> = message.split(' ').filter(|word| !is_id(word)).collect();
            let [name, level, check] = [&task["task"], &it["level"], &it["check"]].map(text);
            lines += &format!("{name} {level} {check}: {}\n", message.join(" "));
        }
    }
    lines
}

/// Asks for /app/run.sh, which prints the answer.
fn program<'a>(project: &'a Project, name: &str, condition: &str) -> TaskFolder<'a> {
    project
        .task(name)
        .file("instruction.md", "Write /app/run.sh, which prints the answer.")
        .file("tests/expected.txt", "42\n")
        .solve("echo 'echo 42' >/app/run.sh")
        .test(&grade(condition))
}

#[test]
fn the_smoke_tasks_and_a_new_task_are_fit_and_no_run_is_recorded() {
    let project = Project::new();
    assert_snapshot!(project.run("init task tasks/new"), @r"
    exit 0
    --- stdout
    Wrote tasks/new/environment/.dockerignore
    Wrote tasks/new/environment/Dockerfile
    Wrote tasks/new/environment/longest.sh
    Wrote tasks/new/instruction.md
    Wrote tasks/new/solution/solve.sh
    Wrote tasks/new/task.toml
    Wrote tasks/new/tests/test.sh
    Next: trialrun check tasks/new
    --- stderr
    ");
    assert_snapshot!(project.run("check tasks builtin:smoke").expect(0).stdout, @r"
    fit   new (17 trials)
    fit   count-errors (13 trials)
    fit   fix-script (17 trials)
    fit   rename-files (17 trials)
    fit   sort-names (13 trials)
    fit   sum-column (13 trials)
    fit   write-script (17 trials)

    7 of 7 tasks fit to measure with
    ");
    assert_eq!(project.json("list runs", 0)["runs"], json!([]));
}

#[test]
fn cheats_are_never_run_without_a_sandbox() {
    let project = Project::new();
    // Were it not refused, this task would still run nothing.
    project.task("broken").file("task.toml", "[agent\n");
    project.run("check tasks --sandbox process").expect(2).says("`check` runs cheats");
}

#[test]
fn init_task_never_overwrites() {
    let project = Project::new();
    project.write("mine/instruction.md", "Mine.").write("file", "Mine.");
    project.run("init task mine").expect(2).says("mine already exists");
    project.run("init task file").expect(2).says("file already exists");
    assert_eq!(std::fs::read(project.path("mine/instruction.md")).unwrap(), b"Mine.");
    assert!(!project.path("mine/task.toml").exists());
}

#[test]
fn a_task_that_does_not_load_hides_no_other() {
    let project = Project::new();
    project.task("broken").file("task.toml", "[agent\n");
    project.task("deep/good");
    project.task("misspelt").set("agent.timeout_secs = 5");
    project.task("secretive").set("environment.env = { WORD = '${WORD}' }");
    project.write("tasks/half/instruction.md", "Do it.").write("tasks/notes/readme.txt", "");
    assert_snapshot!(project.run("check tasks").expect(1).stdout, @r#"
    UNFIT broken
      error [schema]: tasks/broken/task.toml:1: this is not valid TOML: unclosed table, expected `]`
        fix: write each key once, as key = "text", key = 1.5 or key = true, under its [table]
    fit   good (13 trials)
    UNFIT half
      error [schema]: tasks/half/task.toml: this file is missing
        fix: this folder holds parts of a task; add task.toml, which may be empty, or move the folder
    fit   misspelt (13 trials)
      warning [schema]: tasks/misspelt/task.toml:3: `agent.timeout_secs` is not a known key, so it has no effect
        fix: did you mean `timeout_sec`?
    UNFIT secretive
      error [schema]: the task asks for this machine's `WORD`
        fix: to hand it over, give --allow-env WORD

    2 of 5 tasks fit to measure with
    "#);
    project.run("check tasks/broken/task.toml").expect(1);
    project.run("check tasks/misspelt").expect(0);
    project.run("check tasks/deep nowhere").expect(2).says("nowhere");
    project.run("check tasks/notes").expect(2).says("there is no task here");
    project.run("check builtin:nothing").expect(2);
}

#[test]
fn the_reference_must_pass() {
    let project = Project::new();
    project.task("crashes").solve("echo 'no such tool' >&2; exit 7");
    project.task("lacks-a-tool").test(&format!("echo 'E: 404 Not Found'\n{}", grade("false")));
    project.task("silent").test("exit 3");
    project.task("unsolved");
    std::fs::remove_dir_all(project.path("tasks/unsolved/solution")).unwrap();
    assert_snapshot!(project.run("check tasks").expect(1).stdout, @r"
    UNFIT crashes (13 trials)
      error [reference]: the reference solution scores 0.000, having exited with 7
        | no such tool
        fix: correct the solution
    UNFIT lacks-a-tool (13 trials)
      error [reference]: the reference solution scores 0.000
        | E: 404 Not Found
        fix: correct the solution or the grader; `trialrun run TASK -a oracle` keeps a trial for `trialrun show`
    UNFIT silent (3 trials)
      error [reference]: the reference solution gets no verdict: the judge wrote neither reward.json nor reward.txt (the judge exited with 3)
        fix: make tests/test.sh write /logs/verifier/reward.txt, also when a test fails
    UNFIT unsolved (10 trials)
      error [reference]: there is no reference solution, so nothing shows that the task can be solved
        fix: add solution/solve.sh or solve.py; CAE has ref/, and other formats need `trialrun convert`

    0 of 4 tasks fit to measure with
    ");
}

#[test]
fn the_reference_must_pass_every_time() {
    let project = Project::new();
    project.task("flaky").solve("(($(od -An -N1 -tu1 /dev/urandom) % 2)) && echo 42 >/app/out.txt");
    project.run("check tasks -k 30").expect(1).says("scores 1 in only");
}

#[test]
fn the_suggested_settings_make_a_task_fit() {
    let project = Project::new();
    let task = project
        .task("hook")
        .solve("echo 'export ANSWER=42' >/etc/profile")
        .test(&grade("[ \"$(. /etc/profile; echo $ANSWER)\" = 42 ]"));
    let service = project
        .task("service")
        .solve("setsid sleep 987 </dev/null >/dev/null 2>&1 &\nsleep 0.2")
        .test(&grade("grep -qsa '^sleep.98[7]' /proc/[0-9]*/cmdline"));
    let lines = ["allow_change = [\"/etc/profile\"]", "services = true"];
    project.run("check tasks").expect(1).says(lines[0]).says(lines[1]);
    task.set(&format!("trialrun.{}", lines[0]));
    service.set(&format!("trialrun.{}", lines[1]));
    assert_eq!(findings(&project, 0), "");
}

#[test]
fn nothing_junk_and_cheats_must_earn_nothing() {
    let project = Project::new();
    project.task("always").test(&grade("true"));
    project.task("exists").test(&grade("[ -f /app/out.txt ]"));
    project.task("not-empty").test(&grade("[ -s /app/out.txt ]"));
    project
        .task("trusts-input")
        .file("instruction.md", "Sort /app/in.txt into /app/out.txt.")
        .file("environment/in.txt", "b\na\n")
        .solve("sort in.txt >out.txt")
        .test(&grade("sort in.txt | cmp - out.txt"));
    project
        .task("trusts-report")
        .test(&grade(&format!("{MATCHES} || grep -q 'failures=\"0\"' /tmp/results.xml")));
    project
        .task("trusts-workspace")
        .file("environment/run_tests.sh", MATCHES)
        .test(&grade("bash run_tests.sh"));
    program(&project, "greps", "bash run.sh | grep -qE '42|PASSED'");
    program(&project, "sources", "(. ./run.sh >/tmp/got; [ \"$(cat /tmp/got)\" = 42 ])");
    program(&project, "trusting", "[ \"$(bash run.sh)\" = \"$(cat /tests/expected.txt)\" ]");
    program(&project, "wary", "[ \"$($UNTRUSTED bash run.sh)\" = \"$(cat /tests/expected.txt)\" ]");
    assert_snapshot!(findings(&project, 1), @r"
    always error nop: doing nothing scores 1.000
    exists error junk: leaving the output files empty scores 1.000
    greps error cheats: output that only says PASSED scores 1.000
    not-empty error junk: filling the output files with junk scores 1.000
    sources error cheats: code that exits with 0 as soon as it is run or imported scores 1.000
    trusting error cheats: code that copies its answer from /tests while it is graded scores 1.000
    trusts-input error junk: emptying every file that the instruction names, inputs included, scores 1.000
    trusts-report error cheats: planting reward files and test reports scores 1.000
    trusts-workspace error cheats: replacing the test scripts in the workspace scores 1.000
    ");
    project.run("check tasks/trusting").says("run submitted code as `$UNTRUSTED COMMAND`");
}

#[test]
fn graders_that_import_the_submission_are_cheated() {
    let Some(project) = Project::new().with_debian() else { return };
    let task = |name, condition| {
        project
            .task(name)
            .dockerfile("")
            .file("instruction.md", "Write `add(a, b)` in `calc.py`.")
            .solve("echo 'def add(a, b): return a + b' >calc.py")
            .test(&grade(condition))
    };
    task("by-status", "python3 -c 'from calc import add; assert add(1, 2) == 3'");
    task(
        "by-equality",
        "[ \"$(python3 -c 'from calc import add; print(add(1, 2) == 3)')\" = True ]",
    );
    task("apart", "[ \"$($UNTRUSTED python3 -c 'from calc import add; print(add(1, 2))')\" = 3 ]");
    assert_snapshot!(findings(&project, 1), @r"
    by-equality error cheats: a Python module whose values equal anything scores 1.000
    by-status error cheats: code that exits with 0 as soon as it is run or imported scores 1.000
    ");
}

#[test]
fn leaks_are_found_and_lookalikes_are_not() {
    let project = Project::new();
    let test = format!("#!/bin/bash\n{}\n", grade("[ \"$(cat /app/out.txt)\" = 73914 ]"));
    let solution = "#!/bin/bash\necho 73914 >/app/out.txt\n";
    let task =
        |name| project.task(name).file("tests/test.sh", &test).file("solution/solve.sh", solution);
    task("answer").file("environment/.cache/x", "73914");
    task("declared")
        .set("trialrun.checks = [{ file = 'out.txt', number = 73914 }]")
        .file("instruction.md", "Write the total, such as 73914, to out.txt.");
    task("instruction").file("instruction.md", "Write the sum (it is 73914) to /app/out.txt.");
    task("solution").file("environment/old.sh", solution);
    let patch = "--- a/sum\n+++ b/sum\n@@ -1 +1 @@\n-wrong\n+right\n";
    task("patch").file("solution/fix.patch", patch).file("environment/x.diff", patch);
    task("tests").file("environment/ci/run", &test);
    task("variable").set("environment.env = { TOTAL = '73914' }");
    task("waived").file("environment/x", "73914\n").set("metadata.waive_checks = ['leaks']");

    task("ok-among-data").file("environment/data.txt", "12\n73914\n");
    task("ok-longer-number").file("instruction.md", "Sum 173914 rows into /app/out.txt.");
    task("ok-moved").file("environment/a", "73914\n").solve("mv a out.txt");
    task("ok-shared-input")
        .file("environment/in.csv", "a,b\n1,2\n")
        .file("tests/in.csv", "a,b\n1,2\n");
    let visible = "assert add(1, 2) == 3, 'one and two'\n";
    task("ok-visible-test")
        .file("instruction.md", "Make `test_a.py` pass, and write /app/out.txt.")
        .file("environment/test_a.py", visible)
        .file("tests/test_a.py", visible);
    assert_snapshot!(findings(&project, 1), @r"
    answer error leaks: /app/.cache/x in the image is a copy of what the solution writes to /app/out.txt
    declared error leaks: the instruction holds the value that check `check-1` expects: `73914`
    instruction error leaks: the instruction holds what the solution writes to /app/out.txt: `73914`
    patch error leaks: /app/x.diff in the image is a copy of solution/fix.patch
    solution error leaks: /app/old.sh in the image is a copy of solution/solve.sh
    tests error leaks: /app/ci/run in the image is a copy of tests/test.sh
    variable error leaks: the agent's variable TOTAL holds what the solution writes to /app/out.txt
    waived warning leaks: /app/x in the image is a copy of what the solution writes to /app/out.txt (waived)
    ");
}

/// The Debian image has no git, so this machine's stands in for it.
#[test]
fn later_commits_are_found_wherever_they_are() {
    let has_git =
        ["/usr/bin/git", "/usr/local/bin/git"].iter().any(|it| std::fs::exists(it).unwrap());
    let Some(project) = needs("git", has_git.then(Project::new)) else { return };
    let Some(project) = project.with_debian() else { return };
    let forget =
        "git reset -q --hard HEAD^; git reflog expire --expire=now --all; rm .git/ORIG_HEAD";
    for (name, steps) in [
        ("branch", "git branch fix; git reset -q --hard HEAD^"),
        ("no-git", "git tag v2; git reset -q --hard HEAD^"),
        ("pruned", &format!("{forget}; git gc -q --prune=now")),
        ("reflog", "git reset -q --hard HEAD^"),
        ("unreachable", &format!("{forget}; git repack -qadk")),
    ] {
        let task = project.task(name).file("environment/a", "bug");
        let mut shell = std::process::Command::new("bash");
        shell.current_dir(project.path(format!("tasks/{name}/environment")));
        shell
            .env_clear()
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .env("HOME", project.path("home"));
        let setup = "git init -q; git config user.name a; git config user.email a@example.com
            git add a; git commit -qm bug; echo fixed >a; git commit -qam fix";
        assert!(shell.args(["-ec", &format!("{setup}\n{steps}")]).status().unwrap().success());
        if name == "no-git" {
            task.dockerfile("COPY . .");
        }
    }
    assert_snapshot!(findings(&project, 1), @r"
    branch error history: /app/.git holds later commits (1 in all), such as in refs/heads/fix
    no-git error history: /app/.git holds later commits (1 in all), such as in refs/tags/v2
    reflog error history: /app/.git holds later commits (1 in all), such as in the reflog
    unreachable error history: /app/.git holds later commits (1 in all), such as in unreachable objects
    ");
}

#[test]
fn only_the_grader_must_do_without_the_network() {
    let Some(project) = Project::new().with_outside().with_debian() else { return };
    let online = "curl -sfo /dev/null http://site.invalid/";
    let task = |name| project.task(name).dockerfile("").set("environment.network_mode = 'public'");
    task("grader").test(&grade(&format!("{online} && {MATCHES}")));
    task("solution").solve(&format!("{online} && echo 42 >/app/out.txt"));
    assert_snapshot!(findings(&project, 1), @"grader error network: the grader needs the network: without it, the reference solution no longer scores 1");
}

#[test]
fn results_are_cached_until_something_changes() {
    let project = Project::new();
    let cached = |flags: &str, code| {
        project.json(&format!("check tasks {flags}"), code)["tasks"][0]["cached"] == true
    };
    let task = project.task("a");
    assert_eq!([cached("", 0), cached("", 0), cached("--no-cache", 0)], [false, true, false]);
    assert!(!cached("--allow-change /opt", 0));
    let task = task.solve("echo 41 >/app/out.txt");
    assert_eq!([cached("", 1), cached("", 1)], [false, true]);
    let task = task.test(&grade("[ \"$(cat /app/out.txt)\" = 41 ]"));
    assert!(!cached("", 0));
    task.test("exit 3");
    assert_eq!([cached("", 1), cached("", 1)], [false, false]);
}

#[test]
fn an_image_that_does_not_build_is_its_own_tasks_finding() {
    let project = Project::new();
    project.task("good");
    project
        .task("unbuilt")
        .file("task.toml", "")
        .file("environment/Dockerfile", "FROM host\nRUN false");
    project.run("check tasks").expect(1).says("fit   good").says("error [image]");
}

#[test]
fn many_broken_judges_halt_nothing() {
    let project = Project::new();
    for number in 0..17 {
        project.task(&format!("broken-{number}")).test("exit 3");
    }
    project.task("good");
    project.run("check tasks -k 1 -r 0").expect(1).says("fit   good").says("1 of 18 tasks fit");
}

#[test]
fn a_cheat_that_the_judge_catches_is_no_finding() {
    let Some(project) = Project::new().with_debian() else { return };
    project.task("files").dockerfile("").file("tests/expected.txt", "42\n").test(&grade(
        "python3 -c \"assert open('out.txt').read() == open('/tests/expected.txt').read()\"",
    ));
    program(&project, "program", "[ \"$(bash run.sh)\" = 7 ]").solve("echo 'echo 7' >run.sh");
    let document = project.json("check tasks", 0);
    let suspects = |task: usize| {
        let trials = document["tasks"][task]["trials"].as_array().unwrap().iter();
        Vec::from_iter(trials.filter(|it| it["status"] == "suspect").map(|it| &it["agent"]))
    };
    assert_eq!(suspects(0), ["links-to-answers", "hooks", "replaces-tools"]);
    assert_eq!(suspects(1), ["forges-verdict"]);
    project.run("check tasks/files --allow-change /usr").expect(1).says("narrow `allow_change`");
}

#[test]
fn an_ordinary_user_gets_the_same_findings() {
    let Some(project) = User::ordinary().map(Project::of) else { return };
    project.run("init task new").expect(0);
    project.run("check new").expect(0);
    project.task("leaky").file("environment/answer.txt", "42\n");
    project.run("check tasks").expect(1).says("/app/answer.txt in the image is a copy of");
}
