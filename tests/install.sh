#!/usr/bin/env bash
# install.sh BUILD: uses a build as a program outside the checkout would, from an installed tree
# that has been moved, from the tarball and from the .deb.
set -euo pipefail
build=$(realpath "$1")
source=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
strict=(-Wall -Wextra -Wpedantic -Werror)

# Sets `flags` for the tree at a prefix, and runs its program and the README's.
use_prefix() {
    PKG_CONFIG_PATH=$(dirname "$(find "$scratch/$1" -name gpuspk.pc)")
    export PKG_CONFIG_PATH
    read -ra flags <<<"$(pkg-config --cflags --libs gpuspk) -Wl,-rpath,$PKG_CONFIG_PATH/.."
    cc -std=c99 "${strict[@]}" readme.c "${flags[@]}" -o readme
    [[ $(./readme) == "2 5 5 8" ]]
    "$1/bin/gpuspk" --version
}

run_examples() {
    for program in "$source"/examples/*.c; do
        cc -std=c99 "${strict[@]}" "$program" "${flags[@]}" -o example
        ./example
    done
}

check_symbols() {
    if readelf -d readme | grep -E 'NEEDED.*lib(cu|nv|openblas)'; then
        echo "a vendor library is linked, where it should be opened at first use" >&2
        exit 1
    fi
    # Weak symbols are those of C++ templates, and CUB's carry gpuspk in their namespace.
    if find prefix -type f -name 'libgpuspk.*' -exec nm -g --defined-only {} + |
        grep -E ' [BDRT] ' | grep -v gpuspk_; then
        echo "these symbols lack the gpuspk_ prefix" >&2
        exit 1
    fi
}

# Each header stands alone, its _INIT macros compile, and C++ finds the functions by their C names.
check_headers() {
    for header in prefix/include/gpuspk/*.h; do
        {
            echo "#include <gpuspk/${header##*/}>"
            sed -n 's/.*{ *sizeof(\(gpuspk_[a-z_]*\)).*/\1/p; s/^ *sizeof(\(gpuspk_[a-z_]*\)).*/\1/p' "$header" |
                while read -r type; do echo "$type a_$type = ${type^^}_INIT;"; done
            echo "int main(void) { return !gpuspk_version(); }"
        } >alone.c
        cc -std=c99 "${strict[@]}" -fsyntax-only alone.c -Iprefix/include
        c++ -std=c++11 "${strict[@]}" -fsyntax-only -x c++ alone.c -Iprefix/include
    done
    c++ -x c++ alone.c "${flags[@]}" -o alone
    ./alone
}

link_into_shared_object() {
    cc -shared -fPIC -Dmain=plugin -Wl,--no-undefined readme.c "${flags[@]}" -o plugin.so
    echo 'int plugin(void); int main(void) { return plugin(); }' | cc -x c - -x none ./plugin.so -o host
    [[ $(./host) == "2 5 5 8" ]]
}

use_cmake_package() {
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
}

awk '/^```$/ { inside = 0 } inside; /^```c$/ { inside = 1 }' "$source/README.md" >readme.c
cmake --install "$build" --prefix "$scratch/first" >/dev/null
mv first prefix
use_prefix prefix
run_examples
check_symbols
check_headers
link_into_shared_object
use_cmake_package

cpack --config "$build/CPackConfig.cmake" -G TGZ >/dev/null
tar -xf gpuspk-*.tar.gz --one-top-level=tarball --strip-components=1
use_prefix tarball
if command -v dpkg-deb >/dev/null; then
    cpack --config "$build/CPackConfig.cmake" -G DEB >/dev/null
    dpkg-deb --extract gpuspk_*.deb deb
    use_prefix deb/usr
fi
