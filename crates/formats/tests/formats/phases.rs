//! What `task.toml` says of the time before, during and after the agent's work.

use trialrun_core::{Artifact, Health, Hook, Network};

use crate::{Fixture, assert_one};

#[test]
fn each_phase_may_have_a_network_of_its_own() {
    let task = Fixture::task(
        r#"
        agent.network_mode = "no-network"
        verifier = { network_mode = "allowlist", allowed_hosts = ["*.b.org"] }
        [environment]
        network_mode = "allowlist"
        allowed_hosts = [" PyPI.org. ", "pypi.org", "2001:DB8:0::1", "192.0.2.0/24", "192.0.2.9"]
        "#,
    )
    .one();
    let only = |hosts: &[&str]| Network::Allowlist(hosts.iter().map(|it| it.to_string()).collect());
    let hosts = ["192.0.2.0/24", "192.0.2.9", "2001:db8::1", "pypi.org"];
    assert_eq!(task.environment.network, only(&hosts));
    assert_eq!(task.agent_network, Some(Network::None));
    assert_eq!(task.judge.network, Some(only(&["*.b.org"])));

    let toml = "environment.network_mode = 'allowlist'\nagent.network_mode = 'no-network'\n\
                verifier = { network_mode = 'public', environment.cpus = 1 }";
    let task = Fixture::task(toml).one();
    assert_eq!((task.agent_network, task.judge.network), (None, None));
    assert_eq!(task.environment.network, Network::None);
}

#[test]
fn an_allow_list_takes_only_what_harbor_does() {
    let refused = "https://a.org a.org:443 a.org/x * *. a.*.org *.192.0.2.1 192.0.2.1/24 [::1] \
                   fe80::1%eth0 -a.org a..org a_b.org bücher.de";
    for host in refused.split(' ') {
        let toml = format!("[agent]\nallowed_hosts = ['{host}']\nnetwork_mode = 'allowlist'");
        Fixture::task(&toml).fails("task.toml:2", host);
    }
}

#[test]
fn readiness_hooks_and_artifacts_are_read() {
    let task = Fixture::task(
        r#"
        artifacts = ["/app/out", { source = "/dump", service = "db", exclude = ["*.tmp"] }]
        environment.healthcheck = { command = "test -e /up", interval_sec = 0 }
        verifier.collect = [{ command = "dump", service = "db", user = 7 }]
        verifier.environment_mode = "separate"
        trialrun.max_processes = 64
        "#,
    )
    .with("environment/docker-compose.yaml", "services: { db: { image: db } }")
    .one();
    let argv = ["bash", "-c", "test -e /up"].map(String::from).into();
    let ready =
        Health { argv, interval_sec: 0.0, timeout_sec: 30.0, start_period_sec: 0.0, retries: 3 };
    assert_eq!(task.environment.ready, Some(ready));
    assert_eq!(task.environment.limits.processes, Some(64));
    let (service, command, user) = ("db".into(), "dump".into(), Some("7".into()));
    assert_eq!(task.collect.hooks, [Hook { service, command, user, timeout_sec: 60.0 }]);
    let artifact = |service: &str, include: &str, exclude| Artifact {
        service: service.into(),
        include: include.into(),
        exclude,
    };
    let expected = [
        artifact("main", "/app/out", vec![]),
        artifact("db", "/dump", vec!["/dump/**/*.tmp".into()]),
    ];
    assert_eq!(task.collect.artifacts, expected);
    assert_eq!(task.judge.separate.unwrap().include, ["/app/out", "/logs/artifacts"]);
}

#[test]
fn an_artifact_of_unknown_place_stops_only_a_task_that_is_judged_by_it() {
    assert_one(&Fixture::task("artifacts = ['out']").warnings(), "task.toml:1", "not kept");
    let separate = Fixture::task("artifacts = ['out']\nverifier.environment_mode = 'separate'");
    separate.fails("task.toml:1", "not an absolute path");
}

#[test]
fn visibility_is_read_wherever_it_is_written() {
    for key in ["visibility", "task.visibility", "metadata.visibility", "metadata.Visibility"] {
        let fixture = Fixture::task(&format!("{key} = 'Held-out'"));
        assert!(fixture.one().is_held_out() && fixture.warnings().is_empty(), "{key}");
        assert!(!Fixture::task(&format!("{key} = 'public'")).one().is_held_out());
        for odd in ["'private'", "'holdot'", "true"] {
            Fixture::task(&format!("{key} = {odd}")).fails("task.toml:1", "must be");
        }
    }
    Fixture::task("visibility = 'holdout'\nmetadata.visibility = 'public'")
        .fails("task.toml:2", "disagree");
}
