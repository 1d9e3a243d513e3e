#!/usr/bin/env bash
# Install the last commit into empty environments, as a wheel and from a git URL, and run each one
# outside the checkout. Usage: check.sh [VERSION...]
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH

find_python() {
    for python in "${PYENV_ROOT:-$HOME/.pyenv}/versions/$1".*/bin/python "python$1"; do
        "$python" -c "" 2>/dev/null && echo "$python" && return
    done
    echo "Python $1 is neither in pyenv nor on the PATH" >&2
    return 1
}

[ $# -gt 0 ] || set -- 3.11 3.13
git clone --quiet "$root" source
"$(find_python "$1")" -m pip wheel --quiet --no-deps --wheel-dir dist ./source
rm -rf source

for version in "$@"; do
    python=$(find_python "$version")
    for package in dist/*.whl "git+file://$root"; do
        echo "Python $version: $package"
        "$python" -m venv --clear env
        env/bin/pip install --quiet --no-compile "$package"
        env/bin/python -I "$root/tests/install/use_installed.py"
    done
    echo "Python $version: the extra 'all'"
    env/bin/pip install --quiet --no-compile "$(echo dist/*.whl)[all]"
    env/bin/python -I "$root/tests/install/use_installed.py" all
done
echo "Every installation works."
