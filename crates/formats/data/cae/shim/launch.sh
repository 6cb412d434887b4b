#!/bin/bash
# Readies the workspace as a CAE template expects it, and becomes the worker.
set -e

is_from_gateway() {
    [[ -n $TRIALRUN_GATEWAY && ($1 == "$TRIALRUN_GATEWAY"* || $1 == "$TRIALRUN_TOKEN") ]]
}

while IFS= read -rd '' link && IFS= read -rd '' target; do
    ln -sfn -- "$target" "$link"
done </agent/links

# The worker needs a Python even if the template sets a PATH without one.
image_path=$PATH
while read -r cae_line; do
    cae_name=${cae_line%%=*}
    is_from_gateway "${!cae_name}" || export "${cae_line?}"
done </agent/variables
export HOME=$PWD CAE_ARTIFACT_ROOT=$PWD PATH=$PWD/.venv/bin:$PATH
# At the root, agent/ cannot be laid out, so the packed one serves.
export PYTHONPATH=$PWD/agent:/agent/template/agent:/agent/shim${PYTHONPATH:+:$PYTHONPATH}

if [ -f /agent/template/.cae-startup.sh ]; then
    # Standard input and output belong to the protocol.
    "$BASH" .cae-startup.sh </dev/null >&2 || {
        echo ".cae-startup.sh exited with $?" >&2
        exit 1
    }
fi
if [ -d .venv ]; then export VIRTUAL_ENV=$PWD/.venv; fi
python=$(PATH=$PATH:$image_path command -v python3) || {
    echo "a CAE template needs python3 in the task's image" >&2
    exit 1
}
exec "$python" -B /agent/shim/worker.py
