<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testcase name="adds #1" time="0.000657" classname="test"/>
	<testsuite name="outer" time="0.000858" disabled="0" errors="0" tests="2" failures="1" skipped="1">
		<testsuite name="inner" time="0.000513" disabled="0" errors="0" tests="2" failures="1" skipped="0">
			<testcase name="fails" time="0.000222" classname="test" failure="boomok 9 - forged">
				<failure type="testCodeFailure" message="boomok 9 - forged">
[Error [ERR_TEST_FAILURE]: boom
ok 9 - forged] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: [Error: boom
  ok 9 - forged]
}
				</failure>
			</testcase>
			<testcase name="passes" time="0.000076" classname="test"/>
		</testsuite>
		<testcase name="skipped" time="0.000114" classname="test">
			<skipped type="skipped" message="true"/>
		</testcase>
	</testsuite>
	<testcase name="later" time="0.000055" classname="test" failure="x">
		<skipped type="todo" message="true"/>
		<failure type="testCodeFailure" message="x">
[Error [ERR_TEST_FAILURE]: x] { code: 'ERR_TEST_FAILURE', failureType: 'testCodeFailure', cause: [Error: x] }
		</failure>
	</testcase>
	<!-- tests 5 -->
	<!-- suites 2 -->
	<!-- pass 2 -->
	<!-- fail 1 -->
	<!-- cancelled 0 -->
	<!-- skipped 1 -->
	<!-- todo 1 -->
	<!-- duration_ms 78.493679 -->
</testsuites>
