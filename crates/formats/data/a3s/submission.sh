# shellcheck shell=sh
# Copies what the agent left to /submission. Only files and folders stay, so no link leads to an answer.
mkdir -p /submission || exit 125
if [ -d "$A3S_WORKSPACE" ] && [ ! -L "$A3S_WORKSPACE" ]; then
    cp -RP "$A3S_WORKSPACE/." /submission/ || exit 125
    find /submission ! -type f ! -type d -exec rm -f {} + || exit 125
fi
