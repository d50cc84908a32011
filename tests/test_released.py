"""The released surface. It may gain keywords, fields and methods, but must lose nothing."""

import inspect
import json
import os
import pickle
import re
import subprocess
import tomllib
from functools import cache
from pkgutil import resolve_name

import pandas as pd
import pytest
import torch
from helpers import ROOT, rows
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from benchmarks.__main__ import tables
from companion.networks import mlp
from mlpinit_core import METHODS, diagnose, initialize
from mlpinit_lab import FittedMLPRegressor, compare

#: Each function's released arguments, written as those of a lambda.
SIGNATURES = {
    "mlpinit_core.initialize": (
        lambda model, method="aligned", *, x=None, y=None, activation=None, output_activation=None,
        generator=None, layers=None, **options: ...
    ),
    "mlpinit_core.diagnose": lambda model, x: ...,
    "mlpinit_core.theory.sigmoid_density": lambda h, mean, std: ...,
    "mlpinit_core.theory.sigmoid_moments": lambda mean, std: ...,
    "mlpinit_lab.train": (
        lambda models, x, y, steps=1000, optimizer="rmsprop", lr=0.01, schedule=None,
        zero_grad=True, device=None: ...
    ),
    "mlpinit_lab.compare": (
        lambda make_model, x, y=None, methods=("pytorch", "aligned"), *, seeds=5,
        steps=2000, rates=None, standardise=True, device=None,
        loss=None, batch_size=None, search=False: ...
    ),
    "mlpinit_lab.FittedMLPRegressor": (
        lambda hidden_layer_sizes=(32, 32, 32), activation="gelu", random_state=None, *,
        progress=False: ...
    ),
    "mlpinit_lab.FittedMLPRegressor.fit": lambda self, X, y: ...,
    "mlpinit_lab.FittedMLPRegressor.predict": lambda self, X: ...,
}  # fmt: skip

#: Each result's fields.
FIELDS = {
    "Method": ("name formula source activations needs_x needs_y needs_bias any_activation options"),
    "Report": "method layers skipped notes",
    "LayerReport": "name fan_in fan_out activation rule norm",
    "Diagnosis": "layers notes advice faults cure plot",
    "Fault": "kind layer text",
    "LayerDiagnosis": (
        "name activation mean std saturated dead spread cutting gradient_ratio spreads "
        "preactivations"
    ),
    "Comparison": "rows notes summary plot",
    "MethodResult": ("method errors error ratio rate diverged refused accuracy difference"),
    "Estimate": "value low high",
    "FittedMLPRegressor": "module_ report_ score",
}

SIGMOID = ("sigmoid",)
S_SHAPED = ("sigmoid", "tanh")
ALL_THREE = ("sigmoid", "tanh", "relu")
#: Each method's activations, needs and options.
RELEASED_METHODS = {
    "paper": (SIGMOID, "bias", {}),
    "paper_data": (SIGMOID, "x bias", {}),
    "hyperplane": (ALL_THREE, "bias", {}),
    "anchored": (ALL_THREE, "x bias", {}),
    "critical": (ALL_THREE, "bias", {"gain": None}),
    "fitted": (S_SHAPED, "x y", {"refine": True, "progress": False}),
    "nguyen_widrow": (S_SHAPED, "bias", {}),
    "mittal": (S_SHAPED, "bias", {"a": 4.0}),
    "halawa": (S_SHAPED, "x y bias", {"cells": 4}),
    "yam": (S_SHAPED, "bias", {}),
    "drago": (S_SHAPED, "x bias", {"pnp": 0.05}),
    "wessels": (S_SHAPED, "bias", {}),
    "wessels_uniform": (S_SHAPED, "", {"a": 1.0}),
    "sodhi": (S_SHAPED, "bias", {"lam": 1.0}),
    "qiao": (S_SHAPED, "x y bias", {"bins": 10}),
    "pytorch": ((), "", {}),
    "keras": ((), "", {}),
    "mxnet": ((), "", {}),
    "cntk": ((), "", {}),
    "paddle": ((), "", {}),
    "mindspore": ((), "", {}),
    "normal": ((), "", {"std": 1.0}),
    "lecun": ((), "", {}),
    "xavier": ((), "", {}),
    "he": ((), "", {}),
}

#: What each target must run, given the variables in `dry_run`.
TARGETS = {
    "help": ["Makefile"],
    "reproduce": ["some-python", '--profile "quick"', '--device "cpu"', '--notebooks "05 06"'],
    "test": ["some-python", "pytest tests", "--nbval"],
    "lab": ["some-python", "jupyterlab"],
    "lint": ["some-python", "ruff", "mypy"],
    "book": ["some-python", "build/book"],
    "benchmark": ["some-python", '--device "cpu" speed'],
}

#: Some of what each extra must bring, itself or through another.
EXTRAS = {
    "lab": "joblib matplotlib numba scikit-learn threadpoolctl tqdm",
    "notebooks": "numba pandas statsmodels papermill swimnetworks jupyterlab sympy",
    "cluster": "numba dask",
    "book": "myst-nb sphinx-book-theme",
    "dev": "papermill dask myst-nb hypothesis mpmath mypy nbval psutil pytest ruff",
}


@pytest.mark.parametrize("path", SIGNATURES)
def test_a_function_keeps_its_arguments(path):
    now = inspect.signature(resolve_name(path)).parameters
    released = inspect.signature(SIGNATURES[path]).parameters
    for place, old in enumerate(released.values()):
        assert (now[old.name].kind, now[old.name].default) == (old.kind, old.default), old.name
        if old.kind not in (old.KEYWORD_ONLY, old.VAR_KEYWORD):
            assert list(now).index(old.name) == place, old.name
    for added in now.keys() - released.keys():
        assert now[added].default is not inspect.Parameter.empty, added


