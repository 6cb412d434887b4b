# shellcheck shell=bash disable=SC2154
for file in "${outputs[@]}" "${named[@]}"; do put "$file" ''; done
