# shellcheck shell=bash disable=SC2154
for file in "${outputs[@]}"; do put "$file" ''; done
