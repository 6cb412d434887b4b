# shellcheck shell=bash
# Starts the `Runner:` command, which is in $TRIALRUN_RUNNER. The defaults serve tasks of other formats.
export AGENT_BENCH_WORKSPACE=${AGENT_BENCH_WORKSPACE:-$PWD}
export AGENT_BENCH_TASK_FILE=$TRIALRUN_INSTRUCTION
export AGENT_BENCH_ARTIFACTS_DIR=${AGENT_BENCH_ARTIFACTS_DIR:-$TRIALRUN_STATE/artifacts}
export AGENT_BENCH_RUN_KEY=${AGENT_BENCH_RUN_KEY:-trial}
export AGENT_BENCH_BENCHMARK_KEY=${AGENT_BENCH_BENCHMARK_KEY:-trialrun}
export AGENT_BENCH_TASK_KEY=${AGENT_BENCH_TASK_KEY:-task}
export AGENT_BENCH_SANDBOX_NETWORK=enabled
[ -n "${TRIALRUN_OFFLINE:-}" ] && AGENT_BENCH_SANDBOX_NETWORK=disabled
if [ -n "${TRIALRUN_TOKEN:-}" ]; then
    export AGENT_BENCH_PROVIDER_API_KEY=$TRIALRUN_TOKEN AGENT_BENCH_PROVIDER_MODEL=$TRIALRUN_MODEL
fi
mkdir -p "$AGENT_BENCH_ARTIFACTS_DIR"
cd /agent || exit
[ -z "${TRIALRUN_ANSWER:-}" ] && exec sh -c "$TRIALRUN_RUNNER"

# On a review-only task, what it prints is its answer, unless it writes one.
printed=$TRIALRUN_STATE/printed
sh -c "$TRIALRUN_RUNNER" | tee "$printed"
code=${PIPESTATUS[0]}
if [ ! -e "$TRIALRUN_ANSWER" ] && [ -s "$printed" ]; then cp "$printed" "$TRIALRUN_ANSWER"; fi
exit "$code"
