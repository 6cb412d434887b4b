#!/bin/bash
set -e
cat >/app/gcd.sh <<'SCRIPT'
a=$1 b=$2
while ((b > 0)); do
    rest=$((a % b))
    a=$b b=$rest
done
echo "$a"
SCRIPT
