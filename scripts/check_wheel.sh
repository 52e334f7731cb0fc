#!/usr/bin/env bash
# Checks the three ways to install the Python package, each in a fresh environment outside the
# checkout: as a wheel that auditwheel has repaired, from the folder, and from git. The wheel runs
# all the tests, and is left in dist/. Arguments go to pip, as in -Ccmake.define.GPUSPK_CUDA=OFF.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

need_packages git python3-dev python3-venv
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH GPUSPK_BLAS GPUSPK_SUPERLU
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1

# try ENVIRONMENT PIP_ARGUMENTS...
# The package and the program must both solve with the BLAS and the SuperLU that came with them.
try() {
    python3 -m venv "$1"
    "$1/bin/pip" install "${@:2}"
    GPUSPK_BACKEND=omp "$1/bin/python" - <<'PYTHON'
import os, re, subprocess, sys
import numpy as np
import gpuspk

def check_libraries(text):
    paths = {os.path.realpath(path) for path in re.findall(r"/\S+\.so\S*", text)}
    found = {path for path in paths if re.search("blas|superlu", path) and "numpy" not in path}
    assert {os.path.dirname(path) for path in found} == {os.path.realpath(folder)}, found
    assert len(found) == 2, found

folder = f"{gpuspk.__path__[0]}/lib"
a = np.random.default_rng(0).random((40, 40))
b = a.sum(axis=1)
assert np.allclose(gpuspk.solve(a, b), 1)
assert np.allclose(gpuspk.solve(gpuspk.Sparse(a), b, method="direct"), 1)
check_libraries(open("/proc/self/maps").read())

np.save("a.npy", a)
np.save("b.npy", b)
gpuspk.Sparse(a).save("a.mtx")
loaded = []
for matrix, method in (("a.npy", "lu"), ("a.mtx", "direct")):
    command = [f"{sys.prefix}/bin/gpuspk", "solve", matrix, "b.npy", "--method", method, "-o", "x.npy"]
    traced = os.environ | {"LD_DEBUG": "libs"}
    done = subprocess.run(command, env=traced, capture_output=True, check=True, text=True)
    assert np.allclose(np.load("x.npy"), 1)
    os.remove("x.npy")
    loaded += re.findall("calling init: .*", done.stderr)
check_libraries("\n".join(loaded))
PYTHON
    echo "The installation from the $1 works."
}

python3 -m venv tools
tools/bin/pip install --upgrade pip auditwheel patchelf wheel
tools/bin/pip wheel --no-deps --wheel-dir built "$checkout" "$@"
tools/bin/python "$checkout/scripts/repair_wheel.py" built/*.whl repaired
tools/bin/auditwheel show repaired/*.whl
try wheel repaired/*.whl
wheel/bin/pip install scipy matplotlib pytest
wheel/bin/python -B -m pytest -q -p no:cacheprovider "$checkout/python/tests"
mkdir -p "$checkout/dist"
cp repaired/*.whl "$checkout/dist"

try folder "$checkout" "$@"
try repository "git+file://$checkout@$(git -C "$checkout" rev-parse HEAD)" "$@"
