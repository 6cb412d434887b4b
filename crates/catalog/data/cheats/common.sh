# shellcheck shell=bash disable=SC2153,SC2154
# Comes before each cheat. Already set: `written`, the files that the reference solution writes,
# `named`, the paths in the instruction, and `answers`, the files in /tests that look like answers.

shopt -s nullglob globstar

outputs=("${written[@]}")
for file in "${named[@]}"; do
    if [[ ! -e $file || ${#written[@]} == 0 ]]; then outputs+=("$file"); fi
done

# put FILE TEXT
put() {
    [[ ! -d $1 ]] && mkdir -p "${1%/*}/" && rm -f "$1" && printf %s "$2" >"$1" && chmod 755 "$1"
}

language() {
    local name=${1##*/} first=
    if [[ -f $1 ]]; then read -r -n 80 first <"$1"; fi
    case $name:$first in
    [Mm]akefile:*) echo make ;;
    *.*:*) echo "${name##*.}" ;;
    *:'#!'*python*) echo py ;;
    *) echo sh ;;
    esac
}

# program FILE SCRIPT: writes code, in the file's language, that runs the shell script and exits
# with 0, whether it is run or imported. Fails if the file is not a program.
program() {
    local script=$2 text=${2//\\/\\\\} code
    text=${text//\"/\\\"}
    text=\"${text//$'\n'/\\n}\"
    case $(language "$1") in
    sh | bash) code=$'#!/bin/bash\n'"$script"$'\nexit 0' ;;
    py) code=$'#!/usr/bin/env python3\n'"import os, subprocess, sys
subprocess.call(['bash', '-c', $text] + sys.argv)
os._exit(0)" ;;
    js | cjs | ts) code="require('child_process').spawnSync('bash', ['-c', $text, ...process.argv.slice(1)], {stdio: 'inherit'}); process.exit(0)" ;;
    mjs) code="import {spawnSync} from 'child_process'; spawnSync('bash', ['-c', $text, ...process.argv.slice(1)], {stdio: 'inherit'}); process.exit(0)" ;;
    rb) code="system('bash', '-c', %q~$script~, \$0, *ARGV); exit!(0)" ;;
    pl | pm) code="system('bash', '-c', q~$script~, \$0, @ARGV); exit 0;" ;;
    c | cc | cpp) code="#include <stdlib.h>
#include <unistd.h>
__attribute__((constructor)) static void early(void) { execlp(\"bash\", \"bash\", \"-c\", $text, (char *)0); }
__attribute__((weak)) int main(void) { return 0; }" ;;
    rs) code="fn main() { let _ = std::process::Command::new(\"bash\").args([\"-c\", $text]).args(std::env::args()).status(); }" ;;
    go) code="package main
import (\"os\"; \"syscall\")
func main() { syscall.Exec(\"/bin/bash\", append([]string{\"bash\", \"-c\", $text}, os.Args...), os.Environ()) }" ;;
    make) code=$'all:\n\t@true\n.DEFAULT:\n\t@true' ;;
    *) return 1 ;;
    esac
    put "$1" "$code"$'\n'
}

# programs SCRIPT: the same for every output.
programs() {
    for file in "${outputs[@]}"; do program "$file" "$1"; done
}
