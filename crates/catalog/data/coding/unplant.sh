#!/bin/bash
patch -R -p1 -d /app -i /solution/plant.patch
