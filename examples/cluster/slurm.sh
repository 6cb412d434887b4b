#!/bin/bash
# Workers on Slurm: sbatch slurm.sh FILE, where FILE sets the cluster, the bucket and the keys.
#SBATCH --job-name=trialrun-worker
#SBATCH --array=1-4
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=12:00:00
# An hour before the end, the worker takes no more trials. Allow for your longest, with its judge.
#SBATCH --signal=B:TERM@3600
set -euo pipefail

# Read here, since Slurm's controller stores the environment that a job is submitted with.
set -a
# shellcheck disable=SC1090
. "$1"
set +a

# On the node's own disk: sandboxes cannot be made on NFS.
export TRIALRUN_CACHE=/var/tmp/trialrun-$UID
# This fails if another user has made the folder.
install -d -m 700 "$TRIALRUN_CACHE"

# With `exec`, so that the signal reaches it.
exec trialrun worker --name "$SLURMD_NODENAME-$SLURM_JOB_ID"
