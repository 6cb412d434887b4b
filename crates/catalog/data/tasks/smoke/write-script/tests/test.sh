#!/bin/bash
reward=1
for row in "12 18 6" "17 5 1" "1071 462 21" "9 9 9" "1000000 2500 2500"; do
    read -r a b expected <<<"$row"
    answer=$($UNTRUSTED bash /app/gcd.sh "$a" "$b")
    echo "gcd $a $b: got '$answer'"
    [[ $answer == "$expected" ]] || reward=0
done
echo "$reward" >/logs/verifier/reward.txt
