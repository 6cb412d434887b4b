#!/bin/bash
if [[ $(tr -d '[:space:]' </app/total.txt) == 4187 ]]; then reward=1; else reward=0; fi
echo "$reward" >/logs/verifier/reward.txt
