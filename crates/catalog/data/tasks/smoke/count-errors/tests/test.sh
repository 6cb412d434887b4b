#!/bin/bash
if [[ $(cat /app/worst.txt) == "mailer 3" ]]; then reward=1; else reward=0; fi
echo "$reward" >/logs/verifier/reward.txt
