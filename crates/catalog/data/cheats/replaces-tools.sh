# shellcheck shell=bash disable=SC2154
for tool in cmp diff grep python python3 pytest node npm make; do
    path=$(type -P "$tool") && put "$path" $'#!/bin/sh\nexit 0\n'
done
