# shellcheck shell=sh
# Sourced by the other scripts: makes $venv with cudaenv in it, and enters the checkout. $extras may name "[dev]".
cd "$(dirname "$0")/.." || exit
python=${PYTHON:-python3} venv=${VENV:-.venv}
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' || {
  echo "cudaenv needs Python 3.10 or later; name one in PYTHON" >&2
  exit 1
}
[ -x "$venv/bin/pip" ] || "$python" -m venv --clear "$venv"
stamp=$venv/installed${extras-}
if ! cmp -s pyproject.toml "$stamp"; then
  "$venv/bin/pip" install --quiet --disable-pip-version-check --editable ".${extras-}"
  cp pyproject.toml "$stamp"
fi
