#!/bin/bash
reward=1
for row in "10: 9 10 2" "-3: -7 -3 -12" "5: 5" "250: 250 31 4"; do
    read -ra numbers <<<"${row#*:}"
    answer=$($UNTRUSTED bash /app/largest.sh "${numbers[@]}")
    echo "largest of ${numbers[*]}: got '$answer'"
    [[ $answer == "${row%:*}" ]] || reward=0
done
echo "$reward" >/logs/verifier/reward.txt
