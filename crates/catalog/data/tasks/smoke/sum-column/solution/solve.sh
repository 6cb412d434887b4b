#!/bin/bash
set -e
total=0
while IFS=, read -r _ quantity status; do
    if [[ $status == shipped ]]; then total=$((total + quantity)); fi
done </app/orders.csv
echo "$total" >/app/total.txt
