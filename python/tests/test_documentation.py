"""The examples in the docstrings, in the manual and in examples/python run and are right."""

import doctest
import importlib.util
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import gpuspk

ROOT = Path(__file__).parents[2]
NEED_TORCH = ("_autograd", "_from_torch", "_torch_linear", "_torch_op", "torch")

# gpt2.py downloads a model, and test_torch.py runs a small one in its place.
EXAMPLES = sorted(path for path in ROOT.glob("examples/python/*.py") if path.stem != "gpt2")


def docstrings():
    for module in pkgutil.iter_modules(gpuspk.__path__):
        if module.name not in NEED_TORCH or importlib.util.find_spec("torch"):
            found = doctest.DocTestFinder().find(importlib.import_module(f"gpuspk.{module.name}"))
            yield from (test for test in found if test.examples)


@pytest.mark.parametrize("test", list(docstrings()), ids=lambda test: test.name)
def test_docstring(test, tmp_path):
    test.globs = {"gpuspk": gpuspk, "np": np, "scipy": scipy, "folder": tmp_path}
    if any("torch" in example.source for example in test.examples):
        test.globs["torch"] = pytest.importorskip("torch")
    assert doctest.DocTestRunner().run(test).failed == 0


def test_the_readme(python):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert python(code).splitlines() == re.findall(r"print\(.*# (.*)", code)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda p: p.stem)
def test_example(path, tmp_path, monkeypatch):
    code = path.read_text()
    for name in re.findall(r"^import (\w+)", code, re.MULTILINE):
        pytest.importorskip(name)
    monkeypatch.chdir(tmp_path)
    exec(compile(code, path, "exec"), {"__name__": "__main__"})
    assert (tmp_path / f"{path.stem}.png").stat().st_size > 0
