//! How steps are read, and what the other commands make of them. `phases` has how they run.

use serde_json::json;

use crate::support::{Project, grade};

const SETTINGS: &str = r#"
environment = { docker_image = "host", workdir = "/app", network_mode = "no-network" }
agent.timeout_sec = 60
verifier = { timeout_sec = 50, env = { A = "task", B = "task" } }
trialrun.phases = { penalty = 2, floor = 1, timeout_sec = 100 }

[[steps]]
name = "plan"
trialrun = { points = 10, attempts = 2, required = true }

[[steps]]
name = "build"
agent.timeout_sec = 30
verifier.env.B = "step"
trialrun = { points = 30, checks = [{ name = "sum", file = "sum.txt", equals = "total 7531" }] }
"#;

/// Writes `tasks/two`. `top` goes above its settings.
pub fn two_steps(project: &Project, top: &str) {
    let test = format!(
        "echo \"saw [$(cat plan.txt)]\"\n{}",
        grade("[ \"$(cat plan.txt)\" = \"$(cat /tests/expected)\" ]")
    );
    for (name, text) in [
        ("task.toml", &*format!("{top}\n{SETTINGS}")),
        ("tests/test.sh", &format!("#!/bin/bash\n{test}\n")),
        ("tests/expected", "the task's\n"),
        ("steps/plan/instruction.md", "Write the plan to plan.txt.\n"),
        ("steps/plan/tests/expected", "plan 2468\n"),
        ("steps/plan/solution/solve.sh", "#!/bin/bash\necho plan $((1234 * 2)) >plan.txt\n"),
        ("steps/build/instruction.md", "Add one to the number in seed.txt, in sum.txt.\n"),
        ("steps/build/workdir/seed.txt", "7530\n"),
        (
            "steps/build/solution/solve.sh",
            "#!/bin/bash\necho total $(($(cat seed.txt) + 1)) >sum.txt\n",
        ),
    ] {
        project.write(format!("tasks/two/{name}"), text);
    }
}

/// The lines under a title, up to the next.
fn section(text: &str, title: &str) -> String {
    let lines = text.lines().skip_while(|it| *it != title).skip(1);
    Vec::from_iter(lines.map_while(|it| it.strip_prefix("  "))).join("\n")
}

