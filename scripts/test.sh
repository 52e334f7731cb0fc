#!/usr/bin/env bash
# Installs what is missing, builds gpuspk and runs its tests. Arguments go to CMake.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

need_packages check libsubunit-dev file locales python3 libblas3 liblapack3
need_python_packages 'nanobind>=3.0,<4' numpy scipy matplotlib pytest
[[ -z ${GPUSPK_TEST_DATA:-} ]] || GPUSPK_TEST_DATA=$(realpath "$GPUSPK_TEST_DATA")
build build -DGPUSPK_TESTS=ON -DGPUSPK_PYTHON=ON -DPython_EXECUTABLE="$PWD/build/venv/bin/python" \
    "$@"
(cd build && ctest --verbose)

# Where that build has CUDA, one without it must install and link too.
if [[ -d build/CMakeFiles/gpuspk_cuda.dir ]]; then
    build build/without-cuda -DGPUSPK_CUDA=OFF -DGPUSPK_AVX=OFF -DGPUSPK_MPI=OFF \
        -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-O0
    GPUSPK_BACKEND=omp tests/install.sh "$PWD/build/without-cuda"
fi
