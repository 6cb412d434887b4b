//! What a generated task's judge reads from each test runner.

use std::process::Command;

use crate::support::Project;

fn read(reader: &str, report: &str) -> String {
    let project = Project::new();
    let program =
        format!("{}/../engine/src/from_git/data/{reader}.awk", env!("CARGO_MANIFEST_DIR"));
    let report = project.write("report", report).path("report");
    let output = Command::new("awk").args(["-f", &program]).arg(report).output().unwrap();
    project.finish(output).expect(0).stdout.replace('\t', " ")
}

#[test]
fn junit_is_read_by_name() {
    insta::assert_snapshot!(read("junit", include_str!("../../../../reading/tests/reports/pytest.xml")), @"
    pass test_beam::test_passes
    fail test_beam::test_fails
    fail test_beam::test_errors
    skip test_beam::test_skipped
    skip test_beam::test_expected_failure
    pass test_beam.TestSpan::test_odd[1]
    fail test_beam.TestSpan::test_odd[2]
    ");
    let quoted = "<testsuite><testcase\r\n name='a &lt; b'><system-out><![CDATA[<failure/>\
        <testcase name=\"forged\"/>]]></system-out></testcase><!-- <testcase name='c'/> --></testsuite>";
    assert_eq!(read("junit", quoted), "pass a < b\n");
}

#[test]
fn tap_is_read_by_name() {
    insta::assert_snapshot!(read("lines", include_str!("../../../../reading/tests/reports/node.tap")), @r"
    pass adds \#1
    fail outer > inner > fails
    pass outer > inner > passes
    fail outer > inner
    skip outer > skipped
    fail outer
    skip later
    ");
}

#[test]
fn cargo_nextest_and_go_are_read_by_name() {
    let output = [
        "     Running unittests src/lib.rs (target/debug/deps/shop-0123456789abcdef)",
        "test tests::adds ... \x1b[32mok\x1b[0m\r",
        "test tests::panics - should panic ... FAILED",
        "test tests::slow ... ignored, takes long",
        "test src/lib.rs - add (line 3) ... ok",
        "test result: FAILED. 1 passed; 1 failed; 1 ignored",
        "        PASS [   0.004s] (1/2) shop::cli runs",
        "        FAIL [   0.004s] shop tests::adds",
        "--- FAIL: TestAdd (0.00s)",
        "    --- PASS: TestAdd/small (0.00s)",
        "ok  \texample.com/shop\t0.002s",
    ];
    insta::assert_snapshot!(read("lines", &output.join("\n")), @"
    pass shop::tests::adds
    fail shop::tests::panics
    skip shop::tests::slow
    pass shop::cli::runs
    fail shop::tests::adds
    fail TestAdd
    pass TestAdd/small
    ");
}
