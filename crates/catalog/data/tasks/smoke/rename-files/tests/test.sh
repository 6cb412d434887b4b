#!/bin/bash
shopt -s globstar
found=$(cd /app/notes && for file in **; do
    if [[ -f $file ]]; then echo "$file=$(cat "$file")"; fi
done | LC_ALL=C sort)
if [[ $found == "$(cat /tests/expected.txt)" ]]; then reward=1; else reward=0; fi
echo "$reward" >/logs/verifier/reward.txt
