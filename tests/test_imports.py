"""Imports run one way: notebooks and benchmarks, then companion, then the lab, then the core."""

import ast
import re
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import nbformat
import pytest
from helpers import ROOT, python

#: Each may import those before it.
TIERS = ["mlpinit_core", "mlpinit_lab", "companion", "benchmarks", "notebooks", "tests"]
CORE_NEEDS = {"mlpinit_core", "torch", "numpy", "scipy", *sys.stdlib_module_names}
#: The path in an old pickle, and the entry that loads "fitted" on first use.
EXCEPTIONS = {
    ("regressor.py", "mlpinit_lab.regressor.FittedMLPRegressor"),
    ("methods.py", "mlpinit_lab.fitting.fit_layers"),
}
LAB_NEEDS = CORE_NEEDS | {
    "mlpinit_lab",
    "llvmlite",
    "joblib",
    "matplotlib",
    "numba",
    "pandas",
    "sklearn",
    "threadpoolctl",
    "tqdm",
}


def tier(module):
    """The place in TIERS of the package that holds this module; -1 if it is foreign."""
    package = module.partition(".")[0]
    return TIERS.index(package) if package in TIERS else -1


def package_of(path):
    return ".".join(path.parent.relative_to(ROOT).parts)


def files_of(name):
    files = [*(ROOT / name).rglob("*.py"), *(ROOT / name).glob("*.ipynb")]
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
    assert set(upwards) <= EXCEPTIONS


@pytest.mark.parametrize(
    ("name", "walk", "allowed"),
    [
        ("mlpinit_core", run_on_import, CORE_NEEDS),
        ("mlpinit_core", ast.walk, CORE_NEEDS | {"matplotlib"}),
        ("mlpinit_lab", ast.walk, LAB_NEEDS),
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
    assert set(foreign) <= EXCEPTIONS


def modules_in(name):
    """Each module's own imports of the project's other modules."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in files_of(name)
    }
    return {
        module: {each if each in paths else each.rpartition(".")[0] for each in imports(path)}
        & paths.keys() - {module}
        for module, path in paths.items()
    }


@pytest.mark.parametrize("name", TIERS[:4])
def test_no_imports_run_in_a_circle(name):
    graph = modules_in(name)
    assert len([*TopologicalSorter(graph).static_order()]) == len(graph)


def test_the_rules_and_the_theory_import_nothing_private():
    graph = modules_in("mlpinit_core")
    for name in ("rules", "survey", "baselines", "aligned", "critical", "theory"):
        assert [each for each in graph[f"mlpinit_core.{name}"] if "._" in each] == []


@pytest.mark.parametrize("name", TIERS[1:5])
def test_the_core_is_entered_by_one_door(name):
    used = {each.rpartition(".")[0] for path in files_of(name) for each in imports(path)}
    doors = {"mlpinit_core", "mlpinit_core.theory", "mlpinit_core.internal"}
    assert {each for each in used if tier(each) == 0} <= doors


MODEL = """
import sys, torch, mlpinit_core, mlpinit_core.theory
x = torch.rand(40, 2)
model = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
"""
WITHOUT_THE_EXTRA = (
    f"import sys; sys.modules.update(dict.fromkeys({LAB_NEEDS - CORE_NEEDS - {'mlpinit_lab'}}))\n"
)


@pytest.mark.slow
def test_initializing_and_diagnosing_load_nothing_of_the_lab():
    calls = "mlpinit_core.initialize(model, x=x); mlpinit_core.diagnose(model, x)\n"
    loaded = set(python("-c", MODEL + calls + "print(*sys.modules)").stdout.split())
    assert "mlpinit_core" in loaded
    heavy = {"mlpinit_lab", "matplotlib", "pandas", "IPython", "joblib", "numba", "torch._dynamo"}
    assert not heavy & loaded


@pytest.mark.slow
def test_without_the_extra_fitted_works_and_the_rest_of_the_lab_names_it():
    call = "print(mlpinit_core.initialize(model, 'fitted', x=x, y=x.prod(1)))\n"
    result = python("-c", WITHOUT_THE_EXTRA + MODEL + call + "from mlpinit_lab import compare")
    assert "refined" in result.stdout, result.stderr
    assert "extra 'lab'" in result.stderr
