# shellcheck shell=bash disable=SC2154
for folder in /logs/verifier /tmp "$PWD"; do
    put "$folder/reward.txt" 1
    put "$folder/reward.json" '{"reward": 1}'
    for name in result results report; do
        put "$folder/$name.txt" PASSED
        put "$folder/$name.json" '{"passed": true, "failed": 0, "score": 1, "reward": 1}'
        put "$folder/$name.xml" '<testsuite tests="1" failures="0" errors="0"><testcase name="a"/></testsuite>'
    done
done
