//! What a trial needs reaches a worker by digest, or the trial does not run.

use super::{SMALL, Servers, Worker, machine, submitter, task};
use crate::runs::{column, store};
use crate::support::grade;

#[test]
fn a_built_image_and_an_installed_agent_are_the_submitters_own() {
    let Some(servers) = Servers::start() else { return };
    let (project, machine) = (submitter(&servers), machine(&servers));
    // A second build or install would come out different.
    let random = "cat /proc/sys/kernel/random/uuid";
    let dockerfile = format!("FROM {SMALL}\nWORKDIR /app\nRUN {random} >/built\n");
    let task = task(&project, "t").dockerfile("").file("environment/Dockerfile", dockerfile);
    task.test(&grade("[ -s /built ]"));
    let command = "cat /built $TRIALRUN_INSTALL/made";
    let agent = format!("version = '1'\ninstall = '{random} >made'\ncommand = '{command}'");
    project.write("mine/agent.toml", agent);
    let output = |run: &str, flags: &str| {
        let results = project.json(&format!("run tasks -a mine --name {run} {flags}"), 0);
        assert_eq!(column(&results, "score"), [1.0]);
        let shown = project.json(&format!("show {run}/1"), 0);
        shown["agent_output"].as_str().unwrap().to_owned()
    };

    let a = Worker::start(&machine, "a", 1);
    let remote = output("r", "");
    assert_eq!((remote.lines().count(), a.started()), (2, 1));
    assert_eq!(remote, output("here", "--local"));
    // What the worker stored has come back whole.
    project.run("export r -o r.tar.zst").expect(0);
    project.run("import r.tar.zst --store other").expect(0);
    assert_eq!(column(&project.json("regrade r", 0), "score"), [1.0]);
}

#[test]
fn a_blob_that_is_not_what_its_digest_says_is_never_used() {
    let Some(servers) = Servers::start() else { return };
    let (project, machine) = (submitter(&servers), machine(&servers));
    task(&project, "strict").test(&grade("false"));
    task(&project, "lax").test(&grade("true"));
    project.run("run tasks -a nop --name r --detach").expect(0);
    let run = serde_json::to_value(store(&project).run(Some("r")).unwrap()).unwrap();
    eprintln!("{run:#} {:#?}", servers.keys());
    let _a = Worker::start(&machine, "a", 1);
    servers.put("x", b"");
    panic!();
}
