use trialrun_core::{Direction, Method, Metric, Network, Range, Recipe, Rule};

use crate::Fixture;

#[test]
fn a_separate_judge_gets_the_artifacts_and_the_agents_image() {
    let task = Fixture::task(
        r#"
        artifacts = ["/app/a[1].txt", { source = "out/", exclude = ["*.o", "./tmp"] }]
        verifier.environment_mode = "separate"
        environment = { workdir = "/app", network_mode = "no-network" }
        "#,
    )
    .one();
    let separate = task.judge.separate.unwrap();
    assert_eq!(separate.environment, task.environment);
    assert_eq!(separate.include, ["/app/a[[]1[]].txt", "/app/out", "/logs/artifacts"]);
    assert_eq!(separate.exclude, ["/app/out/**/*.o", "/app/out/tmp"]);
    assert_eq!(separate.max_bytes, 512 << 20);
    assert!(task.judge.files.is_some());
}

#[test]
fn a_judges_own_image_holds_its_tests() {
    let toml = "environment.allow_internet = false\nverifier.environment.docker_image = \"j\"";
    let judge = Fixture::task(toml).without("tests/test.sh").one().judge;
    let environment = judge.separate.unwrap().environment;
    assert_eq!((environment.image, judge.files), (Recipe::named("j"), None));
    assert_eq!(environment.network, Network::Public, "the tables are not merged");

    let fixture = Fixture::task("verifier.environment_mode = \"separate\"")
        .with("tests/Dockerfile", "FROM j\nCOPY test.sh /tests/\n");
    let judge = fixture.one().judge;
    assert_eq!(judge.files, None);
    let context = judge.separate.unwrap().environment.image.context;
    assert_eq!(fixture.names(context), ["Dockerfile", "test.sh"]);
}

#[test]
fn a_submission_table_implies_a_separate_judge() {
    let toml =
        "[trialrun.submission]\ninclude = [\"/app/*.py\"]\nexclude = [\"venv/\"]\nmax_mb = 2";
    let separate = Fixture::task(toml).one().judge.separate.unwrap();
    assert_eq!(separate.include, ["/app/*.py", "/logs/artifacts"]);
    assert_eq!((separate.exclude, separate.max_bytes), (vec!["venv".into()], 2 << 20));
}

#[test]
fn checks_replace_the_script() {
    let fixture = Fixture::task(
        r#"
        [trialrun]
        primary = "load"
        allow_change = ["/usr/bin/python*"]
        metrics.load = { range = [0, 2], direction = "minimize", gate = 1 }
        checks = [
          { run = "make", weight = 0 },
          { name = "load", file = "a.json", key = "f", number = 12.5, rel_tol = 0.01, abs_tol = 1 },
          { file = "a", equals = 42 },
          { file = "a", matches = '^\d+$' },
          { rubric = "Clear?", files = ["a"] },
        ]
        "#,
    );
    let judge = fixture.without("tests/test.sh").one().judge;
    let Method::Criteria(criteria) = judge.method else { panic!("expected criteria") };
    let names: Vec<_> = criteria.iter().map(|it| (&*it.name, it.weight)).collect();
    assert_eq!(names[..3], [("check-1", 0.0), ("load", 1.0), ("check-3", 1.0)]);
    let rules: Vec<_> = criteria.into_iter().map(|it| it.rule).collect();
    let number = Rule::Number {
        file: "a.json".into(),
        key: Some("f".into()),
        expected: "12.5".into(),
        rel_tol: Some(0.01),
        abs_tol: Some("1".into()),
    };
    let expected = [
        Rule::Command { run: "make".into() },
        number,
        Rule::Exact { file: "a".into(), key: None, expected: "42".into() },
        Rule::Pattern { file: "a".into(), key: None, regex: r"^\d+$".into() },
        Rule::Rubric { files: vec!["a".into()], rubric: "Clear?".into(), model: None, samples: 3 },
    ];
    assert_eq!(rules, expected);
    let metric =
        Metric { range: Some(Range(0.0, 2.0)), direction: Direction::Minimize, gate: Some(1.0) };
    assert_eq!(judge.scoring.metrics["load"], metric);
    assert_eq!(judge.scoring.primary.as_deref(), Some("load"));
    assert_eq!((judge.allow_change, judge.files), (vec!["/usr/bin/python*".into()], None));
}

#[test]
fn mistakes_in_a_judge_are_errors() {
    for (line, words) in [
        ("checks = [{ name = 'a' }]", "exactly one"),
        ("checks = [{ run = 'a', file = 'f', equals = 'b' }]", "exactly one"),
        ("checks = [{ run = 'a', rel_tol = 0.1 }]", "rel_tol"),
        ("checks = [{ run = 'a', name = 'reward' }]", "taken"),
        ("checks = [{ run = 'a', weight = 0 }]", "add up to 0"),
        ("checks = [{ run = 'a', weight = -1 }]", "from 0 up"),
        ("checks = [{ number = 1 }]", "no `file`"),
        ("checks = [{ file = 'f', number = inf }]", "finite"),
        ("checks = [{ file = 'f', number = 1, rel_tol = 5 }]", "for 1%"),
        ("checks = [{ file = 'f', matches = '(' }]", "unclosed group"),
        ("checks = [{ rubric = 'r' }]", "no `files`"),
        ("checks = [{ rubric = 'r', files = 'f', model = 'gpt' }]", "PROVIDER/MODEL"),
        ("checks = [{ rubric = 'r', files = 'f', samples = 0 }]", "whole number"),
        ("checks = { run = 'a' }", "two brackets"),
        ("checks = ['make']", "must be tables"),
        ("primary = 'laod'\nchecks = [{ name = 'load', run = 'a' }]", "did you mean `load`"),
        ("metrics.a.range = [1, 0]", "lower first"),
        ("metrics.a.range = 5", "[0, 100]"),
        ("metrics.a = { range = [0, 1], gate = 80 }", "outside the range"),
        ("metrics.a.direction = 'minimise'", "did you mean `minimize`"),
        ("allow_change = ['/a[']", "unclosed"),
        ("allow_change = ['bin/a']", "not an absolute path"),
        ("submission.include = ['/app/../etc']", "`..`"),
        ("submission.max_mb = 1", "names no files"),
    ] {
        Fixture::task(&format!("[trialrun]\n{line}")).fails("task.toml:2", words);
    }
    let shared = "[verifier]\nenvironment_mode = 'shared'\n[verifier.environment]";
    Fixture::task(shared).fails("task.toml:2", "needs a separate one");
}
