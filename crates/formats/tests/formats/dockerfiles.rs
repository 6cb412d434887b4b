use serde_json::json;
use trialrun_core::{CommandLine, Operation, Recipe};

use crate::Fixture;

fn with_dockerfile(text: &str) -> Fixture {
    Fixture::task("").with("environment/Dockerfile", text)
}

fn recipe(text: &str) -> Recipe {
    with_dockerfile(text).one().environment.image
}

fn operations(text: &str) -> Vec<Operation> {
    recipe(text).steps.into_iter().map(|step| step.operation).collect()
}

fn shell(text: &str) -> Operation {
    Operation::run(CommandLine::Shell(text.into()))
}

#[test]
fn instructions_become_steps() {
    let text = r#"ARG TAG=3.13 NOTE="it's"
FROM --platform=$BUILDPLATFORM python:${TAG}-slim AS base
ARG NOTE
ENV A="x y" \
    B=$A\ z
env OLD two words
RUN apt-get update \
  # a comment

  && echo $((1 << 2)) "<<a" <<<b
RUN ["echo", "$A"]
RUN [ -e a ] || cat <<-'ONE' >a && python3 - << TWO
	# kept
	ONE
FROM no instruction
TWO
WORKDIR /my app
USER 1000:1000
EXPOSE 80
LABEL a=b
"#;
    let image = recipe(text);
    assert_eq!((&*image.from, image.context), ("python:3.13-slim", None));
    assert!(image.steps[3].place.ends_with("environment/Dockerfile:7"));
    let expected = [
        Operation::Arg { name: "NOTE".into(), default: Some(r"it\'s".into()) },
        Operation::Env(vec![("A".into(), "\"x y\"".into()), ("B".into(), r"$A\ z".into())]),
        Operation::Env(vec![("OLD".into(), "two words".into())]),
        shell("apt-get update   && echo $((1 << 2)) \"<<a\" <<<b"),
        Operation::run(CommandLine::Exec(vec!["echo".into(), "$A".into()])),
        shell(
            "[ -e a ] || cat <<-'ONE' >a && python3 - << TWO\n\t# kept\nONE\nFROM no instruction\nTWO",
        ),
        Operation::Workdir("/my app".into()),
        Operation::User("1000:1000".into()),
    ];
    assert_eq!(operations(text), expected);
    let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(recipe(&from_windows).digest(), image.digest());
}

#[test]
fn an_entrypoint_drops_only_an_inherited_command() {
    let dropped = json!({"command": {"exec": []}});
    let last = |text| json!(operations(text).pop());
    assert_eq!(last("FROM a AS one\nCMD x\nFROM one\nENTRYPOINT y"), dropped);
    assert_eq!(last("FROM a\nCMD x\nENTRYPOINT y"), json!({"entrypoint": {"shell": "y"}}));
    let health = json!({"health": {
        "argv": ["/bin/sh", "-c", "up"], "interval_sec": 90.5, "timeout_sec": 30.0,
        "start_period_sec": 0.0, "retries": 9,
    }});
    assert_eq!(last("FROM a\nHEALTHCHECK --interval=1m30s500ms --retries=9 CMD up"), health);
}

#[test]
fn only_the_stages_that_are_read_count() {
    let needed =
        "FROM tools AS Tools\nFROM a\nCOPY --from=tools /t /t\nCOPY --from=ghcr.io/x/uv:1 /uv /";
    let image = recipe(needed);
    assert_eq!(Vec::from_iter(image.bases()), ["a", "ghcr.io/x/uv:1", "tools"]);
    let with_unused = format!("FROM unused\nRUN --mount=type=ssh a\nCOPY none /\n{needed}");
    assert_eq!(recipe(&with_unused).digest(), image.digest());
    for (old, new) in [("FROM tools AS Tools", "FROM tools AS Tools\nRUN a"), ("uv:1", "uv:2")] {
        assert_ne!(recipe(&needed.replace(old, new)).digest(), image.digest());
    }
}

