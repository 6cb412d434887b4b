#!/bin/bash
# lay.sh FOLDER: removes FOLDER/paths from the working directory, then unpacks FOLDER/files.tar.
set -euo pipefail

folders=()
while IFS= read -r -d '' folder; do
    # Nothing is removed or written through a link.
    if [[ -L $folder || -f $folder ]]; then rm -f -- "$folder"; fi
    folders=("$folder" "${folders[@]}")
done <"$1/folders"
xargs -0 rm -rf -- <"$1/paths"
rmdir -- "${folders[@]}" 2>/dev/null || true
# The files get the present time, so that build tools see them as changed.
tar -xmof "$1/files.tar"
