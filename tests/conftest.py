import pytest
import torch


@pytest.fixture(autouse=True)
def seeded_global_state():
    """A model that PyTorch builds is then the same in every run, and in any order of tests."""
    torch.manual_seed(0)