#[test]
fn what_only_an_engine_builds_is_named_with_its_line() {
    for (line, words) in [
        ("ONBUILD RUN a", "ONBUILD"),
        ("RUN --mount=type=ssh a", "--mount=type=ssh"),
        ("RUN --mount=type=cache,from=b,target=/a a", "type=cache with `from`"),
        ("RUN --security=insecure a", "--security=insecure"),
        ("RUN --network=host a", "--network=host"),
        ("ADD https://example.com/a.git#v1 /a", "git repository"),
        ("COPY --parents a/b /", "--parents"),
        ("COPY --chmod=u+x a /", "--chmod=u+x"),
        ("FROM --platform=linux/s390x a", "linux/s390x"),
    ] {
        let image = recipe(&format!("FROM debian\n{line}\n"));
        let why = image.foreign.expect(line).why;
        assert!(why.to_string().contains("environment/Dockerfile:2: "), "{why}");
        assert!(
            why.message.contains(words) && why.hint.unwrap().contains("--sandbox docker"),
            "{line}"
        );
        assert!(image.context.is_some() && image.steps.is_empty());
    }
    for text in ["# syntax=someone/frontend:1\nother: language", "# escape=`\nFROM a\nRUN a `\n b"]
    {
        assert!(recipe(text).foreign.unwrap().why.place.unwrap().ends_with("Dockerfile:1"));
    }
    assert_eq!(recipe("# syntax=docker/dockerfile:1.7-labs\nFROM a").foreign, None);
}

#[test]
fn aliases_reach_into_a_foreign_dockerfile() {
    let text = "ARG V=1\nFROM \\\n  a:$V AS é\nFROM é\nONBUILD RUN a\nCOPY --from=b / /\n\
                RUN --mount=from=c,target=/c --mount=from=é,target=/d b\n";
    let renamed = recipe(text).with_bases(&|name| format!("my/{name}"));
    let expected = text.replace("a:$V", "my/a:1").replace("=b", "=my/b").replace("=c", "=my/c");
    assert_eq!(Vec::from_iter(renamed.bases()), ["my/a:1", "my/b", "my/c"]);
    assert_eq!(renamed.foreign.unwrap().dockerfile, expected);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (line, words) in [
        ("ENV A=b c", "NAME=value"),
        ("ENV A=\"b", "closing \""),
        ("RUM a", "unknown instruction"),
        ("RUN", "nothing follows RUN"),
        ("RUN <<EOF\na", "never ends"),
        ("RUN --mount=type=cache a", "no target"),
        ("RUN --mount=type=cache,target=/a,shared=1 a", "no option `shared`"),
        ("RUN --mount=target=/a,FROM a", "`FROM` has no value"),
        ("RUN --mount=type=cache,target a", "`target` has no value"),
        ("RUN --mount=type=tmpfs,target=/a,size=é a", "a size such as"),
        ("RUN --mount=source=data,target=/a a", "no `data`"),
        ("SHELL bash -c", "JSON list"),
        ("HEALTHCHECK --interval=5 CMD a", "--interval cannot be `5`"),
        ("COPY Dockerfile", "a source and a destination"),
        ("COPY --chowm=a Dockerfile /", "no flag --chowm"),
        ("COPY --chmod=999 Dockerfile /", "octal mode"),
        ("COPY --from=$A a /", "names no stage"),
        ("COPY --from=0 a /", "not above"),
        ("COPY --from=late a /\nFROM b AS late\nFROM c\nCOPY --from=0 a /", "not above"),
        ("ADD --checksum=sha256:1 Dockerfile /", "one URL"),
        ("COPY data /app", "no `data`"),
        ("COPY ../tests/test.sh /app", "no `../tests/test.sh`"),
    ] {
        with_dockerfile(&format!("FROM debian\n{line}\n")).fails("environment/Dockerfile:2", words);
    }
    with_dockerfile("FROM a:$TAG").fails("environment/Dockerfile:1", "no image name");
    with_dockerfile("").fails("environment/Dockerfile", "FROM");
    with_dockerfile(&"FROM a\n".repeat(65)).fails("environment/Dockerfile:65", "over 64 stages");
    let doubling = format!("ARG A=a\n{}FROM a", "ARG A=$A$A\n".repeat(13));
    with_dockerfile(&doubling).fails("environment/Dockerfile:14", "over 4096 bytes");
}

#[test]
fn dockerignore_follows_dockers_rules() {
    let names = ["a.log", "src/b.log", "src/c.tmp", "big/drop", "big/keep", "gone/x"];
    let fixture = names
        .iter()
        .fold(with_dockerfile("FROM a\nCOPY . $X *.md ./src/ /app/"), |it, name| {
            it.with(format!("environment/{name}"), "")
        })
        .with("environment/.dockerignore", "*.log\r\n**/*.tmp\n./big/\ngone\n!big/keep\n.docker*");
    let context = fixture.one().environment.image.context;
    assert_eq!(fixture.names(context), ["Dockerfile", "big", "big/keep", "src", "src/b.log"]);
    let fixture = fixture.with("environment/Dockerfile", "FROM a\nCOPY a.log /");
    fixture.fails("environment/Dockerfile:2", ".dockerignore");
}
