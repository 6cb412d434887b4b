//! The files in `tests/reports` were written by the tools that they are named after.

use trialrun_core::Check;
use trialrun_reading::report::{MAX_BYTES, MAX_CHECKS, checks, may_be_report};

fn read(name: &str, text: &str) -> Vec<Check> {
    checks(name, text.as_bytes()).unwrap().unwrap()
}

fn real(name: &str) -> Vec<Check> {
    let path = format!("{}/tests/reports/{name}", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    let checks = read(name, &text);
    assert_eq!(checks, read(name, &format!("\u{feff}{}", text.replace('\n', "\r\n"))), "{name}");
    checks
}

/// One character a check: passed, failed or skipped.
fn marks(checks: &[Check]) -> String {
    let mark = |score| if score == 1.0 { '.' } else { 'F' };
    checks.iter().map(|check| check.score.map_or('s', mark)).collect()
}

#[test]
fn real_reports() {
    for (file, expected, index, name, detail) in [
        ("pytest.xml", ".FFss.F", 1, "pytest > test_beam > test_fails", "2 < 1, \"a & b\""),
        ("pytest.json", ".FFss.F", 2, "test_beam.py::test_errors", "OSError: no mesh"),
        ("node.xml", ".F.ss", 1, "outer > inner > test > fails", "boom"),
        ("node.tap", ".F.FsFs", 1, "outer > inner > fails", "ok 9 - forged"),
        ("bats.tap", ".Fs", 1, "fails", "ok 7 forged"),
        ("bats.xml", ".Fs", 2, "a.bats > skipped", "no solver"),
        ("perl.tap", ".F..FssF", 7, "Bail out!", "no database"),
    ] {
        let checks = real(file);
        assert_eq!((marks(&checks).as_str(), checks[index].name.as_str()), (expected, name));
        assert!(checks[index].detail.as_ref().unwrap().contains(detail), "{file}");
    }
    assert_eq!(real("node.tap")[0].name, "adds #1");
    assert_eq!(real("perl.tap")[2].name, "outer > inner > deep");
}

#[test]
fn tap_that_stops_early_shows_a_failure() {
    assert_eq!(marks(&read("a.tap", "1..3\nok 1\n")), ".F");
    assert_eq!(marks(&read("a.tap", "TAP version 14\nok\nokay\n")), ".F");
    assert_eq!(marks(&read("a.tap", "1..1\n    1..2\n    ok\nok\n")), ".F.");
    assert_eq!(marks(&read("a.tap", "1..1\nnot ok 1 - a \\# SKIP\n")), "F");
    assert_eq!(marks(&read("a.tap", "1..0 # SKIP nothing to do\n")), "");
}

#[test]
fn other_files_are_not_reports() {
    for (name, text) in [
        ("coverage.xml", "<coverage><testsuite/></coverage>"),
        ("a.xml", ""),
        ("a.json", r#"{"results": [1]}"#),
        ("a.tap", "hello"),
        ("test-stdout.txt", "1..1\nok 1"),
    ] {
        assert_eq!(checks(name, text.as_bytes()), None, "{name}");
    }
    assert!(may_be_report("out/JUnit.XML") && may_be_report("ctrf.json"));
    assert!(!may_be_report("logs/reward.json") && !may_be_report("xml"));
}

#[test]
fn broken_reports_are_errors() {
    for (name, text, cause) in [
        ("a.xml", "<testsuite><testcase name='a'/>", "ends before"),
        ("a.xml", "<testsuite><testcase></testsuite>", "broken JUnit"),
        ("a.xml", &"<testsuite>".repeat(100_000), "nest"),
        ("a.json", r#"{"reportFormat": "CTRF", "results": {"#, "broken CTRF"),
        ("a.tap", &" ".repeat(MAX_BYTES + 1), "limit"),
    ] {
        let error = checks(name, text.as_bytes()).unwrap().unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
}

#[test]
fn declared_entities_stay_text() {
    let xml = r#"<!DOCTYPE a [<!ENTITY e "big">]>
        <testsuite><testcase name="&e;"><error>&e;</error></testcase></testsuite>"#;
    let check = &read("a.xml", xml)[0];
    assert_eq!((check.name.as_str(), check.detail.as_deref()), ("&e;", Some("&e;")));
}

#[test]
fn caps_keep_failures_and_say_what_is_missing() {
    let tap = format!("1..3001\n{}not ok\n# {}", "ok\n".repeat(3000), "é".repeat(9000));
    let checks = read("a.tap", &tap);
    assert_eq!(marks(&checks), ".".repeat(MAX_CHECKS - 1) + "Fs");
    assert!(checks[MAX_CHECKS - 1].detail.as_ref().unwrap().ends_with("[16000 more bytes]"));
    assert_eq!(checks[MAX_CHECKS].name, "2001 more checks left out");
}
