#!/bin/bash
# Grades as the checks in task.toml do, for Harbor. trialrun reads task.toml instead.

metrics='' scores=''

# check NAME WEIGHT COMMAND...
check() {
  local name=$1 weight=$2 score=0
  shift 2
  "$@" </dev/null && score=1
  metrics+="$name: $score, " scores+="$weight $score"$'\n'
}

# equals FILE TEXT
equals() {
  [[ -f $1 ]] || return 1
  local text
  text=$(<"$1")
  text=${text#$'\xef\xbb\xbf'}
  text=${text//$'\r\n'/$'\n'}
  text=${text#"${text%%[![:space:]]*}"}
  [[ ${text%"${text##*[![:space:]]}"} == "$2" ]]
}

finish() {
  local reward
  reward=$(LC_ALL=C awk '{ all += $1; won += $1 * $2 } END { printf "%.17g", won / all }' <<<"$scores")
  printf '{%s"reward": %s}\n' "$metrics" "$reward" >/logs/verifier/reward.json
}
