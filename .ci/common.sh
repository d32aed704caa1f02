# Shared by the scripts in this directory, which run on Debian or Ubuntu on x86-64.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
repository=$PWD
export CI=true

# Takes PROGRAM:PACKAGE pairs, and installs the package of each program or file that is missing.
install_missing() {
  local pair missing=() as_root
  for pair in "$@"; do
    command -v "${pair%%:*}" > /dev/null || [ -e "${pair%%:*}" ] || missing+=(${pair#*:})
  done
  if ((${#missing[@]})); then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    $as_root apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends "${missing[@]}" > /dev/null
  fi
}

# Prints sigref's dependencies, and those of the extras named by the arguments, one per line.
list_requirements() {
  python3 - "$repository/pyproject.toml" "$@" << 'END'
import sys, tomllib
project = tomllib.load(open(sys.argv[1], "rb"))["project"]
extras = project["optional-dependencies"]
print(*project["dependencies"], *(requirement for name in sys.argv[2:] for requirement in extras[name]), sep="\n")
END
}

# Prints the `lowest` or the `newest` minor version of Python that pyproject.toml allows.
get_python_version() {
  python3 - "$repository/pyproject.toml" "$1" << 'END'
import re, sys, tomllib
specifier = tomllib.load(open(sys.argv[1], "rb"))["project"]["requires-python"]
match = re.fullmatch(r">=3\.(\d+), ?<3\.(\d+)", specifier)
if not match:
    sys.exit(f"requires-python must have the form >=3.X,<3.Y, not {specifier}")
print({"lowest": f"3.{match[1]}", "newest": f"3.{int(match[2]) - 1}"}[sys.argv[2]])
END
}

require_micromamba() {
  command -v micromamba > /dev/null && return
  echo "$0 needs micromamba on the PATH, to install other versions of Python from conda-forge." >&2
  exit 1
}

# Builds sigref's wheel in the directory $1.
build_wheel() {
  rm -f "$1"/sigref-*.whl
  python3 -m pip wheel -q --no-deps --wheel-dir "$1" "$repository"
}

# Copies tests/test_platforms.py and its fixtures into $work, where they can import only the installed sigref.
copy_platform_tests() {
  rm -rf "$work/tests" && mkdir "$work/tests"
  cp -r "$repository"/tests/{__init__.py,conftest.py,support,test_platforms.py} "$work/tests"
  echo "[pytest]" > "$work/pytest.ini"
}

# For the scripts that emulate another platform. Each sets $work, defines `run_emulated_python`, and calls these.

# Installs sigref and its dependencies into the directory $1. The other arguments are pip's platform options.
install_for_platform() {
  local site=$1 pip=(python3 -m pip install -q --no-compile --no-warn-conflicts --upgrade --python-version 3.11)
  shift
  if [ "$(list_requirements)" != "$(cat "$work/installed.txt" 2> /dev/null)" ]; then
    # pip reads the markers of this platform, so it would leave out colorama, which pytest needs on Windows.
    "${pip[@]}" --target "$site" --only-binary=:all: "$@" -r <(list_requirements) colorama
    list_requirements > "$work/installed.txt"
  fi
  build_wheel "$work"
  "${pip[@]}" --target "$site" --no-deps "$work"/sigref-*.whl
}

# Builds the C targets of tests/test_platforms.py: DIRECTORY LIBRARY PROGRAM COMPILER...
build_targets() {
  mkdir -p "$1"
  "${@:4}" -O2 -ffp-contract=off -shared -fPIC "$repository/tests/data/portable.c" -o "$1/$2" -lm
  "${@:4}" -O2 "$repository/examples/adapters/adapter.c" -o "$1/$3" -lm
}

# Runs tests/test_platforms.py under emulation. Then sweeps the same kernels natively and emulated,
# and requires equal results.
test_platform() {
  local library=$1 sweep native_python=$repository/.venv/bin/python
  copy_platform_tests
  build_targets "$work/built-native" portable.so adapter cc
  cd "$work"
  rm -rf native && python3 -m zipfile -e sigref-*.whl native  # the emulated run uses this wheel too
  SIGREF_BUILT_TARGETS=built run_emulated_python -m pytest -q -p pytester --basetemp scratch tests
  for sweep in "sigmoid --from -17 --to -15" "sigmoid --samples 200000" "sigmoid_that_flushes --from -104 --to -87"; do
    PYTHONPATH="$work/native" "$native_python" -m sigref sweep built-native/portable.so:$sweep --json native.json | tail -n 1
    run_emulated_python -m sigref sweep "built/$library":$sweep --timeout 600 --json emulated.json | tail -n 1
    python3 -c 'import json; a, b = (json.load(open(f"{name}.json"))["results"] for name in ("native", "emulated")); assert a == b'
  done
  echo "The tests pass, and the figures match."
}
