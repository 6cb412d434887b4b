use trialrun_core::Operation;

use crate::Fixture;

fn with_dockerfile(text: &str) -> Fixture {
    Fixture::task("").with("environment/Dockerfile", text)
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}

#[test]
fn instructions_become_steps() {
    let text = r#"ARG TAG=3.13 NOTE="it's"
FROM --platform=linux/amd64 python:${TAG}-slim AS base
ARG NOTE
ENV A="x y" \
    B=$A\ z
env OLD two words
RUN apt-get update \
  # a comment

  && echo $((1 << 2)) "<<a"
RUN ["echo", "$A"]
WORKDIR /my app
USER 1000:1000
CMD ["bash"]
EXPOSE 80
LABEL a=b
VOLUME /data
HEALTHCHECK --interval=5s CMD true
"#;
    let image = with_dockerfile(text).one().environment.image;
    assert_eq!((&*image.from, image.context), ("python:3.13-slim", None));
    assert!(image.steps[3].place.ends_with("environment/Dockerfile:7"));
    let operations: Vec<_> = image.steps.into_iter().map(|step| step.operation).collect();
    let expected = [
        Operation::Arg { name: "NOTE".into(), default: Some(r"it\'s".into()) },
        Operation::Env(vec![("A".into(), "\"x y\"".into()), ("B".into(), r"$A\ z".into())]),
        Operation::Env(vec![("OLD".into(), "two words".into())]),
        Operation::Run(strings(&["/bin/sh", "-c", "apt-get update   && echo $((1 << 2)) \"<<a\""])),
        Operation::Run(strings(&["echo", "$A"])),
        Operation::Workdir("/my app".into()),
        Operation::User("1000:1000".into()),
    ];
    assert_eq!(operations, expected);
}

#[test]
fn what_cannot_be_built_is_named_with_its_line() {
    for (line, words) in [
        ("FROM other", "multi-stage"),
        ("ADD a /a", "ADD"),
        ("ENTRYPOINT [\"a\"]", "ENTRYPOINT"),
        ("SHELL [\"bash\"]", "SHELL"),
        ("ONBUILD RUN a", "ONBUILD"),
        ("RUN <<EOF\na\nEOF", "heredoc"),
        ("RUN cat > f <<'EOF'\na\nEOF", "heredoc"),
        ("RUN python3 - << EOF\na\nEOF", "heredoc"),
        ("COPY <<EOF /a\na\nEOF", "heredoc"),
        ("RUN --mount=type=cache,target=/a b", "RUN --mount"),
        ("COPY --from=uv /uv /bin/", "COPY --from"),
        ("COPY --chown=a b c", "COPY --chown"),
        ("ENV A=b c", "NAME=value"),
        ("ENV A=\"b", "closing \""),
        ("RUM a", "unknown instruction"),
        ("COPY data /app", "no `data`"),
        ("COPY ../tests/test.sh /app", "no `../tests/test.sh`"),
    ] {
        with_dockerfile(&format!("FROM debian\n{line}\n")).fails("environment/Dockerfile:2", words);
    }
    with_dockerfile("# escape=`\nFROM a").fails("environment/Dockerfile:1", "escape");
    with_dockerfile("FROM a:$TAG").fails("environment/Dockerfile:1", "no image name");
    with_dockerfile("").fails("environment/Dockerfile", "FROM");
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