#[test]
fn a_task_is_shown_with_its_phases() {
    let project = Project::new();
    two_steps(&project, "");
    let shown = project.run("show tasks/two").expect(0).stdout;
    insta::assert_snapshot!(section(&shown, "Phases"), @r"
    phase  points  attempts  time  required  judge
    plan   10      2         60 s  yes       tests/test.sh, in the agent's sandbox, for up to 50 s
    build  30      1         30 s            1 declared check, in the agent's sandbox, for up to 50 s
    total: points; a failed attempt costs 2; a passed phase earns at least 1; one conversation
    ");
    assert!(section(&shown, "Instruction of build").starts_with("Add one"), "{shown}");
    let task = &project.json("show tasks/two", 0)["task"];
    assert_eq!(task["agent_timeout_sec"], 100.0);
    assert_eq!(
        task["judge"]["course"]["hurdles"][1]["judge"]["env"],
        json!({"A": "task", "B": "step"})
    );
}

#[test]
fn steps_saved_on_windows_are_the_same_steps() {
    let project = Project::new();
    two_steps(&project, "");
    let before = project.json("show tasks/two", 0);
    for name in
        ["task.toml", "tests/test.sh", "steps/build/instruction.md", "steps/plan/solution/solve.sh"]
    {
        let path = format!("tasks/two/{name}");
        let text = std::fs::read_to_string(project.path(&path)).unwrap();
        project.write(path, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    assert_eq!(project.json("show tasks/two", 0), before);
}

#[test]
fn a_step_has_the_judge_of_its_own_dockerfile() {
    let project = Project::new();
    two_steps(&project, "");
    let settings = SETTINGS
        .replace("name = \"plan\"", "name = \"plan\"\nverifier.environment_mode = 'separate'");
    project.write("tasks/two/task.toml", settings);
    project.write("tasks/two/steps/plan/tests/Dockerfile", "FROM judge\nCOPY expected /tests/\n");
    let hurdles = &project.json("show tasks/two", 0)["task"]["judge"]["course"]["hurdles"];
    assert_eq!(hurdles[0]["judge"]["separate"]["environment"]["image"]["from"], "judge");
    assert!(hurdles[0]["judge"]["files"].is_null() && hurdles[1]["judge"]["separate"].is_null());
}

#[test]
fn mistakes_in_steps_are_named() {
    let project = Project::new();
    two_steps(&project, "");
    for (old, new, said) in [
        ("\"plan\"", "\"../two\"", "task.toml:8: `steps.name` must be the name of one folder"),
        ("\"build\"", "\"PLAN\"", "task.toml:12: two steps are named `PLAN`"),
        ("\"build\"", "\"biuld\"", "steps/biuld/instruction.md: this file is missing"),
        ("attempts = 2", "attempts = 0", "task.toml:9: `steps.trialrun.attempts` must be"),
        ("attempts = 2", "atempts = 2", "did you mean `attempts`?"),
        ("agent.timeout_sec = 30", "points = 3", "it belongs under [steps.trialrun]"),
        (
            "floor = 1",
            "total = 'mean'",
            "`trialrun.phases.penalty` applies only to a total of points",
        ),
        ("floor = 1", "conversation = 'contine'", "did you mean `continue`?"),
    ] {
        project.write("tasks/two/task.toml", SETTINGS.replace(old, new));
        project.run("show tasks/two").expect(2).says(said);
    }
}

#[test]
fn no_link_brings_a_steps_tests_to_the_agent() {
    for (link, target) in [
        ("steps/build/workdir/peek", "../../plan/tests"),
        ("steps/build/workdir/peek", "../../../tests/expected"),
        ("environment/peek", "../steps"),
    ] {
        let project = Project::new();
        two_steps(&project, "");
        project.write("tasks/two/environment/given.txt", "");
        std::os::unix::fs::symlink(target, project.path(format!("tasks/two/{link}"))).unwrap();
        project.run("show tasks/two").expect(2).says("this link would show the agent");
    }
}

#[test]
fn a_trial_is_told_attempt_by_attempt_wherever_it_is_taken() {
    let project = Project::new();
    two_steps(&project, "");
    project.agent("slow", "[ -e plan.txt ] && echo plan 2468 >plan.txt || echo none >plan.txt");
    let trial = project.json("run tasks -a ./slow --name first", 0)["trials"][0].clone();
    assert_eq!(trial["score"], 0.2);
    let id = trial["id"].as_str().unwrap();
    project.run("export first --format archive -o first.tar.zst").expect(0);
    project.run("import first.tar.zst --store other").expect(0);
    project.run("gc --store other").expect(0);
    let shown = project.run(&format!("show {id} --full --store other")).expect(0).stdout;
    insta::assert_snapshot!(section(&shown, "Phases"), @r"
    phase  attempt  result      score
    plan   1        not passed  0.000
    plan   2        passed      1.000
    build  1        not passed  0.000
    ");
    assert_eq!(section(&shown, "Judge's output on plan, attempt 1"), "saw [none]");
    let mut shell = project.command(&format!("show {id} --shell"));
    project.write("typed", "cat seed.txt plan.txt\n");
    shell.stdin(std::fs::File::open(project.path("typed")).unwrap());
    project.finish(shell.output().unwrap()).expect(0).says("7530\nplan 2468");

    project.write("tasks/two/steps/build/instruction.md", "Do something else.\n");
    project.run("resume first -k 2").expect(2).says("phases.list.build.instruction");
    project.write("tasks/two/task.toml", SETTINGS.rsplit_once("[[steps]]").unwrap().0);
    project.run("regrade first").says("number of phases has changed");
}

#[test]
fn nothing_of_a_held_out_tasks_phases_is_shown() {
    let project = Project::new();
    two_steps(&project, "visibility = 'holdout'");
    let ran = project.run("run tasks -a oracle --name first --json").expect(0);
    assert_eq!(ran.json()["trials"][0]["score"], 1.0);
    let id = ran.json()["trials"][0]["id"].as_str().unwrap().to_owned();
    let lines = ["show tasks/two".to_owned(), format!("show {id} --full"), "show first".into()];
    let shown = lines.iter().flat_map(|it| [it.clone(), format!("{it} --json")]);
    for told in shown.map(|it| project.run(&it).expect(0)).chain([ran]).map(|it| it.to_string()) {
        assert!(
            !["plan ", "plan\"", "plan.txt", "2468", "seed.txt", "sum.txt"]
                .iter()
                .any(|it| told.contains(it)),
            "{told}"
        );
    }
    project.run(&format!("show {id} --full --reveal")).expect(0).says("saw [plan 2468]");
}

#[test]
fn check_looks_at_every_phase() {
    let Some(project) = Project::new().with_debian() else { return };
    two_steps(&project, "");
    project.write("tasks/two/task.toml", SETTINGS.replace("\"host\"", "\"debian:bookworm-slim\""));
    project.run("check tasks -k 1").expect(0);
    project
        .write("tasks/two/steps/plan/instruction.md", "Write plan.txt. It ends in total 7531.\n");
    project.write("tasks/two/steps/build/workdir/notes", "total 7531\n");
    project.write("tasks/two/steps/build/solution/solve.sh", "#!/bin/bash\ntrue\n");
    (project.run("check tasks -k 1").expect(1))
        .says("phase `build`: the instruction holds the value that check `sum` expects")
        .says("phase `build`: /app/notes in a step's workdir/ is a copy of the value")
        .says("the reference solution scores 0.250, failing phase `build`");
}
