//! What a trial needs reaches a worker by digest, or the trial does not run.

use super::{SMALL, Servers, Worker, machine, submitter, task};
use crate::runs::{column, histories};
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
    task(&project, "t").test(&grade("[ judged = harshly ]"));
    // Still sound as zstd, so that only the digest can tell.
    let alter = |old: &[u8], new: &[u8]| {
        let found = servers.keys().into_iter().find_map(|key| {
            let content = zstd::decode_all(&servers.get(&key)[..]).ok()?;
            Some((key, content.windows(old.len()).position(|it| it == old)?, content))
        });
        let (key, at, mut content) = found.expect("the bucket has it");
        content[at..][..old.len()].copy_from_slice(new);
        servers.put(&key, &zstd::encode_all(&content[..], 1).unwrap());
        key
    };
    project.run("run tasks -a nop --name r --detach").expect(0);
    let altered =
        [alter(b"judged = harshly", b"lax     = lax   "), alter(b"GNU bash", b"GNU hash")];
    let a = Worker::start(&machine, "a", 1);
    servers.wait_until_idle();

    // A task is sent again by `resume`, and a layer only if the bucket lacks it.
    project.run("resume r").expect(3);
    let verdicts = histories(&project, "r").remove(0).verdicts;
    let faults = Vec::from_iter(verdicts.into_iter().map(|it| it.fault.unwrap().error.message));
    for key in altered.iter().map(|it| it.trim_start_matches("runs/")) {
        assert!(faults.iter().any(|it| it.contains(key) && it.contains("damaged")), "{faults:?}");
    }
    assert_eq!(a.started(), 0);
    servers.delete(&altered[1]);
    assert_eq!(column(&project.json("resume r", 0), "score"), [0.0]);
}
