#!/bin/bash
# The reference solution. Only the `oracle` agent sees it.
cat >/app/longest.sh <<'SCRIPT'
#!/bin/bash
longest=
while IFS= read -r line; do
    if ((${#line} > ${#longest})); then longest=$line; fi
done
printf '%s\n' "$longest"
SCRIPT
