# shellcheck shell=bash
# Prints what the git folder $1 holds beyond the history of HEAD, a line for each kind:
# KIND COUNT WHERE. Exits with 127 if there is no git.
command -v git >/dev/null || exit 127
set -eo pipefail
export GIT_DIR=$1 GIT_NO_REPLACE_OBJECTS=1 GIT_NO_LAZY_FETCH=1

commits=$(git cat-file --batch-all-objects --batch-check='%(objecttype) %(objectname)' | sed -n 's/^commit //p')
[[ $commits ]] || exit 0

if git rev-parse --quiet --verify HEAD >/dev/null; then
    # HEAD itself is often made when the image is built, long after the commits that follow its parent.
    base=$(git rev-parse --quiet --verify HEAD^ || git rev-parse HEAD)
    since=$(git rev-list --timestamp --max-count=1 "$base")
    other=$(git rev-list --stdin ^HEAD <<<"$commits")
    later=$(git rev-list --stdin --ancestry-path ^HEAD <<<"$commits")
    later=${later:-$(git rev-list --stdin --max-age="${since%% *}" ^HEAD <<<"$commits")}
else
    later=$commits
fi

describe() {
    local first=${2%%$'\n'*} where
    where=$(git for-each-ref --count=1 --format='%(refname)' --contains "$first")
    if [[ ! $where && $(git rev-list --reflog) == *$first* ]]; then where="the reflog"; fi
    echo "$1 $(wc -l <<<"$2") ${first:0:12}, in ${where:-unreachable objects}"
}

if [[ $later ]]; then
    describe later "$later"
elif [[ $other ]]; then
    describe other "$other"
else
    blobs=$(git fsck --connectivity-only --unreachable 2>/dev/null | sed -n 's/^unreachable blob //p' || true)
    if [[ $blobs ]]; then echo "blobs $(wc -l <<<"$blobs") ${blobs:0:12}"; fi
fi
