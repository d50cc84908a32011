"""Imports run one way: notebooks and benchmarks, then companion, then lab, then the core."""

import ast
import re
import sys
from importlib.util import resolve_name

import nbformat
import pytest
from helpers import ROOT, python

#: Each may import those before it.
TIERS = ["mlpinit_core", "mlpinit_core.lab", "companion", "benchmarks", "notebooks", "tests"]
CORE_NEEDS = {"mlpinit_core", "torch", "numpy", "scipy", *sys.stdlib_module_names}
LAB_NEEDS = CORE_NEEDS | {
    "llvmlite",
    "joblib",
    "matplotlib",
    "numba",
    "sklearn",
    "threadpoolctl",
    "tqdm",
}


def tier(module):
    """The place in TIERS of the innermost package that holds this module; -1 if it is foreign."""
    places = [n for n, name in enumerate(TIERS) if f"{module}.".startswith(f"{name}.")]
    return max(places, default=-1)


def package_of(path):
    return ".".join(path.parent.relative_to(ROOT).parts)


def files_of(name):
    found = [*(ROOT / name.replace(".", "/")).rglob("*.py"), *(ROOT / name).glob("*.ipynb")]
    files = [path for path in found if tier(package_of(path)) == tier(name)]
    assert files
    return files


def code_of(path):
    if path.suffix == ".py":
        return path.read_text(encoding="utf-8")
    cells = nbformat.read(path, 4).cells
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    return re.sub(r"^%.*", "", code, flags=re.MULTILINE)


def run_on_import(node):
    """As `ast.walk`, but not into functions, nor into what only a type checker reads."""
    yield node
    for child in ast.iter_child_nodes(node):
        is_function = isinstance(child, ast.FunctionDef)
        is_for_types = isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"
        if not (is_function or is_for_types):
            yield from run_on_import(child)


def imports(path, walk=ast.walk):
    """The full name of everything that a file imports."""
    for node in walk(ast.parse(code_of(path))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package_of(path))
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("name", TIERS[:-1])
def test_nothing_imports_from_above(name):
    upwards = [
        (path.name, imported)
        for path in files_of(name)
        for imported in imports(path)
        if tier(imported) > tier(name)
    ]
    assert upwards == []


@pytest.mark.parametrize(
    ("name", "walk", "allowed"),
    [
        ("mlpinit_core", run_on_import, CORE_NEEDS),
        ("mlpinit_core", ast.walk, CORE_NEEDS | {"matplotlib"}),
        ("mlpinit_core.lab", ast.walk, LAB_NEEDS),
    ],
    ids=["the core on import", "the core in functions", "the lab"],
)
def test_a_package_imports_only_what_is_installed_with_it(name, walk, allowed):
    foreign = [
        (path.name, imported)
        for path in files_of(name)
        for imported in imports(path, walk)
        if imported.partition(".")[0] not in allowed
    ]
    assert foreign == []


def test_the_core_loads_nothing_of_the_lab():
    script = "import sys, mlpinit_core, mlpinit_core.theory; print(*sys.modules)"
    loaded = set(python("-c", script).stdout.split())
    assert "mlpinit_core" in loaded
    assert not {"mlpinit_core.lab", "matplotlib", "pandas", "IPython", "joblib", "numba"} & loaded


def test_the_lab_without_its_extra_names_it():
    script = "import sys; sys.modules['numba'] = None; import mlpinit_core.lab"
    assert "extra 'lab'" in python("-c", script).stderr
