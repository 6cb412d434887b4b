//! What cannot work says so, and leaves no run behind.

use super::{Servers, submitter, task};
use crate::runs::histories;
use crate::support::server::free_port;

#[test]
fn what_is_wrong_is_named_before_anything_runs() {
    let Some(servers) = Servers::start() else { return };
    let project = submitter(&servers);
    task(&project, "t");
    project.task("on-host");
    let closed = format!("127.0.0.1:{}", free_port());
    let refused = |line: &str, (name, value): (&str, &str)| {
        let ran = project.finish(project.command(line).env(name, value).output().unwrap());
        ran.expect(2).stderr.replace(&closed, "[CLOSED]")
    };
    let mut said = refused("run tasks -a oracle --name r", ("TRIALRUN_SANDBOX", "native"));
    let settings = [
        ("TRIALRUN_CLUSTER", &*closed),
        ("AWS_ENDPOINT_URL", &format!("http://{closed}")),
        ("TRIALRUN_BUCKET", "s3://absent/prefix"),
        ("TRIALRUN_BUCKET", "trialrun"),
        ("AWS_SECRET_ACCESS_KEY", "another"),
        ("TEMPORAL_NAMESPACE", "absent"),
    ];
    for setting in settings {
        for line in ["run tasks/t -a oracle --name r", "worker"] {
            said += &format!("\n$ {} {line}\n{}", setting.0, refused(line, setting));
        }
    }
    assert!(histories(&project, "r").is_empty());
    panic!("{said}");
}
