#!/bin/bash
cp -R /solution/app/. /app/
