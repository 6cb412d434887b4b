#!/bin/bash
set -e
cat >/app/largest.sh <<'SCRIPT'
largest=$1
for number in "$@"; do
    if ((number > largest)); then largest=$number; fi
done
echo "$largest"
SCRIPT
