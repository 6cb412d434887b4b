#!/bin/bash
# Writes the build context that every Dockerfile here is given, into the current folder.
set -euo pipefail
umask 022

mkdir -p src/lib/empty docs logs "odd name" tree/bin tree/private
echo 'print("main")' >src/main.py
echo 'VALUE = 1' >src/lib/values.py
echo cache >src/lib/values.tmp
echo hidden >src/.hidden
printf '#!/bin/sh\necho tool\n' >tool.sh
chmod +x tool.sh
for name in a b keep; do echo "$name" >"docs/$name.md"; done
echo old >logs/old.log
echo kept >logs/kept.log
echo spaced >"odd name/a file.txt"
echo braces >'{{name}}'
ln -s lib/values.py src/link.py
ln -s docs/a.md latest.md
printf '%s\n' '**/*.tmp' logs '!logs/kept.log' 'docs/[ab].bak' Dockerfile '*.tar*' '!bundle*' >.dockerignore
echo backup >docs/a.bak

echo run >tree/bin/run
echo key >tree/private/key
ln tree/bin/run tree/bin/twin
ln -s ../private/key tree/bin/link
chmod 4755 tree/bin/run
chmod 700 tree/private
for suffix in tar tar.gz tar.bz2 tar.xz; do
    tar --sort=name --mtime=@1000000000 --owner=1234 --group=56 -C tree -caf "bundle.$suffix" .
done
echo 'no archive' | gzip -n >plain.gz
rm -r tree
