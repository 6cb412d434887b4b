<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="2" skipped="2" tests="7" time="0.028" timestamp="2027-01-02T18:21:35.072479+00:00"><testcase classname="test_beam" name="test_passes" time="0.000" /><testcase classname="test_beam" name="test_fails" time="0.000"><failure message="AssertionError: a &amp; b&#10;assert 2 &lt; 1">&gt;   def test_fails(): assert 2 &lt; 1, "a &amp; b"
                      ^^^^^^^^^^^^^^^^^^^^^
E   AssertionError: a &amp; b
E   assert 2 &lt; 1

test_beam.py:5: AssertionError</failure></testcase><testcase classname="test_beam" name="test_errors" time="0.000"><error message="failed on setup with &quot;OSError: no mesh&quot;">@pytest.fixture
&gt;   def mesh(): raise OSError("no mesh")
                ^^^^^^^^^^^^^^^^^^^^^^^^
E   OSError: no mesh

test_beam.py:3: OSError</error></testcase><testcase classname="test_beam" name="test_skipped" time="0.000"><skipped type="pytest.skip" message="no solver">/tests/test_beam.py:7: no solver</skipped></testcase><testcase classname="test_beam" name="test_expected_failure" time="0.000"><skipped type="pytest.xfail" message="" /></testcase><testcase classname="test_beam.TestSpan" name="test_odd[1]" time="0.000" /><testcase classname="test_beam.TestSpan" name="test_odd[2]" time="0.000"><failure message="assert (2 % 2)">self = &lt;test_beam.TestSpan object at 0x7fc4cb1cded0&gt;, n = 2

    @pytest.mark.parametrize("n", [1, 2])
&gt;   def test_odd(self, n): assert n % 2
                           ^^^^^^^^^^^^
E   assert (2 % 2)

test_beam.py:13: AssertionError</failure></testcase></testsuite></testsuites>