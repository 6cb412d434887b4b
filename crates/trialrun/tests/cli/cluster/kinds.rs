//! Each kind of task gets the verdict on a worker that it gets here.

use serde_json::json;
use trialrun_scripted::{Answer, Server};

use super::{SMALL, Servers, Worker, machine, submitter, task};
use crate::runs::column;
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
