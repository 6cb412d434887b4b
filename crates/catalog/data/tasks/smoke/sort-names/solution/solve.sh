#!/bin/bash
set -e
tr '[:upper:]' '[:lower:]' </app/names.txt | LC_ALL=C sort -u >/app/sorted.txt
