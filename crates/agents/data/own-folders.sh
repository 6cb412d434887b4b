# shellcheck shell=bash
# An agent's command sources this to send its program's caches and temporary files to the state
# folder. Each bash that the program starts gets the task's own values back, through BASH_ENV.
for name in TMPDIR XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME BASH_ENV; do
    if [[ -v $name ]]; then declare -p "$name"; else echo "unset $name"; fi
    export "$name=$TRIALRUN_STATE"
done >"$TRIALRUN_STATE/task-folders"
# shellcheck disable=SC2016
echo '[[ -z ${BASH_ENV-} ]] || . "$BASH_ENV"' >>"$TRIALRUN_STATE/task-folders"
export BASH_ENV=$TRIALRUN_STATE/task-folders
# A top-level bash whose input is a socket takes itself for a remote shell, and skips BASH_ENV.
export SHLVL=2
