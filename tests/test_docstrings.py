"""Every public function and result has an example, and it runs."""

import doctest

import pytest

import mlpinit_lab as lab
from mlpinit_core import diagnose, initialize, rules, theory
from mlpinit_core.diagnosis import Diagnosis, Fault, LayerDiagnosis
from mlpinit_core.methods import Method
from mlpinit_core.report import LayerReport, Report
from mlpinit_lab.comparison.results import Comparison, Estimate, MethodResult
from mlpinit_lab.fitting import FitResult

PUBLIC = [rules, initialize, diagnose, theory.sigmoid_density, theory.sigmoid_moments]
PUBLIC += [getattr(lab, name) for name in lab.__all__]
PUBLIC += [Method, Report, LayerReport, Diagnosis, Fault, LayerDiagnosis]
PUBLIC += [Comparison, MethodResult, Estimate, FitResult]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_the_example_runs_as_it_stands(public):
    (example,) = doctest.DocTestFinder(recurse=False).find(public, globs={public.__name__: public})
    result = doctest.DocTestRunner().run(example)
    assert result.attempted and not result.failed
