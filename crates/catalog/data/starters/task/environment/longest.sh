#!/bin/bash
longest=
while IFS= read -r line; do
    if [[ $line > $longest ]]; then longest=$line; fi
done
printf '%s\n' "$longest"
