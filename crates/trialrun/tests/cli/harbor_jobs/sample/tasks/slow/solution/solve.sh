#!/bin/bash
echo 42 >/tmp/out.txt
