#!/bin/bash
set -e
shopt -s globstar
for file in /app/notes/**/*.text; do
    mv "$file" "${file%.text}.md"
done
