#!/usr/bin/env bash
# Checks the format of all code and lints it. It needs a build, by default ./build, that was
# configured with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DGPUSPK_TESTS=ON -DGPUSPK_BENCH=ON.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

need_packages clang-format clang-tidy libomp-dev shellcheck jq
need_python_packages 'ruff==0.14.*' 'mypy==1.18.*' numpy
build_folder=${1:-build}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

git ls-files -z '*.c' '*.h' '*.cpp' '*.cu' '*.cuh' | xargs -0 clang-format --dry-run --Werror
git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck -x

# All Python files but the untyped ones, and a stored sample of params.py.
mapfile -t python_files < <(git ls-files '*.py' '*.pyi' ':!bench/growth.py' ':!bench/scaling.py' \
    ':!bench/peers/numexpr_peer.py' ':!*/make_digits.py' ':!*/make_scipy.py' ':!*/params.py')
build/venv/bin/ruff check --no-cache "${python_files[@]}"
build/venv/bin/ruff format --no-cache --check "${python_files[@]}"
printf '%s\n' "${python_files[@]}" | grep -Ev '^(python/)?tests/|^examples/' |
    xargs build/venv/bin/mypy --cache-dir "$scratch/mypy"

# Each C and C++ file once: the CPU kernels as they are compiled for AVX2 and f32. The analyser has a budget
# for each function, since its default takes several minutes.
jq 'map(select((.file | test("\\.c$|/python/src/[a-z]+\\.cpp$")) and
               (.command | test("ISA=(baseline|avx512)|BITS=64") | not))) | unique_by(.file)' \
    "$build_folder/compile_commands.json" >"$scratch/compile_commands.json"
tidy_in_batches_of() {
    xargs -d '\n' -P "$(nproc)" -n "$1" clang-tidy --quiet -p "$scratch" \
        --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics \
        --extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=10000}
}
# Batches take a third less time, but the analyser knows va_start only in a batch's first file.
mapfile -t c_files < <(jq -r '.[].file' "$scratch/compile_commands.json")
grep -l va_start "${c_files[@]}" | tidy_in_batches_of 1
grep -L va_start "${c_files[@]}" | tidy_in_batches_of 12

nvcc=$(sed -n 's/^GPUSPK_NVCC:FILEPATH=\(\/.*\)/\1/p' "$build_folder/CMakeCache.txt")
[[ -n $nvcc ]] || exit 0
# clang 14 is older than the CUDA headers, and needs help to read them. The analyser gets a smaller
# budget, since it spends it on every instance of a template. The check for needless copies takes 20 s
# on each file that includes CUB, and our structs are all plain.
cuda=$(dirname "$(dirname "$(realpath "$nvcc")")")
touch "$scratch/texture_fetch_functions.h"
for name in ca cg cs wb; do
    echo "template <typename T> __device__ T __ld$name(const T *);"
    echo "template <typename T> __device__ void __st$name(T *, T);"
done >"$scratch/cache_hints.h"
cat >>"$scratch/cache_hints.h" <<'END'
__device__ int __reduce_min_sync(unsigned, int), __reduce_max_sync(unsigned, int);
END
git ls-files -z '*.cu' | xargs -0 -P "$(nproc)" -I {} clang-tidy --quiet {} \
    --checks=-performance-unnecessary-value-param -- \
    -x cuda --cuda-host-only --cuda-gpu-arch=sm_80 --cuda-path="$cuda" -nocudalib -std=c++17 \
    -Wno-unknown-cuda-version -fno-caret-diagnostics -isystem "$cuda/include/cccl" \
    -isystem "$scratch" -include cache_hints.h \
    -D__CLANG_CUDA_TEXTURE_INTRINSICS_H__ -D__grid_constant__= \
    -Xclang -analyzer-config -Xclang max-nodes=5000 \
    -Xclang -fcuda-allow-variadic-functions -DCUB_WRAPPED_NAMESPACE=gpuspk_cub \
    -DGPUSPK_CUDA_LIBRARIES='""' -Iinclude -Isrc -Ibench -Itests -I"$build_folder/generated"
