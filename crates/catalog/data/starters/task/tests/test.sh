#!/bin/bash
# The grader. It runs after the agent, and must write a reward whatever the agent did.
reward=1

# expect ANSWER LINE...
expect() {
    local expected=$1 answer
    shift
    # $UNTRUSTED hides the tests and the reward from submitted code. In Harbor it is empty.
    answer=$(printf '%s\n' "$@" | $UNTRUSTED timeout 10 bash /app/longest.sh)
    echo "expected '$expected', got '$answer'"
    [[ $answer == "$expected" ]] || reward=0
}

expect "banana" "fig" "banana" "pear"
expect "kiwi" "kiwi" "plum" "yam"
expect "a long line" "zoo" "short" "a long line"

echo "$reward" >/logs/verifier/reward.txt
