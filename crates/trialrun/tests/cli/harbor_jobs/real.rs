//! With Harbor itself.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{outcomes, read, sample};
use crate::support::server::{Stopped, fetch, free_port, wait_until};
use crate::support::{DEBIAN, Engine, Project, needs, testbed};

const VALIDATE: &str = "import pathlib, sys
from harbor.models.job.config import JobConfig
from harbor.models.job.result import JobResult
from harbor.models.trajectories import Trajectory
from harbor.models.trial.config import TrialConfig
from harbor.models.trial.result import TrialResult
for pattern, model in [('*/config.json', JobConfig), ('*/result.json', JobResult),
        ('*/*/config.json', TrialConfig), ('*/*/result.json', TrialResult),
        ('*/*/agent/trajectory.json', Trajectory)]:
    files = pathlib.Path(sys.argv[1]).glob(pattern)
    print(len([model.model_validate_json(file.read_text()) for file in files]), end=' ')";

fn installed(part: &str, program: &str) -> Option<PathBuf> {
    let path = testbed().join(part).join("bin").join(program);
    needs(&format!("{part}, from `scripts/testbed`"), path.exists().then_some(path))
}

fn harbor(project: &Project, program: &str) -> Option<Command> {
    let mut command = Command::new(installed("harbor", program)?);
    command.env_clear().env("HOME", project.path("home")).current_dir(project.path(""));
    command.env("HARBOR_TELEMETRY", "off").env("LITELLM_LOCAL_MODEL_COST_MAP", "True");
    Some(command)
}

#[test]
fn harbors_models_accept_an_export_and_its_viewer_serves_it() {
    let project = sample();
    let Some(mut python) = harbor(&project, "python") else { return };
    project.task("own");
    project.run("run tasks/own -a oracle -a nop --name ours").expect(0);
    project.run("import jobs/nightly").expect(0);
    for run in ["ours", "nightly"] {
        project.run(&format!("export {run} -f harbor -o out/{run}")).expect(0);
    }
    let checked = project.finish(python.args(["-c", VALIDATE, "out"]).output().unwrap());
    assert_eq!(checked.expect(0).stdout, "2 2 5 5 5 ");

    let (port, mut viewer) = (free_port(), harbor(&project, "harbor").unwrap());
    viewer.args([
        "view",
        "out",
        "--jobs",
        "--no-build",
        "--host",
        "127.0.0.1",
        "--port",
        &port.to_string(),
    ]);
    let _viewer = Stopped(viewer.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    wait_until("the viewer's start", || fetch(port, "/api/jobs").is_some());
    let get = |path: &str| -> Value {
        let answer =
            fetch(port, &format!("/api/jobs{path}")).unwrap_or_else(|| panic!("no {path}"));
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
    };
    assert_eq!(get("")["total"], 2);
    assert_eq!(
        get("/ours")["stats"]["evals"]["oracle__adhoc"]["metrics"],
        json!([{ "mean": 1.0 }])
    );
    assert_eq!(get("/nightly/tasks")["total"], 3);
    assert_eq!(
        get("/ours/trials/own__0000001")["verifier_result"]["rewards"],
        json!({ "reward": 1.0 })
    );
    let slow = get("/nightly/trials/slow__0000003");
    assert_eq!(slow["exception_info"]["exception_type"], "AgentTimeoutError");
    assert_eq!(slow["agent_result"]["n_input_tokens"], 1200);
    assert_eq!(
        get("/ours/trials/own__0000001/trajectory")["steps"][0]["message"],
        "Write the answer to /app/out.txt.\n"
    );
}

/// Gives the project `bin/harbor`, on a private Docker that has Debian under the name `image`.
pub fn with_harbor(project: Project, image: &str) -> Option<(Project, Engine)> {
    let (harbor, compose) =
        installed("harbor", "harbor").zip(installed("compose", "docker-compose"))?;
    let engine = Engine::start("docker")?;
    let rootfs = testbed().join("rootfs.tar");
    engine.run(&["import", rootfs.to_str().unwrap(), "imported"]);
    let mut project = project.env("HARBOR_TELEMETRY", "off");
    // With the usual signal, Docker waits 10 s for each of Harbor's containers to stop.
    project.write("image/Dockerfile", "FROM imported\nSTOPSIGNAL SIGKILL\n");
    engine.run(&["build", "--tag", image, project.path("image").to_str().unwrap()]);
    for (name, value) in &engine.env {
        let first = if name == "PATH" {
            format!("{}:", project.path("bin").display())
        } else {
            String::new()
        };
        project = project.env(name, first + value);
    }
    let launcher = format!(
        "#!/bin/sh\nenv >\"$HOME/given\"\nLITELLM_LOCAL_MODEL_COST_MAP=True exec nsenter --net={} {} \"$@\"\n",
        engine.network(),
        harbor.display()
    );
    project.write("bin/harbor", launcher);
    fs::set_permissions(project.path("bin/harbor"), fs::Permissions::from_mode(0o755)).unwrap();
    let plugins = project.path("home/.docker/cli-plugins");
    fs::create_dir_all(&plugins)
        .and_then(|()| symlink(compose, plugins.join("docker-compose")))
        .unwrap();
    Some((project, engine))
}

#[test]
fn a_job_goes_to_harbor_on_docker_and_comes_back() {
    let Some((project, _engine)) = with_harbor(sample(), DEBIAN) else { return };
    let project = project.env("UNRELATED_SECRET", "dummy").env("LENT_KEY", "a-dummy-key-to-print");
    project.write(
        "tasks/answer/solution/solve.sh",
        "#!/bin/bash\necho key $K; echo 42 >/tmp/out.txt\n",
    );
    let task = fs::read_to_string(project.path("tasks/answer/task.toml")).unwrap();
    project.write("tasks/answer/task.toml", task + "[solution.env]\nK = '${LENT_KEY}'\n");
    fs::create_dir(project.path("tasks/answer/environment")).unwrap();

    let ran = project
        .run(
            "run tasks/answer -a oracle -a nop --via harbor:docker --name far --allow-env LENT_KEY",
        )
        .expect(0);
    let ran = ran
        .says("leave this machine")
        .says("Run elsewhere, so verdicts and usage are self-reported");
    assert!(!ran.stderr.contains("pair only"), "{ran}");
    let summary = project.json("show far", 0)["summary"].take();
    let mean = |agent| {
        &summary.as_array().unwrap().iter().find(|it| it["agent"] == agent).unwrap()["mean"]
    };
    assert_eq!(
        (mean("oracle"), mean("nop")),
        (&json!(1.0), &json!(0.0)),
        "{}",
        outcomes(&project, "far")
    );
    assert_eq!(
        read(&project, ".trialrun/harbor/far/result.json")["stats"]["n_completed_trials"],
        2
    );
    assert!(!fs::read_to_string(project.path("home/given")).unwrap().contains("UNRELATED_SECRET"));
    let shown = [1, 2].map(|number| project.run(&format!("show far/{number}")).stdout).concat();
    assert!(shown.contains("key (masked)"), "{shown}");
    project.run("import .trialrun/harbor/far").expect(0).says("already has this run");
}
