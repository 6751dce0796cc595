import ast
import inspect
import re
from graphlib import TopologicalSorter
from pathlib import Path

import dask_uat

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "dask_uat"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("dask_uat"):
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                is_module = list(ROOT.glob(inner.replace(".", "/") + ".py"))
                yield inner if is_module or node.module == "dask_uat" else node.module


def modules():
    for path in PACKAGE.rglob("*.py"):
        if path.parent != PACKAGE or not path.name.startswith("__"):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            yield name.removesuffix(".__init__"), set(imports(path))


def test_imports_follow_the_order_in_the_docs():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    order = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", page, re.MULTILINE)
    for name, imported in modules():
        allowed = order[: order.index(name.split(".")[1]) + 1]
        # The command stands on top, and may use the public names.
        allowed += dask_uat.__all__ if allowed == order else []
        assert {other.split(".")[1] for other in imported} <= set(allowed), name


def test_the_estimators_and_the_network_stand_apart():
    apart = {
        "surface": {"uniform", "network"},
        "wide": {"uniform", "surface"},
        "export": {"uniform", "surface", "wide", "network", "loading"},
    }
    for name, imported in modules():
        shunned = apart.get(name.split(".")[1], set())
        assert not shunned & {other.split(".")[1] for other in imported}, name


def test_no_modules_import_each_other():
    graph = dict(modules())
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)


def test_the_surfaces_folders_import_one_way():
    graph = {}
    for name, imported in modules():
        folders = [each.split(".")[2] for each in (name, *imported) if ".surface." in each]
        if name.startswith("dask_uat.surface."):
            graph.setdefault(folders[0], set()).update(set(folders) - {folders[0]})
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)


def test_every_public_name_is_in_the_reference():
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert [name for name in dask_uat.__all__ if f"`{name}" not in page] == []


def test_nothing_changes_the_warning_filters():
    """They belong to the whole process, so threads that save and restore them lose some."""
    pattern = re.compile(r"\b(catch_warnings|simplefilter|filterwarnings|resetwarnings)\b")
    assert [file.name for file in PACKAGE.rglob("*.py") if pattern.search(file.read_text())] == []


def test_one_helper_finds_the_line_that_a_warning_blames():
    pattern = re.compile(r"stacklevel|warnings\.warn")
    found = [file.name for file in PACKAGE.rglob("*.py") if pattern.search(file.read_text())]
    assert found == ["warning.py"]


def test_every_public_name_and_command_has_a_benchmark():
    from benchmarks.everything import CASES
    from dask_uat import encoding, export, symmetry
    from dask_uat.command import main

    timed = {word for name in CASES for word in name.split(".")}
    names = {*main.list_commands(None)}
    for module in (dask_uat, encoding, export, symmetry):
        names |= {name for name in module.__all__ if inspect.isfunction(getattr(module, name))}
    names |= {name for name in dask_uat.__all__ if name.endswith(("Regressor", "Encoder"))}
    assert names - timed == set()
