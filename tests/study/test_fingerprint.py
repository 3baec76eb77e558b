import importlib
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch

from sedal_core import Recipe, System, simulate
from sedal_core.kernels import sampling
from sedal_core.study.fingerprint import Fingerprint

CELL = '''
import torch
WEIGHT = 2
TABLE = torch.tensor([1.0, 2.0])
class Rule:
    def of(self, x):
        return x + 1
def helper(x, power=3):
    return Rule().of(x) ** power
def sampler(query, count):
    """Mine."""
    return [WEIGHT * helper(x) * TABLE for x in query]
'''


def key_of(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return Fingerprint(System("mine", sampler=names["sampler"])).key


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("WEIGHT = 2", "WEIGHT = 3"),
        ("2.0]", "2.5]"),
        ("x + 1", "x - 1"),
        ("power=3", "power=4"),
        ("WEIGHT *", "WEIGHT +"),
    ],
)
def test_an_edit_anywhere_that_a_sampler_reaches_changes_the_key(old, new):
    assert key_of(CELL) != key_of(CELL.replace(old, new))


def test_comments_docstrings_and_unused_names_do_not():
    assert key_of(CELL) == key_of("# new\nOTHER = 1\n" + CELL.replace("Mine.", "Yours."))


def test_closures_partials_and_settings_count():
    def closed(value):
        return lambda: value

    things = [closed(1), closed(2), closed(np.zeros(2)), closed(np.ones(2)), closed(torch.ones(2))]
    things += [partial(max, 1), partial(max, 2), Recipe(), Recipe(dropout=0.5)]
    assert len({Fingerprint(thing).key for thing in things}) == len(things)
    assert Fingerprint(closed(1)).key == Fingerprint(closed(1)).key


@pytest.mark.parametrize(
    "source",
    ["import deep\ndef f(): return deep.g()", "def f():\n from deep import g\n return g()"],
)
def test_a_users_other_modules_are_followed(tmp_path, monkeypatch, source):
    monkeypatch.syspath_prepend(tmp_path)
    keys = set()
    for value in (1, 22):
        (tmp_path / "deep.py").write_text(f"def g(): return {value}")
        importlib.invalidate_caches()
        keys.add(key_of(f"{source}\nsampler = f"))
        del sys.modules["deep"]
    assert len(keys) == 2


@pytest.mark.parametrize(
    "body",
    [
        "from .deep import g; return g()",
        "from . import deep; return deep.g()",
        "from kit import deep; return deep.g()",
        "import kit.deep as d; return d.g()",
    ],
)
def test_imports_inside_a_function_of_a_package_are_followed(tmp_path, monkeypatch, body):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "kit").mkdir()
    (tmp_path / "kit/__init__.py").write_text(f"def f(): {body}")
    keys = set()
    for value in (1, 22):
        (tmp_path / "kit/deep.py").write_text(f"def g(): return {value}")
        importlib.invalidate_caches()
        keys.add(Fingerprint(importlib.import_module("kit").f).key)
        del sys.modules["kit"], sys.modules["kit.deep"]
    assert len(keys) == 2


def test_our_own_kernels_count_too(monkeypatch):
    before = Fingerprint(simulate).key
    monkeypatch.setattr(sampling, "jaccard", lambda a, b: 1)
    assert Fingerprint(simulate).key != before


def test_another_process_gives_the_same_key():
    code = "import sedal_core as s, sedal_core.study.fingerprint as f; print(f.Fingerprint(s.simulate).key)"
    other = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert other.stdout.strip() == Fingerprint(simulate).key
