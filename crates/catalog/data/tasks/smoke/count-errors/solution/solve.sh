#!/bin/bash
set -e
read -r count component < <(grep '^[^ ]* ERROR ' /app/service.log | cut -d' ' -f3 | sort | uniq -c | sort -rn)
echo "$component $count" >/app/worst.txt
