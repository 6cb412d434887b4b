# shellcheck shell=bash
programs true
