//! Each kind of task gets the verdict on a worker that it gets here.

use rustix::process::Signal;
use serde_json::json;
use trialrun_core::Blobs;
use trialrun_scripted::{Answer, Server};

use super::{SMALL, Servers, Worker, machine, submitter, task};
use crate::runs::{Running, column, eventually, histories, store};
use crate::support::{Project, grade};

fn write_tasks(project: &Project) {
    let head = format!(
        "[environment]\ndocker_image = '{SMALL}'\nworkdir = '/app'\nnetwork_mode = 'no-network'"
    );
    let world = "[trialrun.world]\nname = 'pump'\nprofile = 'wet'\nseed = 7\nmax_actions = 200";
    project.write("tasks/world/task.toml", format!("{head}\n{world}"));
    project.write("tasks/world/instruction.md", "Keep it running.\n");

    let steps = "[[steps]]\nname = 'a'\n[[steps]]\nname = 'b'";
    project.write("tasks/phases/task.toml", format!("{head}\n{steps}"));
    for name in ["a", "b"] {
        let file = |file: &str| format!("tasks/phases/steps/{name}/{file}");
        project.write(file("instruction.md"), format!("Make {name}\n"));
        project.write(file("solution/solve.sh"), format!("#!/bin/bash\necho >{name}"));
        let test = grade(&format!("[ -f {name} ]"));
        project.write(file("tests/test.sh"), format!("#!/bin/bash\n{test}"));
    }

    task(project, "separate")
        .set("verifier.environment_mode = 'separate'\ntrialrun.submission.include = ['/app']")
        .file("tests/Dockerfile", format!("FROM {SMALL}\nCOPY test.sh /tests/\n"));

    let services = json!({"volumes": {"data": {}}, "services": {
        "main": {
            "volumes": ["data:/shared"],
            "depends_on": {"side": {"condition": "service_completed_successfully"}},
        },
        "side": {
            "build": {"dockerfile_inline": format!("FROM {SMALL}\nRUN echo 42 >/seed")},
            "volumes": ["data:/db"], "command": ["bash", "-c", "cat /seed >/db/answer"],
        },
    }});
    task(project, "sidecar")
        .file("environment/docker-compose.yaml", services.to_string())
        .solve("cat /shared/answer >/app/out.txt");

    task(project, "rubric")
        .set("trialrun.checks = [{ rubric = 'It is polite.', files = ['out.txt'] }]");
}

#[test]
fn worlds_phases_sidecars_separate_judges_and_rubrics_travel() {
    let Some(servers) = Servers::start() else { return };
    let server = Server::start(|_| Answer::text(r#"{"score": 0.75, "reason": "fair"}"#));
    let with_model =
        |it: Project| it.env("OPENAI_API_KEY", "not-a-key").env("TRIALRUN_BASE_URL", server.url());
    let (project, machine) = (with_model(submitter(&servers)), with_model(machine(&servers)));
    write_tasks(&project);
    let a = Worker::start(&machine, "a", 4);
    let plan = "run tasks -a oracle -a nop --judge-model openai/m";
    let there = project.json(&format!("{plan} --name r"), 0);
    let here = project.json(&format!("{plan} --local --store local"), 0);
    assert_eq!(a.started(), 10);
    for field in ["task", "agent", "status", "score", "ended"] {
        assert_eq!(column(&there, field), column(&here, field), "{field}");
    }
    let scores = column(&there, "score");
    assert!(scores.chunks(2).all(|it| it[0].as_f64() > it[1].as_f64()), "{scores:?}");
    // All that a verdict rests on has come back.
    assert_eq!(column(&project.json("regrade r", 0), "score"), scores);
}

#[test]
fn a_world_goes_on_from_where_its_worker_was_killed() {
    let Some(servers) = Servers::start() else { return };
    let first = machine(&servers).env("WAIT", 600).env("TRIALRUN_ALLOW_ENV", "WAIT");
    let second = machine(&servers);
    let project = submitter(&servers).env("TRIALRUN_WORKER_PATIENCE_SEC", 8);
    write_tasks(&project);
    project.write("idle/agent.toml", "command = 'sleep $WAIT'\nenv.WAIT = '${WAIT:-0}'");
    let a = Worker::start(&first, "a", 1);
    let submitting = Running::start(&project, "run tasks/world -a idle --name r");
    eventually("its log is filed", || servers.keys().iter().any(|it| it.ends_with(".open")));
    a.process.signal(Signal::KILL);
    let _b = Worker::start(&second, "b", 1);
    submitting.finish().expect(0);
    let last = histories(&project, "r").remove(0).tries.pop().unwrap();
    let log = String::from_utf8(store(&project).get(last.episode.unwrap()).unwrap()).unwrap();
    assert!(last.worker.unwrap() == "b" && log.contains("\"resumed\""), "{log}");
    project.run("export r -o r.tar.zst").expect(0);
}
