#!/usr/bin/env bash
# Installs a build into a scratch prefix, moves it, and builds and runs the examples and the
# README's program from there: with cc and pkg-config alone, and through the CMake package.
set -euo pipefail
build=$1
source=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

cmake --install "$build" --prefix "$scratch/first" >/dev/null
mv first prefix
PKG_CONFIG_PATH=$(dirname "$(find "$scratch/prefix" -name gpuspk.pc)")
export PKG_CONFIG_PATH
read -ra flags <<<"$(pkg-config --cflags --libs gpuspk)"

awk '/^```$/ { inside = 0 } inside; /^```c$/ { inside = 1 }' "$source/README.md" >readme.c
for program in "$source"/examples/*.c readme.c; do
    cc -std=c99 -Wall -Wextra -Werror "$program" "${flags[@]}" -o example
    ./example
done

if readelf -d example | grep -E 'NEEDED.*lib(cu|nv|openblas)'; then
    echo "a vendor library is linked, where it should be opened at first use" >&2
    exit 1
fi
# Weak symbols are those of C++ templates, and CUB's carry gpuspk in their namespace.
if nm -g --defined-only "$(find prefix -name libgpuspk.a)" | grep -E ' [BDRT] ' | grep -v gpuspk_; then
    echo "these symbols lack the gpuspk_ prefix" >&2
    exit 1
fi

mkdir app
cat >app/CMakeLists.txt <<CMAKE
cmake_minimum_required(VERSION 3.22)
project(app C)
find_package(gpuspk 0.1 REQUIRED)
add_executable(app "$source/examples/network.c")
target_link_libraries(app PRIVATE gpuspk::gpuspk)
CMAKE
cmake -S app -B app/build -DCMAKE_PREFIX_PATH="$scratch/prefix" >/dev/null
cmake --build app/build >/dev/null
app/build/app
prefix/bin/gpuspk --version
