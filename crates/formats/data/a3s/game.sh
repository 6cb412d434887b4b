#!/bin/sh
cat /.a3s-game/result.json || exit 125
