"""Each public class and function has an example in its docstring, and every example runs.

An example may use ``np``, ``pd`` and the names of ``dask_uat`` without importing them.
"""

import doctest
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dask_uat
from dask_uat.cubes import statistics
from dask_uat.surface.simulation.volumes import Volume

ROOT = Path(__file__).parents[1]


def exported(module):
    return {name: getattr(module, name) for name in module.__all__}


def public():
    for suffix in ("", ".checking", ".encoding", ".export", ".symmetry"):
        yield from filter(callable, exported(import_module(f"dask_uat{suffix}")).values())
    yield from (statistics.Statistic, statistics.register, Volume)


def examples():
    for path in sorted((ROOT / "dask_uat").rglob("*.py")):
        if ">>> " in path.read_text(encoding="utf-8"):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            module = import_module(name.removesuffix(".__init__"))
            yield from (test for test in doctest.DocTestFinder().find(module) if test.examples)


EXAMPLES = {test.name: test for test in examples()}


def test_no_public_name_lacks_an_example():
    assert {f"{each.__module__}.{each.__qualname__}" for each in public()} - set(EXAMPLES) == set()


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # An example may register a statistic, which other tests must not meet.
    monkeypatch.setattr(statistics, "_known", dict(statistics._known))
    example, report = EXAMPLES[name], []
    example.globs |= exported(dask_uat) | {"np": np, "pd": pd}
    result = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert not result.failed, "".join(report)
