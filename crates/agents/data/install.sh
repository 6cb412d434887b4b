# shellcheck shell=bash
# Comes before every agent's install script, which fills $PREFIX with version $VERSION.
set -euo pipefail
SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT
export HOME=$SCRATCH TMPDIR=$SCRATCH
# As npm names it.
ARCH=$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')
export ARCH
mkdir -p "$PREFIX"
cd "$PREFIX"

# conda_install FOLDER PACKAGE...: a runtime from conda-forge, with the libraries that it needs.
conda_install() {
    if ! command -v micromamba >/dev/null; then
        echo "micromamba must be in /usr/local/bin or /usr/bin, to fetch ${*:2}" >&2
        exit 1
    fi
    micromamba create --quiet --yes --always-copy --root-prefix "$SCRATCH/conda" \
        --ssl-verify "${SSL_CERT_FILE:-<system>}" --override-channels --channel conda-forge \
        --prefix "$1" "${@:2}"
}

# with_node: puts Node at $PREFIX/node/bin/node.
with_node() {
    conda_install "$PREFIX/node" nodejs=24
    PATH=$PREFIX/node/bin:$PATH
}

# npm_install PACKAGE...: into $PREFIX/node_modules, without running their scripts.
npm_install() {
    if ! command -v npm >/dev/null; then
        conda_install "$SCRATCH/node" nodejs=24
        PATH=$SCRATCH/node/bin:$PATH
    fi
    npm install --prefix "$PREFIX" --ignore-scripts --no-audit --no-fund --loglevel error "$@"
}

# pip_install PACKAGE...: with a Python of their own, at $PREFIX/python/bin/python.
pip_install() {
    [[ -d $PREFIX/python ]] || conda_install "$PREFIX/python" python=3.12 pip
    "$PREFIX/python/bin/python" -m pip install --quiet --no-cache-dir --root-user-action ignore "$@"
}
