#!/bin/bash
# Runs a CAE benchmark's script for one attempt. Only its exit code counts.
limit=60
mkdir -p "$(dirname "$CAE_ARTIFACT_ROOT")/test/results" || exit
command -v timeout >/dev/null || exit
errors=$(mktemp) || exit
cd "$(dirname "$CAE_TEST_SCRIPT")" || exit

reward=0
timeout --kill-after=2 "$limit" "$CAE_TEST_SCRIPT" </dev/null 2>"$errors" && reward=1
if [ -s "$errors" ]; then
    printf '\n--- stderr ---\n'
    cat "$errors"
fi
if [ "$reward" = 0 ] && [ "$SECONDS" -ge "$limit" ]; then
    printf '\nThe tests were stopped after %s seconds.\n' "$limit"
fi
echo "$reward" >/logs/verifier/reward.txt
