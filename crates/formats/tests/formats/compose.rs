use trialrun_core::{Env, Environment, Health, Network, Recipe, Volume};

use crate::{Fixture, assert_one};

const FILE: &str = "environment/docker-compose.yaml";

fn with_compose(toml: &str, yaml: &str) -> Fixture {
    Fixture::task(toml).with(FILE, yaml)
}

/// A service `db`, whose further keys begin on line 4.
fn with_db(keys: &str) -> Fixture {
    let keys = keys.replace('\n', "\n    ");
    with_compose("", &format!("services:\n  db:\n    image: postgres\n    {keys}\n"))
}

fn first_sidecar(fixture: &Fixture) -> Environment {
    fixture.one().environment.sidecars.remove(0).environment
}

fn env(pairs: &[(&str, &str)]) -> Env {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

#[test]
fn a_sidecar_is_read_whole() {
    let fixture = with_db(
        r#"entrypoint: sh -c "a \\$$x 'b'" #comment
command: [serve, 80, ""]
user: 5
working_dir: /data
hostname: pg
container_name: db
healthcheck: { test: pg_isready, interval: 1m1.5s, timeout: 0s, start_period: 250ms }
mem_limit: 1.5GiB
deploy: { resources: { limits: { cpus: "0.5", pids: 9 } }, replicas: 1 }
ports: ["${PORT}:5432"]
privileged: false
cap_add: [CAP_CHOWN]
read_only: true
x-note: anything"#,
    );
    let Environment { service, limits, image, workdir, .. } = first_sidecar(&fixture);
    assert_eq!((image, workdir.as_deref()), (Recipe::named("postgres"), Some("/data")));
    assert_eq!(service.entrypoint.unwrap(), ["sh", "-c", r"a \$x 'b'"]);
    assert_eq!(service.command.unwrap(), ["serve", "80", ""]);
    assert_eq!((service.user.as_deref(), service.aliases), (Some("5"), vec!["pg".into()]));
    assert_eq!(service.networks, ["default"]);
    let argv = ["/bin/sh", "-c", "pg_isready"].map(String::from).into();
    let health =
        Health { argv, interval_sec: 61.5, timeout_sec: 30.0, start_period_sec: 0.25, retries: 3 };
    assert_eq!(service.health, Some(health));
    assert_eq!((limits.cpus, limits.memory_mb, limits.processes), (Some(0.5), Some(1536), Some(9)));
    assert_eq!(fixture.warnings(), [""; 0]);
    for off in ["healthcheck: { disable: true }", "healthcheck: { test: [NONE] }"] {
        assert_eq!(first_sidecar(&with_db(off)).service.health.unwrap().argv, [""; 0]);
    }
}

/// The expected values are those that `docker compose config` prints.
#[test]
fn values_and_env_files_read_as_in_compose() {
    let fixture = with_db(
        r#"env_file: [e.env, { path: absent.env, required: false }]
command: echo a#b "c"d && e
environment: { A: 010, B: 1_000, C: 0x1F, D: True, F: 1.0, J: 12:30, K: on, L: "$",
  M: "a$ b $1 ${X-${Y:-d}} ${X:+z}", N: 3.10, S: over }"#,
    )
    .with(
        "environment/e.env",
        "export P=a b # c\r\nQ = \"x\\ny $P \\$P\"\nR='$P\\n'\nS: yaml\nU=a#b\nV=\"multi\nline\"\nW=$$x ${P}",
    );
    let db = first_sidecar(&fixture);
    #[rustfmt::skip]
    let expected = env(&[
        ("A", "8"), ("B", "1000"), ("C", "31"), ("D", "true"), ("F", "1"), ("J", "12:30"),
        ("K", "on"), ("L", "$"), ("M", "a$ b $1 d "), ("N", "3.1"), ("P", "a b"),
        ("Q", "x\ny a b $P"), ("R", "$P\\n"), ("S", "over"), ("U", "a#b"), ("V", "multi\nline"),
        ("W", "$x a b"),
    ]);
    assert_eq!(db.env, expected);
    assert_eq!(db.service.command.unwrap(), ["echo", "a#b", "cd"]);
    assert_one(&fixture.warnings(), &format!("{FILE}:5"), "no shell runs this");
}

#[test]
fn a_host_variable_is_only_ever_asked_for() {
    let toml = "environment.env = { OWN = 'own', PASSED = '${OUTER:-d}' }";
    let yaml = "services:\n  db:\n    image: db:${TAG}\n    env_file: e.env\n    environment:\n      \
                [PATH, A=$HOME, 'B=${HOME:-$OWN}', C=$PASSED, D=x$PASSED, 'E=x${PATH:-none}']";
    let fixture = (with_compose(toml, yaml).with("environment/.env", "TAG=7\nOWN=overruled"))
        .with("environment/e.env", "F=${PATH}");
    let db = first_sidecar(&fixture);
    assert_eq!(db.image, Recipe::named("db:7"));
    #[rustfmt::skip]
    let expected = env(&[
        ("PATH", "${PATH}"), ("A", "${HOME}"), ("B", "${HOME:-own}"), ("C", "${OUTER:-d}"),
        ("D", "xd"), ("E", "xnone"), ("F", "${PATH}"),
    ]);
    assert_eq!(db.env, expected);
    let embedded = with_db("env_file: e.env").with("environment/e.env", "\nA=x$PATH");
    embedded.fails("environment/e.env:2", "`PATH` has no value");
}

#[test]
fn harbors_older_boilerplate_changes_nothing() {
    let toml = "environment = { cpus = 2, memory_mb = 512 }";
    let yaml = r#"
services:
  main:
    build: { context: "${CONTEXT_DIR}" }
    image: ${MAIN_IMAGE_NAME}
    network_mode: ${NETWORK_MODE:-bridge}
    environment: ["TEST_DIR=${TEST_DIR}"]
    volumes: ["${HOST_AGENT_LOGS_PATH}:${ENV_AGENT_LOGS_PATH}"]
    deploy: { resources: { limits: { cpus: "${CPUS}", memory: "${MEMORY}" } } }
"#;
    let (fixture, plain) = (with_compose(toml, yaml), Fixture::task(toml).one().environment);
    let main = fixture.one().environment;
    assert_eq!((main.image, main.limits, main.network), (plain.image, plain.limits, plain.network));
    assert_eq!((main.env, fixture.warnings()), (env(&[("TEST_DIR", "")]), vec![]));
}

#[test]
fn mains_image_is_chosen_as_by_harbor() {
    let image = |toml: &str, main: &str, has_dockerfile: bool| {
        let fixture = with_compose(toml, &format!("services: {{ main: {main} }}"))
            .with("environment/sub/Dockerfile", "FROM sub");
        let fixture =
            if has_dockerfile { fixture } else { fixture.without("environment/Dockerfile") };
        let image = fixture.one().environment.image;
        assert!(image.steps.is_empty(), "nothing is copied in");
        image.from
    };
    let prebuilt = "environment.docker_image = 'pre'";
    assert_eq!(image("", "{ image: tag }", true), "debian");
    assert_eq!(image("", "{ image: tag }", false), "tag");
    assert_eq!(image("", "{ build: sub }", true), "sub");
    assert_eq!(image(prebuilt, "{}", false), "pre");
    assert_eq!(image(prebuilt, "{ build: sub }", true), "pre");
    assert_eq!(image(prebuilt, "{ image: tag }", true), "tag");
    assert_eq!(image("trialrun.image = 'host'", "{ build: sub }", true), "host");
    let yaml = "services: { a: { image: 'own:latest' }, b: { image: own, build: . } }";
    assert_eq!(first_sidecar(&with_compose("", yaml)).image.from, "debian");
}

#[test]
fn services_are_wired_to_each_other() {
    let yaml = r#"
x-base: &base { image: base, networks: [back] }
services:
  main:
    networks: [back]
    links: ["web:site"]
    depends_on:
      seed: { condition: service_completed_successfully }
      debug: { condition: service_started, required: false }
  web: { <<: *base, networks: { back: { aliases: [www] }, default: } }
  seed: { <<: *base, depends_on: [web] }
  alone: { image: base, network_mode: none }
  debug: { <<: *base, profiles: [debug], privileged: true }
networks: { back: { internal: true } }
"#;
    let task = with_compose("agent.network_mode = 'public'", yaml).one();
    assert_eq!(task.agent_network(), &Network::None, "no phase opens an internal network");
    assert_eq!(task.environment.service.after, ["seed", "web"]);
    let describe = |it: &trialrun_core::Sidecar| {
        let Environment { service, network, .. } = &it.environment;
        let (networks, aliases) = (&service.networks, &service.aliases);
        format!("{} {networks:?} {aliases:?} {network} {}", it.name, service.runs_once)
    };
    let expected = [
        "alone [] [] none false",
        r#"seed ["back"] [] none true"#,
        r#"web ["back", "default"] ["site", "www"] public false"#,
    ];
    assert_eq!(task.environment.sidecars.iter().map(describe).collect::<Vec<_>>(), expected);
}

#[test]
fn only_what_services_share_becomes_a_volume() {
    let yaml = r#"
services:
  main: { volumes: ["both:/a/", "own:/b", /c, "./drop:/drop", "./conf:/conf:ro"] }
  db: { image: db, volumes: ["both:/in:ro", "./drop:/drop", "./conf:/conf:ro"] }
volumes: { both: , own: {} }
"#;
    let fixture = with_compose("", yaml).with("environment/conf", "1");
    let (main, db) = (fixture.one().environment, first_sidecar(&fixture));
    let places = |it: &Environment| -> Vec<_> {
        it.service.volumes.iter().map(|it| (it.at.clone(), it.read_only)).collect()
    };
    assert_eq!(places(&main), [("/a".into(), false), ("/drop".into(), false)]);
    assert_eq!(places(&db), [("/drop".into(), false), ("/in".into(), true)]);
    let name = |it: &Volume| it.name.clone();
    assert_eq!(name(&main.service.volumes[1]), name(&db.service.volumes[0]));
    let edited = with_compose("", yaml).with("environment/conf", "2");
    assert_ne!(edited.one().digest(), fixture.one().digest());
    let writable =
        with_compose("", &yaml.replace("/conf:ro", "/conf")).with("environment/conf", "");
    assert!(writable.errors().iter().all(|it| it.contains("would not reach the other service")));
}

#[test]
fn a_separate_judge_has_the_services_of_the_folder_that_defines_it() {
    let toml = "verifier.environment_mode = 'separate'\nenvironment.healthcheck.command = 'true'";
    let names = |fixture: Fixture| -> Vec<_> {
        let environment = fixture.one().judge.separate.unwrap().environment;
        assert_eq!(environment.ready, None);
        environment.sidecars.into_iter().map(|it| it.name).collect()
    };
    let agents = |toml| with_compose(toml, "services: { db: { image: db } }");
    assert_eq!(names(agents(toml)), ["db"]);
    assert_eq!(names(agents("verifier.environment.cpus = 1")), ["db"]);
    let own = || agents(toml).with("tests/Dockerfile", "FROM judge");
    assert_eq!(names(own()), [""; 0]);
    assert_eq!(
        names(own().with("tests/docker-compose.yaml", "services: { k: { image: k } }")),
        ["k"]
    );
}

#[test]
fn what_cannot_be_honoured_is_named_with_its_line() {
    for (keys, words) in [
        ("privileged: true", "`services.db.privileged`: this is not supported"),
        ("devices: [/dev/kvm]", "host's devices"),
        ("cap_add: [NET_ADMIN]", "NET_ADMIN is not supported"),
        ("security_opt: ['seccomp:unconfined']", "default rights"),
        ("volumes: ['/etc:/host']", "/etc is outside environment/"),
        ("volumes: ['~/data:/host']", "outside environment/"),
        ("volumes: ['./a/../../tests:/t']", "outside environment/"),
        ("volumes: [{ type: bind, source: /logs/agent/.., target: /t }]", "outside environment/"),
        ("volumes: ['/var/run/docker.sock:/s']", "container engine"),
        ("volumes: ['data:/data']", "no volume `data`"),
        ("volumes: ['./a:b']", "SOURCE:/TARGET"),
        ("volumes: ['./a:/b/..']", "nothing can be mounted"),
        ("env_file: ../tests/test.sh", "outside environment/"),
        ("env_file: absent.env", "is missing"),
        ("build: ..", "outside environment/"),
        ("build: https://example.com/repo.git", "outside environment/"),
        ("build: { dockerfile: ../tests/test.sh }", "outside environment/"),
        ("build: { ssh: [default] }", "not supported"),
        ("network_mode: host", "host is not supported"),
        ("network_mode: service:main", "by its name"),
        ("networks: [back]", "no network `back`"),
        ("networks: { default: { ipv4_address: 192.0.2.2 } }", "by its name"),
        ("hostname: \"a\\nb\"", "cannot be a name"),
        ("pid: host", "each service has its own"),
        ("extends: { service: a }", "anchors"),
        ("deploy: { replicas: 2 }", "exactly once"),
        ("deploy: { resources: { reservations: { devices: [{}] } } }", "host's devices"),
        ("enviroment: {}", "did you mean `environment`"),
        ("depends_on: [mian]", "did you mean `main`"),
        ("depends_on: { main: { condition: healthy } }", "service_healthy"),
        ("depends_on: { main: { condition: service_completed_successfully } }", "trial ends"),
        ("command: sh -c 'open", "quotes closed"),
        ("command: echo $HOME", "write $$HOME"),
        ("command: echo ${A%b}", "not a form"),
        ("environment: { A: '$${HOME}' }", "cannot hold just the text"),
        ("environment: { A: [1] }", "text or a number"),
        ("healthcheck: { test: [curl, x] }", "CMD or CMD-SHELL"),
        ("healthcheck: { test: x, interval: 5 }", "with a unit"),
        ("mem_limit: 512", "6m or more"),
        ("working_dir: app", "absolute"),
        ("image: again", "YAML"),
        ("command: !reset []", "YAML"),
    ] {
        with_db(keys).fails(&format!("{FILE}:4"), words);
    }
    for (yaml, words) in [
        ("include: [other.yaml]", "not supported"),
        ("```yaml\nservices:\n```", "Markdown fence"),
        ("version:\u{a0}'3'\nservices:", "non-breaking space"),
        ("just some words", "the file must be a mapping"),
        ("services: { db: {} }", "no image"),
        ("services: { main: { read_only: true } }", "cannot be enforced"),
        ("services: { main: { links: [a] }, a: { image: a, links: [main] } }", "cycle: main, a"),
        ("volumes: { a: { driver_opts: { device: /etc } } }", "made for that trial"),
        ("networks: { a: { external: true } }", "made for that trial"),
        ("networks: { a: { driver: host } }", "use bridge"),
    ] {
        with_compose("", yaml).fails(&format!("{FILE}:1"), words);
    }
}

#[test]
fn input_past_the_limits_is_refused() {
    let services = |count| -> String {
        (1..count).fold("services:".into(), |yaml, n| format!("{yaml}\n  s{n}: {{ image: a }}"))
    };
    assert_eq!(with_compose("", &services(16)).one().environment.sidecars.len(), 15);
    with_compose("", &services(17)).fails(&format!("{FILE}:17"), "over the limit of 16");

    let doubled = |line: fn(usize) -> String| (1..60).map(line).collect::<String>();
    let lists = doubled(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    let long = format!("x-0: &a0 {}\nx-1: [{}]", "a".repeat(900_000), "*a0, ".repeat(50));
    for yaml in [format!("x-0: &a0 a\n{lists}"), long, "[".repeat(100_000)] {
        assert!(with_compose("", &yaml).errors()[0].contains("cannot read this as YAML"));
    }
    let variables = format!("A0=a\n{}", doubled(|n| format!("A{n}=$A{0}$A{0}\n", n - 1)));
    let errors = with_compose("", "{}").with("environment/.env", variables).errors();
    assert!(errors[0].contains("more than 8 MiB"));
    with_db(&format!("user: {}{}", "${A:-".repeat(99), "}".repeat(99)))
        .fails(&format!("{FILE}:4"), "nest more than");
}

#[test]
fn a_file_from_windows_reads_the_same() {
    let yaml = "services:\n  db:\n    image: db\n    command:\n      - |\n        a\n        b\n";
    let saved = with_compose("", &format!("\u{feff}{}", yaml.replace('\n', "\r\n")));
    assert_eq!(saved.one().environment, with_compose("", yaml).one().environment);
}

#[test]
fn other_spellings_of_the_name_get_a_warning() {
    for name in ["docker-compose.yml", "compose.yaml", "Docker-Compose.yaml.txt"] {
        let path = format!("environment/{name}");
        assert_one(&Fixture::task("").with(&path, "{}").warnings(), &path, "docker-compose.yaml");
    }
}
