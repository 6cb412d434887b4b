#!/bin/sh
# shellcheck source=/dev/null
. /tests/submission.sh
exec python3 -B /tests/call_judge.py
