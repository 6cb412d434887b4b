#!/bin/bash
# Lays the submission over the judge's own files, and runs its command. 125 means "not set up".
# shellcheck source=/dev/null
. /tests/submission.sh
mkdir -p "$A3S_DESTINATION" || exit 125
cp -R /submission/. "$A3S_DESTINATION/" || exit 125
if [[ -n $SFORGE_JUDGE_API_KEY ]]; then
    export SFORGE_JUDGE_API_BASE_URL=$TRIALRUN_GATEWAY/v1 SFORGE_JUDGE_MODEL=$TRIALRUN_MODEL
fi

# Errors come last, so that none lands inside the result or pushes it out of the kept output.
errors=$(mktemp) || exit 125
bash -lc "$A3S_COMMAND" 2>"$errors"
code=$?
echo
tail -c 500000 "$errors"
# Failing tests are a result. Being killed is not.
[[ $code != 137 && $code != 143 ]] || exit "$code"