@cache
def results():
    x, y = rows()
    report = initialize(mlp([3, 4, 1]), x=x)
    diagnosis = diagnose(mlp([3, 4, 1]), 1000 * x)
    comparison = compare(lambda: mlp([3, 4, 1]), x, y, [], seeds=2, steps=1, rates=[0.01])
    return {
        "Method": METHODS["anchored"],
        "Report": report,
        "LayerReport": report.layers[0],
        "Diagnosis": diagnosis,
        "Fault": diagnosis.faults[0],
        "LayerDiagnosis": diagnosis.layers[0],
        "Comparison": comparison,
        "MethodResult": comparison.rows[0],
        "Estimate": comparison.rows[0].error,
        "FittedMLPRegressor": FittedMLPRegressor(2).fit(x.numpy(), y.numpy()),
    }


@pytest.mark.parametrize("name", FIELDS)
def test_a_result_keeps_its_fields(name):
    assert [field for field in FIELDS[name].split() if not hasattr(results()[name], field)] == []


def opened_whole(version):
    """The release that brought in each format wrote its two files. Never write them anew."""
    stored = ROOT / "tests" / "stored" / f"regressor_{version}"
    regressor = pickle.loads(stored.with_suffix(".pickle").read_bytes())
    then = json.loads(stored.with_suffix(".json").read_bytes())
    assert_allclose(regressor.predict(pd.DataFrame(then["x"])), then["predicted"], rtol=1e-12)
    lines = [line.replace("–", "-") for line in then["report"]]  # a report now prints in ASCII
    assert repr(regressor.report_).splitlines() == lines
    assert regressor.get_params() == FittedMLPRegressor((6, 4), "tanh", 0).get_params()
    assert regressor.feature_names_in_.tolist() == ["mass", "speed"]
    return regressor, then


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_regressor_in_format_1_predicts_the_same_and_asks_for_a_refit_for_error_bars():
    regressor, then = opened_whole(1)
    with pytest.raises(NotFittedError, match="Fit it again"):
        regressor.predict(pd.DataFrame(then["x"]), return_std=True)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_regressor_in_format_2_keeps_its_error_bars_too():
    regressor, then = opened_whole(2)
    _, deviations = regressor.predict(pd.DataFrame(then["x"]), return_std=True)
    assert_allclose(deviations, then["deviations"], rtol=1e-6)
    for name in ("error", "noise", "outliers"):
        assert getattr(regressor, f"{name}_").tolist() == then[name]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_regressor_is_stored_anew_without_any_other_class_of_ours():
    x = torch.rand(200, 2, dtype=torch.float64)
    new = FittedMLPRegressor(4).fit(x, x[:, 0] + x[:, 1] ** 2 * torch.randn(200))
    old, then = opened_whole(2)
    for regressor, fresh in [(new, x), (old, pd.DataFrame(then["x"]))]:
        stored = pickle.dumps(regressor)
        assert set(re.findall(rb"mlpinit[a-z_.]+", stored)) == {b"mlpinit_lab.regressor"}
        opened = pickle.loads(stored)
        assert_allclose(opened.predict(fresh, True), regressor.predict(fresh, True), rtol=1e-12)
        assert opened.report_ == regressor.report_


@pytest.mark.parametrize("name", RELEASED_METHODS)
def test_a_method_keeps_its_description(name):
    activations, needs, options = RELEASED_METHODS[name]
    method = METHODS[name]
    assert method.name == name
    assert method.activations == activations
    assert [it for it in ("x", "y", "bias") if getattr(method, f"needs_{it}")] == needs.split()
    assert method.any_activation == (name in ("hyperplane", "anchored", "critical", "fitted"))
    assert method.options.items() >= options.items()


def test_the_methods_are_read_only():
    with pytest.raises(TypeError, match="assignment"):
        METHODS["mine"] = METHODS["he"]


def dry_run(*arguments):
    """The commands that make would run, whatever an outer make was told."""
    command = ["make", "--dry-run", "--always-make", *arguments]
    environment = {"PATH": os.environ["PATH"]}
    return subprocess.check_output(command, cwd=ROOT, env=environment, text=True)


@pytest.mark.parametrize("target", TARGETS)
def test_a_make_target_passes_its_variables_on_and_installs_nothing(target):
    variables = ["PYTHON=some-python", "PROFILE=quick", "DEVICE=cpu", "NB=05 06", "TABLES=speed"]
    commands = dry_run(target, *variables)
    assert [words for words in TARGETS[target] if words not in commands] == []
    assert ".venv" not in commands


def test_make_sets_up_and_reproduces_everything_by_default():
    commands = dry_run("reproduce")
    assert "--editable" in commands
    assert '--profile "full" --device "auto" --notebooks ""' in commands


def test_the_benchmark_keeps_its_tables():
    released = "speed search scaling calibration"
    released += " process noise time seconds further size"
    assert tables("cpu").keys() >= set(released.split())


def installed_by(extra):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    names = set()
    for requirement in project["optional-dependencies"][extra]:
        name, extras = re.match(r"([\w-]+)(?:\[(.*)\])?", requirement).groups()
        if name == project["name"]:
            names.update(*map(installed_by, extras.split(",")))
        else:
            names.add(name)
    return names


@pytest.mark.parametrize("extra", EXTRAS)
def test_an_extra_still_brings_what_it_is_for(extra):
    assert installed_by(extra) >= set(EXTRAS[extra].split())


def test_the_extra_lab_brings_none_of_the_notebooks_tools():
    assert not installed_by("lab") & {"papermill", "statsmodels", "swimnetworks", "ipython"}
