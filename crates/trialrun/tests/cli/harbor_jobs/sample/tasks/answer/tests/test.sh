#!/bin/bash
echo checking
if grep -qx 42 /tmp/out.txt; then r=1; else r=0; fi
echo $r >/logs/verifier/reward.txt
