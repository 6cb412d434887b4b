#!/bin/bash
cd /app && bash /solution/lay.sh /solution
