//! What cannot work says so, and leaves no run behind.

use super::{Servers, submitter, task};
use crate::runs::{Running, histories};
use crate::support::server::free_port;

#[test]
fn what_is_wrong_is_named_before_anything_runs() {
    let Some(servers) = Servers::start() else { return };
    let mut project = submitter(&servers).env("TEMPORAL_NAMESPACE", "default");
    task(&project, "t");
    project.task("on-host");
    let refused = Running::start(&project, "run tasks -a oracle --name r").finish().expect(2);
    refused.says("`host` image").says("--image-alias");

    let closed = format!("127.0.0.1:{}", free_port());
    let mistakes = [
        ("TRIALRUN_CLUSTER", &*closed, &*format!("cannot use Temporal at {closed}")),
        ("TEMPORAL_NAMESPACE", "absent", "absent is not found"),
        ("TRIALRUN_BUCKET", "trialrun", "s3://BUCKET/PREFIX"),
        ("AWS_ENDPOINT_URL", &format!("http://{closed}"), "cannot use s3://trialrun/runs"),
        ("AWS_SECRET_ACCESS_KEY", "another", "SignatureDoesNotMatch"),
    ];
    for (name, wrong, message) in mistakes {
        project = project.env(name, wrong);
        for line in ["run tasks/t -a oracle --name r", "worker"] {
            Running::start(&project, line).finish().expect(2).says(message).says("hint: ");
        }
        project = project.env(name, servers.env.get(name).map_or("default", |it| it));
    }
    assert!(histories(&project, "r").is_empty());
}
