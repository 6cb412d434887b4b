#!/bin/bash
if [[ $(cat /app/sorted.txt) == "$(cat /tests/expected.txt)" ]]; then reward=1; else reward=0; fi
echo "$reward" >/logs/verifier/reward.txt
