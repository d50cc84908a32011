import joblib
import pytest
import torch
from joblib.externals.loky import get_reusable_executor


def pytest_collectstart():
    """Seed the models that a module builds as it is imported."""
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def seeded_global_state():
    """A model that PyTorch builds is then the same in every run, and in any order of tests."""
    torch.manual_seed(0)


@pytest.fixture
def two_workers(monkeypatch):
    """Let sweeps start workers, here and in any program that the test starts."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    with joblib.parallel_config(n_jobs=2):
        yield
    get_reusable_executor().shutdown()


@pytest.fixture
def short_fits(monkeypatch):
    """Fit in few steps, where the test is not of how closely `fit` fits."""
    monkeypatch.setattr("mlpinit_lab.fitting.search.STEPS_PER_START", 12)
