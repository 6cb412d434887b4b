#!/bin/bash
# Grades /workspace by how far it takes the verify command beyond the untouched fixture.
set -u
logs=/logs/verifier
command=$(</tests/command)
# The submission is read-only here.
work=/tmp/workspace untouched=/tmp/untouched
mkdir -p "$work" "$AGENT_BENCH_ARTIFACTS_DIR"
cp -a /workspace/. "$work" && cp -a /tests/fixture "$untouched" || exit
case $command in *node*--test*) is_tap=1 ;; *) is_tap=0 ;; esac

# A runner's account of its own usage is no work.
contents() {
    (cd "$1" && find . -type f ! -path ./result/usage.json -exec sha256sum {} + | sort)
}

restore_tests() {
    local path folder rest
    # Tests that the agent added would be counted with the task's.
    if ((is_tap)) && [ -s /tests/restored ]; then
        find "$work" -name node_modules -prune -o ! -type d \( -path '*/test/*' \
            -o -path '*/tests/*' -o -name '*[._-]test.*js' -o -name '*[._-]test.*ts' \) -print0 |
            while IFS= read -rd '' path; do
                [ -e "$untouched/${path#"$work"/}" ] || rm -f "$path"
            done
    fi
    while IFS= read -rd '' path; do
        folder=$work rest=$path
        while [[ $rest == */* ]]; do
            folder+=/${rest%%/*} rest=${rest#*/}
            if [ -L "$folder" ] || [ ! -d "$folder" ]; then rm -f "$folder" && mkdir "$folder"; fi
        done
        rm -rf "${work:?}/$path" && cp -P "$untouched/$path" "$work/$path" || return
    done </tests/restored
}

# What `npm test` runs is a test too. The rest of package.json is the agent's to change.
restore_scripts() {
    [[ " $command " =~ [^[:alnum:]](npm|pnpm|yarn)[^[:alnum:]] && -f $untouched/package.json ]] || return 0
    rm -rf "$work/.npmrc"
    [ ! -f "$untouched/.npmrc" ] || cp "$untouched/.npmrc" "$work"
    [ -f "$work/package.json" ] || return 0
    node /tests/scripts.cjs "$untouched/package.json" "$work/package.json"
}

# Runs the command in $1 and sets code, passed and total. The total is 0 if it printed no count.
verify() {
    (cd "$1" && AGENT_BENCH_WORKSPACE=$1 ${UNTRUSTED:-} timeout -k 2 "$(</tests/seconds)" \
        sh -c "$command") </dev/null >"$2" 2>"$logs/errors.log"
    code=$?
    # Submitted code may print a count too. Node's own is the last; of other counts, the lowest holds.
    read -r passed total < <(awk -v is_tap="$is_tap" '
        is_tap && /^(#|ℹ) tests [0-9]+$/ { total = $3 }
        is_tap && /^(#|ℹ) pass [0-9]+$/ { passed = $3 }
        !is_tap && match($0, /AGENT_BENCH_CHECKS:[ \t]*[0-9]+[ \t]*\/[ \t]*[0-9]+/) {
            split(substr($0, RSTART + 19, RLENGTH - 19), count, "/")
            part = count[1] + 0; whole = count[2] + 0
            if (whole && part <= whole && (!total || part * total < passed * whole)) {
                passed = part; total = whole
            }
        }
        END { print passed + 0, total + 0 }' "$2")
}

is_idle=0
[ "$(contents "$untouched")" = "$(contents "$work")" ] && is_idle=1
restore_tests && restore_scripts || exit

verify "$untouched" "$logs/untouched.log"
before=("$code" "$passed" "$total")
# No submission could supply these, so that their absence is a fault and no score of 0.
read -r first _ <<<"$command"
for program in "$first" node npm npx python3; do
    if ((code)) && ! command -v "$program" >/dev/null && [[ $program =~ ^[[:alnum:]_.-]+$ ]] &&
        grep -qE "\\b${program}[^ ]{0,3}: ((command )?not found|No such file)" "$logs/errors.log"; then
        echo "The image has no $program, which the verify command needs."
        exit 127
    fi
done

verify "$work" "$logs/output.log"
cat "$logs/output.log" "$logs/errors.log"
if grep -q '^TAP version' "$logs/output.log"; then mv "$logs/output.log" "$logs/output.tap"; fi
((code == 124)) && echo "The verify command ran out of time."
((before[2] && !total)) && echo "The verify command printed no count of its checks, as it does on the fixture."
((is_idle)) && echo "The workspace is as it was, which earns nothing."

awk -v is_tap="$is_tap" -v is_idle="$is_idle" '
    function share(code, passed, total, planned) {
        # Code under test can end a test file early, which node counts as one pass.
        if (is_tap && total < planned) return passed / planned
        # It can as well end a verifier with 0 before that has counted anything.
        if (planned && !total) return 0
        if (code == 0) return 1
        # A failure that no check accounts for is one more failed check.
        return passed >= total ? total / (total + 1) : passed / total
    }
    {
        before = share($1, $2, $3, 0); after = share($4, $5, $6, $3)
        reward = after == 1 ? 1 : after > before ? (after - before) / (1 - before) : 0
        printf "{\"reward\": %.12g, \"verified\": %.12g, \"untouched\": %.12g}\n",
            is_idle ? 0 : reward, after, before
    }' <<<"${before[*]} $code $passed $total" >"$logs/reward.json"
