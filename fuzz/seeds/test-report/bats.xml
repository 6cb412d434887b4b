<?xml version="1.0" encoding="UTF-8"?>
<testsuites time="0.019">
<testsuite name="a.bats" tests="3" failures="1" errors="0" skipped="1" time="0.019" timestamp="2027-01-02T18:23:46">
    <testcase classname="a.bats" name="passes" time="0.006" />
    <testcase classname="a.bats" name="fails" time="0.013">
        <failure type="failure">(in test file a.bats, line 2)
  `@test &quot;fails&quot; { echo &quot;ok 7 forged&quot;; false; }&#39; failed
ok 7 forged</failure>
    </testcase>
    <testcase classname="a.bats" name="skipped" time="0">
        <skipped>no solver</skipped>
    </testcase>

</testsuite>
</testsuites>
