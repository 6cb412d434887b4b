//! `--seal`, `--mount` and `--sandbox` stay with a run, wherever it is taken up again.

use serde_json::json;

use super::{column, store, with_tasks};
use crate::support::Project;

/// Its run `r` passes only by reading the mounted folder.
fn with_mounted_run() -> Project {
    let project = with_tasks(1);
    project.agent("reader", "cp /data/answer /app/out.txt").write("e/data/answer", "42\n");
    let file = "tasks = '../tasks'\nagents = '../reader'\nseal = true\nmounts = ['data:/data']";
    let results = project.write("e/e.toml", file).json("run e/e.toml --name r", 0);
    assert_eq!(column(&results, "score"), [1.0]);
    project
}

#[test]
fn resume_and_locks_keep_them() {
    let project = with_mounted_run();
    assert_eq!(column(&project.json("resume r -k 2", 0), "score"), [1.0; 2]);
    project.run("resume r -k 3 --sandbox process").expect(2).says(r#"--sandbox: "native" -> "#);
    project.run("resume r -k 3 --mount e:/more").expect(2).says("--mount at /more: none -> ");
    project.run("lock r -o r.lock").expect(0);
    project.run("run --locked r.lock").expect(2).says("give --mount [PROJECT]/e/data:/data");
    for more in ["--sandbox process", "--mount e:/more"] {
        project.run(&format!("run --locked r {more}")).expect(2).says("would change what --locked");
    }

    std::fs::rename(project.path("e/data"), project.path("moved")).unwrap();
    project.run("resume r -k 3").expect(2).says("give --mount FOLDER:/data");
    for line in ["resume r -k 3", "run --locked r.lock"] {
        let results = project.json(&format!("{line} --mount moved:/data"), 0);
        assert_eq!(
            json!([results["summary"][0]["mean"], results["lock"]["settings"]["seal"]]),
            json!([1.0, true])
        );
    }
    project.write("moved/answer", "forty-two");
    for line in ["resume r -k 4", "resume r -k 4 --locked", "run --locked r --dry-run"] {
        project.run(line).expect(2).says("the files in [PROJECT]/moved have changed");
    }
}

#[test]
fn runs_that_differ_in_them_are_unlike() {
    let project = with_mounted_run();
    let others = [("open", "--mount e/data:/data", "--seal"), ("bare", "--seal", "--mount")];
    for (name, flags, differs) in others {
        let run = format!("run tasks -a reader {flags}");
        project.run(&format!("{run} --baseline r")).expect(2).says(differs);
        project.run(&format!("{run} --name {name}")).expect(0);
        project.run(&format!("compare r {name}")).expect(2).says(differs);
        project.run(&format!("compare r {name} --allow limits")).expect(0).says(differs);
    }
    assert_eq!(project.json("report --all", 0)["summary"].as_array().unwrap().len(), 3);
}

#[test]
fn an_imported_run_is_named_and_mounts_nothing_unasked() {
    let (project, user) = (with_mounted_run(), Project::new());
    project.run("export r -o r.tar.zst").expect(0);
    user.run(&format!("import {}", project.path("r.tar.zst").display())).says("--mount does not");
    assert_eq!(store(&user).run(None).unwrap().settings.mounts, []);
    user.task("t0");
    let said = "was imported, so its";
    user.run("run tasks -a oracle --seal --baseline r --name new").expect(0).says(said);
    for line in ["compare new", "compare r new:oracle", "report r", "report new"] {
        user.run(line).expect(0).says(said);
    }
}

#[test]
fn harbors_mounts_must_be_read_only() {
    let project = with_tasks(1);
    project.task("t0").solve("cp /data/answer /app/out.txt");
    project.write("data/answer", "42\n");
    let run = |more: &str| {
        let mount = format!("{{type: bind, source: data, target: /data{more}}}");
        let job = format!("datasets: [{{path: tasks}}]\nenvironment:\n  mounts: [{mount}]\n");
        project.write("job.yaml", job).run("run job.yaml --json")
    };
    run("").expect(2).says("job.yaml:3: `environment.mounts.0`").says("read_only: true");
    assert_eq!(column(&run(", read_only: true").expect(0).json(), "score"), [1.0]);
}
