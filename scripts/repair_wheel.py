#!/usr/bin/env python3
"""Runs `auditwheel repair` on a wheel, and adds the licences of the libraries that it copies in.

Usage: repair_wheel.py WHEEL FOLDER. It needs auditwheel, patchelf and wheel, on Debian or Ubuntu.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def run(module: str, *arguments: str | Path) -> None:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])  # for patchelf
    command = [sys.executable, "-m", module, *map(str, arguments)]
    subprocess.run(command, env=os.environ | {"PATH": path}, check=True)


def package_of(library: Path) -> str:
    """auditwheel has put a hash in the library's name."""
    name = re.sub(r"-[0-9a-f]{8}\.so", ".so", library.name)
    found = subprocess.run(["dpkg-query", "--search", f"*/{name}"], capture_output=True, text=True)
    if found.returncode != 0:
        sys.exit(f"{name} is from no package of the system, so its licence is unknown.")
    return found.stdout.split(":")[0]


def licences_of(package: str) -> list[Path]:
    """A package's own file may refer to texts that the system shares."""
    notice = Path("/usr/share/doc", package, "copyright")
    shared = re.findall(r"/usr/share/common-licenses/[\w.+-]*\w", notice.read_text("utf-8"))
    return [notice, *filter(Path.exists, map(Path, set(shared)))]


def add_licences(tree: Path) -> None:
    (metadata,) = tree.glob("*.dist-info")
    for package in map(package_of, tree.glob("*.libs/*")):
        folder = metadata / "licenses" / package
        folder.mkdir(exist_ok=True)
        for file in licences_of(package):
            shutil.copyfile(file, folder / file.name)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        run("auditwheel", "repair", "--wheel-dir", scratch, sys.argv[1])
        (wheel,) = Path(scratch).glob("*.whl")
        run("wheel", "unpack", "--dest", Path(scratch, "unpacked"), wheel)
        (tree,) = Path(scratch, "unpacked").iterdir()
        add_licences(tree)
        os.makedirs(sys.argv[2], exist_ok=True)
        run("wheel", "pack", "--dest-dir", sys.argv[2], tree)


if __name__ == "__main__":
    main()
